"""Stores that commit e04a53a wrote open whole, resume and grow, and its runs are still ours."""

import shutil

import numpy as np
import pytest

import dd_rl
from tests.store.released.write import HERE, contents, grown

NAMES = sorted(path.stem for path in HERE.glob("*.toml"))


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole(name):
    now = contents(HERE / name)
    for variable, then in np.load(HERE / f"{name}.npz").items():
        np.testing.assert_array_equal(now[variable], then, err_msg=variable)


@pytest.mark.parametrize("name", NAMES)
def test_it_resumes_and_grows_into_that_commits_runs(name, tmp_path):
    """The first seed goes on from its checkpoint, and the second starts afresh."""
    folder = shutil.copytree(HERE / name, tmp_path / name)
    assert dd_rl.run(grown(name), folder, batching="padded").finished.all()
    now = contents(folder)
    for variable, then in np.load(HERE / f"{name}_grown.npz").items():
        if then.dtype.kind == "f":
            np.testing.assert_allclose(now[variable], then, rtol=2e-3, atol=1e-4, err_msg=variable)
        else:
            np.testing.assert_array_equal(now[variable], then, err_msg=variable)
