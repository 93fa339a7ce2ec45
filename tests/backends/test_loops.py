"""An accelerator's form of the loop, run on the CPU beside the CPU's own."""

import re
from functools import partial

import jax
import numpy as np
import pytest

import dd_rl
from dd_rl import backends
from dd_rl.backends import CPU, Accelerator
from dd_rl.planning.blueprint import Blueprints
from dd_rl.program.batch import Batch
from dd_rl.settings import MAX_STEPS
from dd_rl.store.manifest import Group
from dd_rl.training.log import Schedule
from dd_rl.training.run import Run
from dd_rl.training.segments import Segments
from dd_rl.training.state import Budget

LAKE = {"name": "FrozenLake", "map": ["SFF", "HFG"]}
REPLAY = {"batch_size": 8, "buffer_size": 50, "warmup_steps": 20, "target_every": 16, "update_every": 2}
EVENTS = [
    {"name": "reset", "every": 96, "clear_buffer": True},
    {"name": "priming", "transitions": 40, "updates": 3},
]
PPO = {"name": "ppo", "rollout_steps": 8, "num_envs": 2, "epochs": 1, "minibatches": 2}
# The lanes, the sweep, and the iterations in a block.
CASES = {
    "replay": (3, {"agent": {"name": "dqn", **REPLAY, "priority_exponent": 0.5}, "interventions": EVENTS}, 8),
    "one lane": (1, {"agent": {"name": "a2c"}}, 32),
    "long rollouts": (2, {"agent": PPO}, 0),
}
# The steps of each chunk, and the budgets of steps and episodes that it has. Each budget is met, and raised.
CHUNKS = [(5, 77, 99), (64, 77, 99), (64, 77, 99), *[(37, MAX_STEPS, 40)] * 3, *[(64, MAX_STEPS, 40)] * 4]
SCHEDULE = Schedule(probe_every=32, capacity=64, logs_episodes=True, tile_draws=1 << 20)


def batch_of(lanes, settings):
    defaults = {"env": LAKE, "network": {"hidden": [8]}, "episodes": 40, "probe_every": SCHEDULE.probe_every}
    sweep, group = dd_rl.Sweep(seeds=lanes, **defaults | settings), Group(runs=range(lanes), lanes=lanes)
    return Batch(sweep, group, Blueprints(sweep)[group], np.arange(1))


def segments_of(batch, schedule=SCHEDULE):
    run = Run.of(batch.template, jax.tree.map(lambda leaf: leaf[0], batch.inputs))
    return Segments.of(run, schedule, batch.lanes.count)


def trained(advance, batch, state, chunks=CHUNKS):
    """The last state, and each run's episodes and measurements."""
    logs = []
    for steps, *budget in chunks:
        state, report = advance(Budget(*np.int32(budget)), np.int32(steps), batch.inputs, state)
        logs.append(report.log)
    episodes, records = jax.tree.map(lambda *parts: np.concatenate(parts, 1), *logs)
    ended, taken = episodes[..., 1] > 0, records.stop > records.first
    return state, episodes[ended], jax.tree.map(lambda leaf: leaf[taken], records)


@pytest.mark.parametrize("case", CASES)
def test_both_forms_of_the_loop_give_the_same_runs(case, monkeypatch):
    monkeypatch.setattr(backends, "_stand_in", CPU())
    lanes, settings, block = CASES[case]
    batch = batch_of(lanes, settings)
    first = jax.jit(batch.start)(batch.inputs)
    assert not segments_of(batch).block
    plain = trained(jax.jit(partial(batch.advance, SCHEDULE)), batch, first)
    assert (plain[0].actor.progress.episodes >= 40).all()

    monkeypatch.setattr(backends, "_stand_in", Accelerator())
    assert segments_of(batch).block == block
    advance = jax.jit(partial(batch.advance, SCHEDULE))
    in_blocks = trained(advance, batch, first)
    for (path, mine), theirs in zip(
        jax.tree.leaves_with_path(plain), jax.tree.leaves(in_blocks), strict=True
    ):
        if mine.dtype == np.float32:
            np.testing.assert_allclose(mine, theirs, rtol=2e-3, atol=1e-4, err_msg=str(path))
        else:
            np.testing.assert_array_equal(mine, theirs, err_msg=str(path))

    # Within one form, not even the rounding depends on where the chunks end.
    even, odd = (
        trained(advance, batch, first, [(steps, 256, 99) for steps in lengths])[0]
        for lengths in ([64] * 6, [64, 3, 21, 8, 50, 1] * 5)
    )
    assert (even.actor.progress.steps == 256).all()
    jax.tree.map(np.testing.assert_array_equal, even, odd)


@pytest.mark.parametrize(
    ("target_every", "probe_every", "block", "one_by_one"),
    [(500, 1000, 125, 0), (300, 1000, 25, 0), (1000, 1002, 15, 8)],
)
def test_blocks_fit_between_events_where_they_can(target_every, probe_every, block, one_by_one, monkeypatch):
    monkeypatch.setattr(backends, "_stand_in", Accelerator())
    batch = batch_of(2, {"agent": {"name": "dqn", "target_every": target_every}})
    segments = segments_of(batch, SCHEDULE._replace(probe_every=probe_every, capacity=8192))
    assert segments.block == block
    assert (segments.usual % block).mean() <= one_by_one


def test_the_program_lowers_for_a_tpu(monkeypatch):
    monkeypatch.setattr(backends, "_stand_in", Accelerator("tpu"))
    batch = batch_of(*CASES["replay"][:2])
    arguments = Budget(np.int32(1), np.int32(1)), np.int32(1), batch.inputs
    states = jax.eval_shape(batch.start, batch.inputs)
    traced = jax.jit(partial(batch.advance, SCHEDULE)).trace(*arguments, states)
    text = traced.lower(lowering_platforms=("tpu",)).as_text()
    assert "stablehlo.optimization_barrier" in text  # so it is the accelerator's form
    assert set(re.findall(r"custom_call @(\w+)", text)) <= {"LayoutConstraint"}
