import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray
from typer.testing import CliRunner

import dd_rl
from dd_rl import InputError
from dd_rl.cli import app
from dd_rl.program.program import Program
from dd_rl.store.block import locked
from dd_rl.store.manifest import Manifest

SETTINGS = {
    "agent": dd_rl.A2C(),
    "env": dd_rl.FrozenLake(),
    "seeds": [4, 2],
    "episodes": 600,
    "grid": {"network.hidden": [[4], [3, 5]], "agent.gamma": [0.9, 0.5, 1]},
}


def run(folder, fresh=False, **changes):
    return dd_rl.run(dd_rl.Sweep(**{**SETTINGS, **changes}), folder, fresh=fresh, progress=False)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    run(folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "résultats d'été")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_finished_sweep_trains_nothing(folder, monkeypatch):
    monkeypatch.delattr(Program, "compile")
    before = contents(folder)
    assert run(folder, checkpoint_seconds=5).finished.all()
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agent": dd_rl.A2C(learning_rate=0.5)}, r"agent\[1\].learning_rate was 0.001 and is now 0.5"),
        ({"precision": "default"}, "precision was 'highest'"),
        ({"grid": dict(reversed(SETTINGS["grid"].items()))}, "order"),
    ],
)
def test_another_sweep_is_refused_and_the_folder_left_alone(folder, changes, message):
    before = contents(folder)
    with pytest.raises(InputError, match=message):
        run(folder, **changes)
    assert contents(folder) == before


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_other_files_are_refused(tmp_path, name, fresh):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="not dd-rl"):
        run(tmp_path, fresh)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_fresh_keeps_the_old_results_and_a_stale_dataset_never_reads_the_new(folder):
    before, stale = contents(folder), dd_rl.load(folder)
    assert run(folder, fresh=True, episodes=3).sizes["episode"] == 3
    assert contents(folder.with_name(f"{folder.name}.old-1")) == before
    with pytest.raises(InputError, match="load them again"):
        stale.episode_return.load()


def test_results_in_use_are_not_moved(folder):
    with locked(folder, Manifest.read(folder).blocks[0]), pytest.raises(InputError, match="another process"):
        run(folder, fresh=True)


def test_a_report_can_be_written_elsewhere(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("dd_rl.analysis.report.page.sections", lambda _: {})  # drawing is slow
    before, page = contents(folder), tmp_path / "page.html"
    assert CliRunner().invoke(app, ["report", str(folder), "--out", str(page)]).exit_code == 0
    assert "<html" in page.read_text()
    assert contents(folder) == before


def test_a_newer_format_is_refused(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps({**manifest, "format_version": 99}))
    with pytest.raises(InputError, match="upgrade dd-rl"):
        dd_rl.load(folder)


@pytest.mark.parametrize(
    "selection",
    [
        {"hidden": 1, "seed": 0, "episode": 513},
        {"gamma": [2, 0], "episode": slice(500, None, 7)},
        {"seed": slice(None, None, -1), "episode": [599, 0, 0]},
        {"episode": slice(0, 0)},
    ],
)
def test_lazy_selections_equal_eager_ones(original, selection):
    eager = dd_rl.load(original).episode_length.load()
    assert eager.dims == ("agent", "hidden", "gamma", "seed", "episode")
    xarray.testing.assert_equal(dd_rl.load(original).episode_length.isel(selection), eager.isel(selection))


def test_the_stored_sweep_builds_itself_again(original):
    stored = json.loads(dd_rl.load(original).sweep)
    assert dd_rl.Sweep(**stored).resolved() == stored


def test_loading_and_analysing_import_no_jax(original):
    program = (
        "import sys, dd_rl; results = dd_rl.load(sys.argv[1]); dd_rl.analysis.summary(results);"
        "dd_rl.Sweep(agent={'name': 'dqn'}, env={'name': 'FrozenLake'}, steps=1);"
        "sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, original]).returncode == 0


def test_load_policy_checks_its_input(original):
    policy = dd_rl.load_policy(original, hidden="3x5", gamma=0.5, seed=2)
    assert [layer["kernel"].shape for layer in policy.params["actor_critic"].values()] == [
        (16, 3),
        (3, 5),
        (5, 5),
    ]
    np.testing.assert_array_equal(policy(np.eye(16)), policy(np.arange(16)))
    for observations in (16, -1, np.full((2, 16), 0.5)):
        with pytest.raises(InputError, match="observations should be"):
            policy(observations)
    for labels, message in [
        ({"hiden": "4"}, "did you mean 'hidden'"),
        ({}, "say which hidden"),
        ({"hidden": "9"}, "not in"),
    ]:
        with pytest.raises(InputError, match=message):
            dd_rl.load_policy(original, **labels)
