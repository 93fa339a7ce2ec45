"""Shared by the tests."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray

import dd_rl
from dd_rl.agents import BUILT_IN
from dd_rl.planning.plan import Plan
from dd_rl.program.program import Program
from dd_rl.runtime.pace import Pace
from dd_rl.store.block import BlockWriter
from dd_rl.store.marker import Marker
from dd_rl.training.initial import initial_state
from dd_rl.training.run import Run

ROOT = Path(__file__).parent.parent

# Most tests are a few hundred steps, so compiling is all that they cost. XLA's own passes stay the same.
# OPTIMISED holds XLA's defaults, which undo QUICK_FLAGS for one compilation.
OPTIMISED = {"xla_backend_optimization_level": 3}
if jax.__version_info__ < (0, 11):  # later ones have no such choice
    OPTIMISED["xla_cpu_use_fusion_emitters"] = True
QUICK_FLAGS = " ".join(f"--{name}={'false' if value is True else 0}" for name, value in OPTIMISED.items())

# Every agent, with periods short enough that a few hundred steps meet all of them.
_REPLAY = {"batch_size": 16, "buffer_size": 150, "warmup_steps": 20, "target_every": 30, "epsilon_steps": 200}
QUICK_AGENTS = [
    {"name": "a2c"},
    {"name": "a2c", "label": "a2c_rollouts", "rollout_steps": 5, "num_envs": 3, "entropy_coef": 0.01},
    {"name": "dqn", **_REPLAY},
    {"name": "double_dqn", **_REPLAY, "batch_size": 8, "update_every": 3},
    {
        "name": "ppo",
        "rollout_steps": 8,
        "num_envs": 2,
        "epochs": 2,
        "minibatches": 2,
        "anneal_learning_rate": True,
    },
    {"name": "sac", "batch_size": 8, "buffer_size": 150, "warmup_steps": 20},
    {"name": "td3", "batch_size": 8, "buffer_size": 150, "warmup_steps": 20},
    {"name": "q_learning"},
    {"name": "double_q", "estimators": 3},
    {"name": "sarsa"},
    {"name": "double_sarsa"},
]
PROBES = [{"name": "churn", "lags": [1, 3]}, {"name": "sharpness", "every": 100}, "dormancy", "rank"]
NEURAL_AGENTS = [agent for agent in QUICK_AGENTS if BUILT_IN[agent["name"]].is_neural]
assert {agent["name"] for agent in QUICK_AGENTS} == set(BUILT_IN)


def playing(agent):
    """The agent, in an environment with short episodes that it can act in."""
    continuous = {"name": "Pendulum-v1", "max_steps_in_episode": 7}
    return {
        "agent": agent,
        "env": continuous
        if agent["name"] in ("sac", "td3")
        else {"name": "FrozenLake", "map": ["SFF", "HFG"]},
    }


def program_of(sweep, batching="auto"):
    plan = Plan.of(sweep, batching)
    (block,) = plan.manifest.blocks
    return Program.of(plan, block)


def one_run(index=0, **settings):
    """One run of a sweep, padded beside its other networks, and its first state. Nothing trains."""
    sweep = dd_rl.Sweep(**{"steps": 1000, "env": dd_rl.FrozenLake(), **settings})
    (batch,) = program_of(sweep, "padded").batches
    slot = batch.slots[batch.runs == index][0]
    run = Run.of(batch.template, jax.tree.map(lambda leaf: jnp.asarray(leaf[slot]), batch.inputs))
    return run, jax.jit(lambda: initial_state(run))()


def title(agent):
    return agent.get("label", agent["name"])


def policy_of(results, **labels):
    return dd_rl.load_policy(results.encoding["source"], **labels)


def assert_same_params(first, second, tolerance=2e-5):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance)


def assert_close(first, second):
    """Equal but for rounding. Softmax entropies magnify it by their inverse temperature."""
    xarray.testing.assert_allclose(first, second, rtol=2e-3, atol=1e-4)


class Crash(Exception):
    @classmethod
    def now(cls, *_):
        raise cls


@contextmanager
def crash_after(commits):
    """Commit after every two chunks, and crash in the next commit, between its checkpoint and its marker."""
    write = Marker.write

    def write_the_first(marker, path):
        if marker.notes.checkpoint > commits:
            raise Crash
        write(marker, path)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):
        patch.setattr(BlockWriter, "crowded", True)
        patch.setattr(Marker, "write", write_the_first)
        patch.setattr(Pace, "chunk_steps", property(lambda _: 64, lambda *_: None), raising=False)
        yield


def command(*arguments):
    return [sys.executable, "-m", "dd_rl", *map(str, arguments)]


def dd_rl_cli(*arguments, cwd=None):
    environment = {**os.environ, "PYTHONUTF8": "1"}
    return subprocess.run(command(*arguments), capture_output=True, text=True, cwd=cwd, env=environment)
