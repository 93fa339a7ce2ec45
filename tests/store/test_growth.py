"""A sweep that grows in its folder equals one that asked for it all from the start."""

import shutil

import numpy as np
import pytest
import xarray

import dd_rl
from dd_rl import InputError
from dd_rl.planning import planner
from dd_rl.program.program import Program
from dd_rl.store.manifest import FORMAT_VERSION, Manifest
from dd_rl.store.marker import Marker
from dd_rl.terminal import Display
from tests.helpers import ROOT, Crash, assert_close, assert_same_params, playing, policy_of

SMALL = {"agent": [dd_rl.QLearning()], "env": dd_rl.FrozenLake(), "seeds": [3, 1], "episodes": 20}
SMALL |= {"grid": {"agent.gamma": [0.9, 0.5]}, "probe_every": 50}
RESETS = {"interventions": [{"name": "reset", "every": 100, "layers": 1}]}


def run(folder, settings, **changes):
    return dd_rl.run(dd_rl.Sweep(**{**settings, **changes}), folder, progress=False)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    run(folder := tmp_path_factory.mktemp("results"), SMALL)
    return folder


@pytest.fixture
def small(original, tmp_path):
    return shutil.copytree(original, tmp_path / "small")


def test_more_seeds_agents_and_axis_values_train_only_the_new_runs(small, tmp_path):
    more = {"seeds": [0, 1, 2, 3], "agent": [dd_rl.Sarsa(), dd_rl.QLearning()]}
    more |= {"grid": {"agent.gamma": [0.5, 0.7, 0.9]}}
    (old,) = Manifest.read(small).blocks
    saved = (old.folder(small) / "progress.npz").read_bytes()
    found, expected = run(small, SMALL, **more), run(tmp_path / "whole", SMALL, **more)
    assert (old.folder(small) / "progress.npz").read_bytes() == saved
    assert [len(block.runs) for block in Manifest.read(small).blocks] == [4, 20]
    assert_close(found, expected)
    labels = {"agent": "q_learning", "gamma": 0.9, "seed": 3}
    assert_same_params(policy_of(found, **labels).params, policy_of(expected, **labels).params)


@pytest.mark.parametrize(
    ("settings", "unit", "budgets"),
    [
        # The buffer lengthens. The first end is inside an iteration, and the second on a reset and a probe.
        (
            playing({"name": "dqn", "batch_size": 8, "warmup_steps": 20, "target_every": 30})
            | RESETS
            | {"probes": [{"name": "rank", "every": 150}]},
            "steps",
            (75, 100, 230),
        ),
        # A rollout passes the first budget by several measurements, and the second budget too.
        (playing({"name": "ppo", "rollout_steps": 64, "num_envs": 2, "epochs": 1}), "steps", (20, 110, 200)),
        # Runs end at different steps, and rejoin their lanes.
        (playing({"name": "a2c", "rollout_steps": 2, "num_envs": 2}), "episodes", (10, 50)),
        (playing({"name": "dqn", "batch_size": 8}) | {"data": {"transitions": 30}}, "updates", (70, 120)),
    ],
    ids=["dqn", "ppo", "a2c", "fixed_data"],
)
def test_a_longer_budget_goes_on_as_if_it_had_never_ended(tmp_path, monkeypatch, settings, unit, budgets):
    monkeypatch.setattr(planner, "lanes_for", lambda *_: 1 if unit == "updates" else 2)
    settings = {**settings, "network": {"hidden": [8]}, "seeds": 4, "probe_every": 50}
    expected = run(tmp_path / "whole", settings, **{unit: budgets[-1]})
    lazy = run(tmp_path / "grown", settings, **{unit: budgets[0]})
    first = dd_rl.load(tmp_path / "grown").load()
    for budget in budgets[1:]:
        found = run(tmp_path / "grown", settings, **{unit: budget})
        assert found.finished.all()
    assert_close(found, expected)
    assert_same_params(policy_of(found, seed=1).params, policy_of(expected, seed=1).params)
    xarray.testing.assert_equal(lazy, first)


