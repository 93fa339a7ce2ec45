import numpy as np
import pytest
import xarray

import dd_rl
from dd_rl.terminal import Display
from tests.helpers import (
    QUICK_AGENTS,
    Crash,
    assert_same_params,
    crash_after,
    dd_rl_cli,
    playing,
    policy_of,
    title,
)

# The first checkpoint comes after 128 steps: just before one of these resets, and after another.
RESETS = [{"name": "reset", "every": 64, "layers": 1}, "chain"]


@pytest.mark.parametrize("agent", QUICK_AGENTS, ids=title)
def test_a_crash_between_checkpoint_and_marker_loses_nothing(tmp_path, agent):
    settings = playing(agent)
    settings |= {"env": {"name": "CartPole-v1"}} if agent["name"] in ("ppo", "dqn") else {}
    if title(agent) in ("a2c", "dqn", "ppo", "sac"):
        settings |= {"interventions": RESETS, "probes": [{"name": "churn", "lags": [2, 50]}]}
    sweep = dd_rl.Sweep(**settings, network={"hidden": [8]}, seeds=3, episodes=150, probe_every=100)
    expected = dd_rl.run(sweep, tmp_path / "whole", progress=False)

    with crash_after(commits=1):
        dd_rl.run(sweep, tmp_path / "crashed", progress=False)
    partial = dd_rl.load(tmp_path / "crashed")
    assert not partial.finished.any()
    assert (np.nansum(partial.episode_length, axis=-1) <= partial.total_steps).all()

    found = dd_rl.run(sweep, tmp_path / "crashed", progress=False)
    xarray.testing.assert_equal(found, expected)
    assert_same_params(policy_of(found, seed=1).params, policy_of(expected, seed=1).params, tolerance=0)


def test_status_shows_progress_before_the_first_checkpoint(tmp_path, monkeypatch):
    seen = []

    def look(*_):
        seen.extend([dd_rl_cli("status", tmp_path).stdout, dd_rl.load(tmp_path).total_steps.sum()])
        raise Crash

    monkeypatch.setattr(Display, "show", look)
    monkeypatch.setattr("dd_rl.runtime.forecast._LEAST_SECONDS", 0)
    with pytest.raises(Crash):
        dd_rl.run(dd_rl.Sweep(agent=dd_rl.QLearning(), env=dd_rl.FrozenLake(), steps=10**6), tmp_path)
    assert [word in seen[0] for word in ("running", "steps/s", "left", "no checkpoint yet")] == [True] * 4
    assert seen[1] == 0
    assert "\n0 steps" in dd_rl_cli("status", tmp_path).stdout
