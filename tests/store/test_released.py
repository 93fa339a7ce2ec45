"""Stores that commit e04a53a wrote open whole, resume and grow, and its runs are still ours."""

import json
import shutil

import numpy as np
import pytest

import dd_rl
from tests.store.released.write import HERE, contents, grown

NAMES = sorted(path.stem for path in HERE.glob("*.toml"))
REVISIONS = {"pendulum": 1, "fixed_data": 1, "interventions": 1, "own": 3}
# The held-out states are drawn differently now.
ON_SAMPLED_STATES = {"pendulum": ("mean_value", "true_value"), "fixed_data": ("mean_value",)}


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
    if name == "own":
        assert np.isfinite(now["episode_return"]).all()
