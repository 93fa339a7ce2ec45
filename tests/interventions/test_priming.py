import jax
import numpy as np
import pytest
import xarray

import dd_rl
from tests import toy_envs
from tests.helpers import QUICK_AGENTS, crash_after, playing, program_of, title


@pytest.mark.parametrize(
    ("agent", "counts"),
    [
        (QUICK_AGENTS[0], [16 + 16 * 2, 32 + 64, 48 + 64]),  # each of the first 32 steps gets its share
        (QUICK_AGENTS[4], [4 + 32, 8 + 64, 12 + 64]),
        ({**QUICK_AGENTS[5], "warmup_steps": 40}, [0, 64, 64 + 8]),
    ],
    ids=lambda case: title(case) if isinstance(case, dict) else "",
)
def test_priming_adds_its_updates_once(agent, counts):
    priming = dd_rl.Priming(updates=64, transitions=32)
    sweep = dd_rl.Sweep(**playing(agent), network={"hidden": [8]}, interventions=priming, steps=48, seeds=4)
    program = program_of(sweep)
    seen, before = {}, 0
    while 48 not in seen:
        program.advance(1)
        state = jax.device_get(program.state(0))
        (updates,) = (leaf for leaf in jax.tree.leaves(state.learner.optimizer) if leaf.dtype == np.int32)
        progress = state.actor.progress
        # However much priming is owed, the shortest chunk makes one iteration's updates.
        assert updates[0] - before <= sweep.setups[0].experience.updates
        before = int(updates[0])
        if not progress.rounds_left.any():
            seen[int(progress.steps[0])] = before
    assert [seen[step] for step in (16, 32, 48)] == counts


def test_priming_resumes_from_its_middle(tmp_path):
    settings = {**playing(QUICK_AGENTS[4]), "interventions": dd_rl.Priming(updates=200, transitions=32)}
    sweep = dd_rl.Sweep(**settings, network={"hidden": [8]}, steps=96, probe_every=16)
    with crash_after(1):
        dd_rl.run(sweep, tmp_path / "cut")
    assert dd_rl.load(tmp_path / "cut").total_steps == 16
    resumed, whole = (dd_rl.run(sweep, tmp_path / name) for name in ("cut", "whole"))
    xarray.testing.assert_equal(resumed, whole)


def test_priming_bootstraps_through_target_copies_with_no_new_steps(train):
    agent = dd_rl.DQN(gamma=0.9, learning_rate=0.01, target_every=80, batch_size=8)
    priming = dd_rl.Priming(updates=3000, transitions=20)
    results = train(agent=agent, env={"name": toy_envs.Treadmill}, interventions=priming, steps=20)
    assert results.final_mean_value.item() == pytest.approx(10, abs=0.1)
