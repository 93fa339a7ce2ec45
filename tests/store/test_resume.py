import signal
import subprocess
import time

import numpy as np
import pytest
import xarray

import dd_rl
from dd_rl.store.block import BlockWriter
from dd_rl.store.marker import Marker
from dd_rl.terminal import Display
from tests.helpers import QUICK_AGENTS, assert_same_params, command, dd_rl_cli, playing, policy_of, title

SWEEP = """
seeds = 3
episodes = 2500
checkpoint_seconds = 0.05
env = {name = "FrozenLake"}
agent = [{name = "a2c"}, {name = "double_dqn"}]
grid.network.hidden = [[16], [64, 64]]
"""


def steps_saved(folder):
    try:
        return int(dd_rl.load(folder).total_steps.sum())
    except dd_rl.InputError:
        return 0


def test_a_killed_sweep_resumes_to_the_same_bits(tmp_path):
    file, whole, killed = tmp_path / "sweep.toml", tmp_path / "whole", tmp_path / "killed"
    file.write_text(SWEEP)
    assert dd_rl_cli("run", file, "--out", whole).returncode == 0
    expected = dd_rl.load(whole)

    for pause in (0.0, 0.3):
        before = steps_saved(killed)
        with subprocess.Popen(command("run", file, "--out", killed), stdout=subprocess.DEVNULL) as child:
            while steps_saved(killed) == before:
                assert child.poll() is None
                time.sleep(0.02)
            time.sleep(pause)
            child.send_signal(signal.SIGSTOP)
            assert "running" in dd_rl_cli("status", killed).stdout
            child.kill()
        assert "stopped" in dd_rl_cli("status", killed).stdout
        seen = dd_rl.load(killed).episode_length
        assert 0 < seen.count() < seen.size
        xarray.testing.assert_equal(seen, expected.episode_length.where(seen.notnull()))

    assert "Resuming" in dd_rl_cli("run", file, "--out", killed).stdout
    found = dd_rl.load(killed)
    xarray.testing.assert_equal(found, expected)
    for agent in ("a2c", "double_dqn"):
        labels = {"agent": agent, "hidden": "64x64", "seed": 2}
        assert_same_params(
            policy_of(found, **labels).params, policy_of(expected, **labels).params, tolerance=0
        )


class Crash(Exception):
    pass


# The first checkpoint comes after 128 steps: just before one of these resets, and after another.
RESETS = [{"name": "reset", "every": 64, "layers": 1}, "chain"]


@pytest.mark.parametrize("agent", QUICK_AGENTS, ids=title)
def test_a_crash_between_checkpoint_and_marker_loses_nothing(tmp_path, monkeypatch, agent):
    settings = playing(agent)
    settings |= {"env": {"name": "CartPole-v1"}} if agent["name"] in ("ppo", "dqn") else {}
    if title(agent) in ("a2c", "dqn", "ppo", "sac"):
        settings |= {"interventions": RESETS, "probes": [{"name": "churn", "lags": [2, 50]}]}
    sweep = dd_rl.Sweep(**settings, network={"hidden": [8]}, seeds=3, episodes=150, probe_every=100)
    expected = dd_rl.run(sweep, tmp_path / "whole", progress=False)

    write = Marker.write

    def write_only_the_first(marker, folder, *live):
        if marker.notes.checkpoint > 1 and not live:
            raise Crash
        write(marker, folder, *live)

    with monkeypatch.context() as patch:
        patch.setattr(BlockWriter, "crowded", True)
        patch.setattr(Marker, "write", write_only_the_first)
        with pytest.raises(Crash):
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
        seen.extend([dd_rl_cli("status", tmp_path).stdout, steps_saved(tmp_path)])
        raise Crash

    monkeypatch.setattr(Display, "show", look)
    with pytest.raises(Crash):
        dd_rl.run(dd_rl.Sweep(agent=dd_rl.QLearning(), env=dd_rl.FrozenLake(), steps=10**6), tmp_path)
    assert [word in seen[0] for word in ("running", "steps/s", "left", "no checkpoint yet")] == [True] * 4
    assert seen[1] == 0
    assert "\n0 steps" in dd_rl_cli("status", tmp_path).stdout
