import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dd_rl
from dd_rl import InputError
from dd_rl.analysis import write_report
from dd_rl.analysis.report.sweep_file import sweep_file
from dd_rl.analysis.report.verdicts import groups
from tests.analysis.browser import look_at
from tests.analysis.synthetic import stop, sweep_results

ROOT = Path(__file__).parents[2]
LABEL = "<b>=1+1"


def peaked(results, noise):
    size = np.log(results.parameters / 200)
    return np.exp(0.05 * noise - 0.5 * size + 3 * np.exp(-4 * size**2))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_chromium_draws_every_figure_and_keeps_labels_as_text(tmp_path):
    axes = {"agent": [LABEL], "hidden": [str(round(1.25**each) + each) for each in range(24)]}
    results = sweep_results(axes, steps=4, budget="updates", lags={"greedy_churn": [1, 5]}, test_error=peaked)
    stop(results, 2000, diverged=True, hidden="1", seed=3)
    page = write_report(results, tmp_path / "results")
    figures = sorted((tmp_path / "results/figures").glob("*.png"))
    assert {"capacity", "heat_map_hidden_test_error", "churn", "aggregates"} <= {
        each.stem for each in figures
    }
    assert all(each.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for each in figures)

    seen, console = look_at(page.rename(tmp_path / "alone.html"), 375, tmp_path)
    assert console == ["looked"]
    assert len(seen["colours"]) == len(figures)
    assert min(seen["colours"]) > 50
    assert seen["overflow"] == 0
    assert not {"b", "script"} & set(seen["tags"])
    for expected in (LABEL, "Double descent.", "1 of 192 runs met a non-finite", "updates = 4000"):
        assert expected in seen["text"]


def test_the_command_reports_on_stored_results_without_jax(tmp_path):
    folder = shutil.copytree(ROOT / "tests/store/version_1", tmp_path / "old results")
    program = (
        "import atexit, sys; from dd_rl.cli import main;"
        "atexit.register(lambda: print('jax' in sys.modules)); main()"
    )
    done = subprocess.run([sys.executable, "-c", program, "report", folder], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout) == (
        0,
        "",
        f"Report: {folder / 'report.html'}\nFalse\n",
    )
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "Not tested: too few seeds" in page
    assert not re.search(r"https?:", page)
    order = ["<img", "Which settings differ?", "<h2>Summary", "Is there double descent?"]
    assert sorted(order, key=page.index) == order

    # With no checkpoint, there is still a page.
    shutil.rmtree(folder / "blocks")
    page = write_report(dd_rl.load(folder), folder).read_text(encoding="utf-8")
    assert "Nothing has been saved yet" in page


def test_an_unfinished_sweep_is_tested_along_capacity_and_data_where_all_runs_have_been():
    results = sweep_results(
        {"hidden": ["1", "4", "10", "40"], "levels": [1, 10, 100]}, steps=6, test_error=peaked
    )
    results["test_error"] = results.test_error.where(results.step < 4000, 1.0)
    stop(results, 3000, diverged=False, hidden="4")
    capacity, data, time = groups(results)
    assert capacity.tally == "Double descent in 3 of 3 curves."
    assert "as of step 3,000" in capacity.note
    assert data.tally == "No double descent found in 4 curves."
    assert [verdict.points for _, verdict in time.verdicts[::3]] == [6, 3, 6, 6]


@pytest.mark.parametrize("name", ["double_descent", "maximization_bias"])
def test_the_pages_sweep_file_gives_the_same_sweep(tmp_path, name):
    grid = {"grid.interventions": [[], [{"name": "reset", "every": 10}, {"name": "chain"}]]}
    sweep = dd_rl.Sweep.from_file(ROOT / f"experiments/{name}.toml", grid if name == "double_descent" else {})
    (tmp_path / "again.toml").write_text(sweep_file(json.loads(json.dumps(sweep.resolved()))))
    assert dd_rl.Sweep.from_file(tmp_path / "again.toml").resolved() == sweep.resolved()
    assert sweep_file({"seeds": [0], "grid": {"optimizer.max_grad_norm": [None, 1.0]}}) is None


def test_a_setback_in_a_sweep_with_resets_comes_with_a_caution():
    results = dd_rl.load(ROOT / "tests/store/version_1").isel(agent=[0], hidden=[0], seed=[0] * 12)
    results = results.assign_coords(seed=range(12))
    noise = np.random.default_rng(0).normal(0, 0.01, results.episode_return.shape)
    results["episode_return"] = results.episode_return.copy(data=noise + np.tile([0, 1, 2, 3, 4, 5], 2))
    assert not any(group.caution for group in groups(results))
    sweep = {**json.loads(results.sweep), "grid": {"interventions": [[{"name": "reset"}]]}}
    cautioned = next(each for each in groups(results.assign_attrs(sweep=json.dumps(sweep))) if each.caution)
    assert cautioned.verdicts[0][1].detected


def test_a_page_written_elsewhere_leaves_the_folder_alone_and_shows_revisions(tmp_path):
    revisions = [{"what": "Episodes are numbered <anew>.", "steps": [1000, 2000]}]
    results = sweep_results({}, seeds=2, steps=2).assign_attrs(revisions=json.dumps(revisions))
    (folder := tmp_path / "not a folder").write_text("kept")
    with pytest.raises(InputError, match=r"cannot write .*report\.html.*--out FILE"):
        write_report(results, folder)
    with pytest.raises(InputError, match="exists and is not a page"):
        write_report(results, folder, page=folder)

    page = write_report(results, folder, page=tmp_path / "page.html")
    assert sorted(tmp_path.iterdir()) == [folder, page]
    text = " ".join(page.read_text(encoding="utf-8").split())
    assert "after 1,000 to 2,000 steps: Episodes are numbered &lt;anew&gt;." in text
    assert "data:image/png" in text
    assert 'href="figures' not in text
