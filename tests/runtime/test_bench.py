import pytest
from typer.testing import CliRunner

from dd_rl.backends import backend
from dd_rl.cli import app
from dd_rl.runtime import bench

HUGE = ["seeds=100_000", "episodes=50_000", "network.hidden=[4]", "agent.warmup_steps=4_000_000"]


def test_a_huge_sweep_is_timed_by_a_few_runs_past_their_warm_up(tmp_path, monkeypatch):
    trials, rates = [], bench.Trial.rates
    monkeypatch.setattr(bench.Trial, "rates", lambda trial, _: trials.append(trial) or rates(trial, 0.1))
    found, speed = [], bench._speed
    monkeypatch.setattr(bench, "_speed", lambda *arguments: found.append(speed(*arguments)) or found[-1])
    monkeypatch.setattr(bench, "_ALL_SECONDS", 0)
    monkeypatch.setattr(type(backend()), "free_memory", lambda _: 256 << 20)
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["bench", *(f"--set={each}" for each in HUGE)], catch_exceptions=False)

    (trial,), (own,) = trials, found
    assert trial.device_bytes <= 64 << 20
    assert trial.advance(0)[0].sum() > own.runs_timed * 4_000_000
    # A random policy lasts about 8 steps on this lake, and the limit is 100.
    assert 4 < own.episode_steps < 30
    assert own.longest_seconds == pytest.approx(100_000 * 50_000 * 100 / own.steps_per_second)
    assert own.seconds == pytest.approx(own.longest_seconds * own.episode_steps / 100)
    assert "100,000" in result.output and "time limit" in result.output
    assert not any(tmp_path.iterdir())
