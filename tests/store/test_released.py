"""Stores that commit e04a53a wrote open whole, resume and grow, and its runs are still ours."""

import json
import shutil

import jax
import numpy as np
import pytest

import dd_rl
from tests.store.released.write import HERE, contents, grown

NAMES = sorted(path.stem for path in HERE.glob("*.toml"))
REVISIONS = {"cart_pole": 1, "pendulum": 1, "fixed_data": 1, "interventions": 1, "own": 2}
# The held-out states are drawn differently now.
ON_SAMPLED_STATES = {
    "pendulum": ("mean_value", "true_value"),
    "fixed_data": ("mean_value",),
    "cart_pole": ("mean_value",),
}


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole(name):
    now = contents(HERE / name)
    for variable, then in np.load(HERE / f"{name}.npz").items():
        np.testing.assert_array_equal(now[variable], then, err_msg=variable)


@pytest.mark.parametrize("name", NAMES)
def test_it_resumes_and_grows_into_that_commits_runs(name, tmp_path, capsys):
    """The first seed goes on from its checkpoint, and the second starts afresh."""
    folder = shutil.copytree(HERE / name, tmp_path / name)
    assert dd_rl.run(grown(name), folder, batching="padded").finished.all()
    revisions = json.loads(dd_rl.load(folder).attrs.get("revisions", "[]"))
    assert len(revisions) == capsys.readouterr().out.count("Note: ") == REVISIONS.get(name, 0)
    stored_steps = np.load(HERE / f"{name}.npz")["total_steps"]
    assert all(each["steps"] == [stored_steps.min(), stored_steps.max()] for each in revisions)
    dd_rl.run(grown(name), folder)
    assert "Note: " not in capsys.readouterr().out
    now = contents(folder)
    for variable, then in np.load(HERE / f"{name}_grown.npz").items():
        if name == "own":  # it now goes on until the episodes that started first have ended
            if variable in ("mean_return", "entropy", "loss"):
                np.testing.assert_allclose(now[variable][..., :8], then[..., :8], rtol=2e-3, atol=1e-4)
        elif then.dtype.kind != "f":
            np.testing.assert_array_equal(now[variable], then, err_msg=variable)
        elif variable.removeprefix("final_") not in ON_SAMPLED_STATES.get(name, ()):
            np.testing.assert_allclose(now[variable], then, rtol=2e-3, atol=1e-4, err_msg=variable)
    if name == "cart_pole":  # its closing measurement, on the old held-out states, stands
        assert (now["mean_value"][0, 0, :2] == np.load(HERE / "cart_pole.npz")["mean_value"][0, 0]).all()
    if name == "own":
        assert np.isfinite(now["episode_return"]).all()


def files(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "lock" not in path.name
    }


@pytest.mark.parametrize("change", ["spaces", "state"])
def test_a_store_that_cannot_go_on_is_refused_and_left_as_it_was(change, tmp_path):
    folder = shutil.copytree(HERE / "own", tmp_path / "own")
    if change == "spaces":
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["cells"][0]["spaces"]["action"] = {"shape": [2]}
        (folder / "manifest.json").write_text(json.dumps(manifest))
    before = files(folder)
    with jax.enable_x64(change == "state"), pytest.raises(dd_rl.InputError, match=r"actions of|does not fit"):
        dd_rl.run(grown("own"), folder)
    assert files(folder) == before