def test_a_raised_budget_shows_no_old_ending_before_it_is_trained(small, tmp_path, monkeypatch):
    expected = run(tmp_path / "whole", SMALL, episodes=60)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Display, "show", Crash.now)
        run(small, SMALL, episodes=60)
    seen = dd_rl.load(small)
    assert not seen.finished.any()
    assert seen.final_exact_return.isnull().all()
    assert seen.entropy.notnull().any()
    assert_close(seen.entropy, expected.entropy.where(seen.entropy.notnull()))
    assert_close(run(small, SMALL, episodes=60), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": [1, 2]}, r"seeds no longer has \[3\]"),
        ({"episodes": 10}, "episodes was 20 and is now 10"),
        ({"episodes": None, "steps": 1000}, "episodes was 20 and is now unset"),
        ({"grid": {"agent.gamma": [0.9, 0.6, 0.4]}}, r"grid.agent.gamma no longer has \[0.5\]"),
        ({"grid": {"agent.gamma": [0.9, 0.5], "agent.epsilon": [0.1]}}, "grid.agent.epsilon was unset"),
        ({"seeds": [3, 1, 2], "probe_every": 25}, "probe_every was 50 and is now 25"),
        ({"env": dd_rl.FrozenLake(slippery=False)}, "env.slippery was True and is now False"),
    ],
)
def test_anything_but_growth_is_refused_with_the_difference(small, changes, message):
    with pytest.raises(InputError, match=message):
        run(small, SMALL, **changes)


def test_a_schedule_over_the_budget_takes_more_seeds_but_no_more_steps(tmp_path, monkeypatch):
    settings = {"agent": dd_rl.A2C(anneal_learning_rate=True), "env": dd_rl.FrozenLake(), "steps": 10}
    monkeypatch.setattr(Program, "compile", Crash.now)
    for seeds in (1, 2):
        with pytest.raises(Crash):
            run(tmp_path, settings, seeds=seeds)
    with pytest.raises(InputError, match=r"was 10 and is now 20.*a2c is annealed"):
        run(tmp_path, settings, seeds=2, steps=20)


def test_results_of_format_version_1_grow(tmp_path):
    folder = shutil.copytree(ROOT / "tests/store/version_1", tmp_path / "old")
    before = dd_rl.load(folder).load()
    sweep = dd_rl.Sweep.from_file(ROOT / "tests/store/version_1.toml", {"episodes": 20})
    found = dd_rl.run(sweep, folder, progress=False)
    np.testing.assert_array_equal(found.episode_length[..., :12], before.episode_length)
    expected = dd_rl.run(sweep, tmp_path / "new", batching="padded", progress=False)
    later = ["mean_reward", "final_mean_reward"]  # which that version did not record
    assert_close(found.drop_vars(later), expected.drop_vars(later))
    assert Manifest.read(folder).identities == sweep.described().identities
    assert found.format_version == FORMAT_VERSION


def test_rows_without_a_latest_value_keep_their_closing_measurement(small):
    """As those of version 1 do, which had finished before their block was resumed."""
    before, (path,) = dd_rl.load(small).load(), small.glob("blocks/*/progress.npz")
    marker = Marker.read(path)
    del marker.values["latest_mean_value"]
    marker.latest("mean_value")
    marker.write(path)
    xarray.testing.assert_equal(dd_rl.load(small), before)


def test_a_longer_budget_without_checkpoints_is_refused_and_changes_nothing(small):
    before = dd_rl.load(small).load()
    shutil.rmtree(next(small.glob("blocks/*/checkpoints")))
    with pytest.raises(InputError, match="no intact checkpoint"):
        run(small, SMALL, episodes=30)
    xarray.testing.assert_equal(run(small, SMALL), before)
