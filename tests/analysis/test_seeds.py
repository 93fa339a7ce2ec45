"""Every seed is kept: across gaps, where cells share seeds, and where they have different numbers."""

import numpy as np
import pandas
import pytest
import scipy.stats
import xarray

from dd_rl.analysis import (
    aggregate,
    aggregate_figure,
    association,
    double_descent,
    fill_gaps,
    learning_curves,
    performance_profile,
    probability_of_improvement,
    summary,
)
from dd_rl.analysis.stats.table import summary_table
from tests.analysis.synthetic import stop, sweep_results

NAN = np.nan


def test_gaps_are_filled_only_as_far_as_each_run_got():
    results = sweep_results({}, seeds=5, steps=6)
    results.mean_return[0] = [[NAN, 1, NAN, 2, NAN, NAN]] * 4 + [[NAN] * 6]
    stop(results, 5000, diverged=False, seed=1)
    stop(results, 5000, diverged=True, seed=2)
    stop(results, 4000, diverged=True, seed=3)
    results.total_steps[0, 3] = 6000  # it diverged in a long rollout
    stored = results.mean_return.copy()
    np.testing.assert_array_equal(
        fill_gaps(results).mean_return[0],
        [[1, 1, 1, 2, 2, 2], *[[1, 1, 1, 2, 2, NAN]] * 2, [1, 1, 1, 2, NAN, NAN], [NAN] * 6],
    )
    xarray.testing.assert_identical(results.mean_return, stored)
    means = aggregate(results.sel(seed=[0, 2]), "mean_return", "mean").estimate
    np.testing.assert_array_equal(means[0], [1, 1, 1, 2, 2, -np.inf])


def test_curves_tables_and_verdicts_keep_the_seeds_whose_episodes_are_longest():
    results = sweep_results({}, seeds=8, mean_return=lambda results, _: 1.0 + results.seed)
    results["mean_return"] = results.mean_return.where(results.step % (1000 * (1 + results.seed)) == 0)
    for each in (results, results[["mean_return"]]):
        np.testing.assert_array_equal(aggregate(each, "mean_return", "mean").estimate, 4.5)
    np.testing.assert_array_equal(fill_gaps(results).mean_return.mean("seed", skipna=False), 4.5)
    np.testing.assert_array_equal(learning_curves(results).axes[1].lines[0].get_ydata(), [4.5] * 20)
    np.testing.assert_array_equal(summary(results)["return"][0], 1 + np.arange(8))
    verdict = double_descent(results, "mean_return", "step")
    assert (verdict.points, verdict.left_out) == (20, 0)


@pytest.mark.parametrize(("shared", "missing"), [(0, 0), (0.5, 0), (0.5, 4)])
def test_pooled_intervals_cover_the_truth_whether_or_not_cells_share_seeds(shared, missing):
    random = np.random.default_rng(0)
    own, common = (random.normal(size=(200, 2, cells, 12)) for cells in (5, 1))
    scores = np.sqrt(1 - shared) * own + np.sqrt(shared) * common
    scores[:, :, :2, :missing] = NAN
    trials = xarray.Dataset({"return": (("trial", "agent", "env", "seed"), scores)})
    options = {"over": "env", "resamples": 200}
    for found, truth in (
        *((aggregate(trials, "return", each, **options), 0) for each in ("mean", "median", "iqm")),
        (performance_profile(trials, "return", [0], **options), 0.5),
        (probability_of_improvement(trials, "return", "agent", 0, **options), 0.5),
    ):
        assert 0.9 < ((found.low <= truth) & (found.high >= truth)).mean() < 1


def joined(few, many, axis="agent"):
    return xarray.concat([few, many], pandas.Index(["few", "many"], name=axis), join="outer")


def test_a_table_from_elsewhere_may_have_unequal_seed_counts():
    few, many = (
        xarray.DataArray(
            np.arange(2.0 * n).reshape(2, n), {"env": ["a", "b"], "seed": range(n)}, name="return"
        )
        for n in (4, 8)
    )
    table = joined(few, many).to_dataset()
    found = aggregate(table, "return", over="env")
    assert (found.estimate.values.tolist(), found.runs.values.tolist()) == ([3.5, 7.5], [8, 16])
    assert not found.unfinished.any()
    alone = aggregate(few.to_dataset(), "return", over="env")
    xarray.testing.assert_equal(found.sel(agent="few", drop=True), alone)
    chance = probability_of_improvement(table, "return", "agent", "many", over="env")
    assert (chance.estimate.item(), chance.runs.item()) == (0.125, 24)
    assert performance_profile(table, "return", [1.5], over="env").estimate[0] == 0.75


def test_a_task_with_fewer_seeds_has_the_same_weight():
    few, many = np.random.default_rng(0).normal(size=4), np.random.default_rng(1).normal(2, size=12)
    tasks = (xarray.DataArray(each, {"seed": range(len(each))}, name="return") for each in (few, many))
    table, balanced = joined(*tasks, "env").to_dataset(), np.concatenate([few, few, few, many])
    assert aggregate(table, "return", "mean", over="env").estimate == pytest.approx(balanced.mean())
    middle = scipy.stats.trim_mean(balanced, 0.25)
    assert aggregate(table, "return", over="env").estimate == pytest.approx(middle)
    assert performance_profile(table, "return", [1], over="env").estimate == (balanced > 1).mean()


def test_joined_sweeps_with_unequal_seed_counts_are_drawn_counted_and_tested():
    few, many = (sweep_results({}, seeds=seeds) for seeds in (6, 9))
    stop(many, 5000, diverged=True, seed=8)
    results = joined(few, many, "variant")
    found = aggregate(results, "final_loss").squeeze()
    assert [found[name].values.tolist() for name in ("runs", "diverged", "unfinished")] == [
        [6, 9],
        [0, 1],
        [0, 0],
    ]
    assert next(summary_table(results).rows)[2:] == ["6", *next(summary_table(few).rows)[1:]]
    curves = learning_curves(results)
    np.testing.assert_allclose(curves.axes[1].lines[0].get_ydata(), few.mean_return[0].mean("seed"))
    for figure in (curves, aggregate_figure(results, "loss")):
        caption = figure.get_supxlabel().replace("\n", " ")
        assert "6 to 9 seeds" in caption
        assert "1 of 15 runs" in caption
    assert association(results, "loss", "entropy").runs == 14
    assert str(double_descent(results.sel(variant="few"), "loss", "step")) == str(
        double_descent(few, "loss", "step")
    )
