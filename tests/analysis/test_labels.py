"""Any value on an axis works in figures, tables and exports."""

import matplotlib
import numpy as np
import pandas
import pytest
import xarray
from matplotlib.text import Text

from dd_rl.analysis import (
    aggregate_figure,
    capacity_curves,
    curves,
    export,
    learning_curves,
    probability_of_improvement,
    save_figures,
)
from dd_rl.analysis.figures import gallery, lettering
from dd_rl.analysis.figures.style import styled
from dd_rl.analysis.stats.table import summary_table
from tests.analysis.synthetic import sweep_results

LONG = "a label that goes on and on " * 20
AXES = {
    "booleans": [False, True],
    "floats": [1e-5, 0.0, np.inf],
    "mixed": np.array([2**70, "all", 0.5], object),
    "long": [f"{LONG}1{LONG}", f"{LONG}2{LONG}"],
    "odd": ["学习率高", "学习率低", "$x_$ <b>[red]../\t", "a", "a "],
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", AXES)
def test_labels_stay_apart_and_with_their_own_runs(kind, tmp_path):
    labels = AXES[kind]
    results = sweep_results({"agent": ["a2c", "ppo"], "setting": labels}, seeds=2, steps=3)
    by_column, by_colour = curves(results, "mean_value"), curves(results.isel(agent=0), "mean_value")
    for axes, means in zip(by_column.axes, results.mean_value[0].mean("seed"), strict=True):
        np.testing.assert_allclose(axes.lines[0].get_ydata(), means)
    by_colour.draw_without_rendering()
    for texts in (
        [axes.title for axes in by_column.axes],
        by_colour.legends[0].texts,
        aggregate_figure(results.isel(agent=0), "loss", resamples=5).axes[0].get_yticklabels(),
    ):
        assert len({" ".join(text.get_text().split()) for text in texts}) == len(labels)

    chances = probability_of_improvement(results, "final_loss", "setting", labels[0], resamples=5)
    assert chances.setting.values.tolist() == list(labels[1:])
    assert len({tuple(row[:2]) for row in summary_table(results).rows}) == 2 * len(labels)
    for suffix in ("parquet", "nc"):
        export(results[["final_loss"]], tmp_path / f"out.{suffix}")
    assert pandas.read_parquet(tmp_path / "out.parquet").setting.nunique() == len(labels)
    assert len(set(xarray.load_dataset(tmp_path / "out.nc").setting.values)) == len(labels)


def test_file_names_differ_by_more_than_case_and_an_axis_may_be_called_low(tmp_path, monkeypatch):
    results = sweep_results({"env": ["../a", "../A", *"bcde"], "low": [0]}, seeds=2, steps=2)
    monkeypatch.setattr(gallery, "MAX_FIGURES", 2)
    written, _ = save_figures(results, tmp_path)
    assert len({path.name.lower() for path in written}) == 2
    assert {path.parent for path in written} == {tmp_path}
    assert summary_table(results).labels == ["agent", "env", "low setting"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_characters_that_no_font_has_become_codes_with_one_line_of_advice(caplog):
    lettering._advise.cache_clear()
    results = sweep_results({"variant": ["a\U0003ff00", "a\U0003ff01"]}, seeds=2, steps=2)  # unassigned
    for figure in (learning_curves(results), capacity_curves(results, "variant")):
        figure.draw_without_rendering()
        assert {r"a\U0003ff00", r"a\U0003ff01"} <= {text.get_text() for text in figure.findobj(Text)}
    assert len(caplog.records) == 1


@styled
def test_another_installed_font_draws_what_ours_cannot():
    # matplotlib comes with a font that has this letter.
    assert lettering.drawable("\N{MATHEMATICAL BOLD FRAKTUR CAPITAL A}").isalpha()
    assert len(matplotlib.rcParams["font.family"]) == 2
