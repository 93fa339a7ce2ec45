"""rliable's figures are from its version 1.2.0, on `SCORES` transposed to [run, task].

They are `get_interval_estimates` with `aggregate_mean`, `aggregate_median` and `aggregate_iqm` (50,000
resamples) and with `probability_of_improvement` (10,000), and `create_performance_profile` (20,000).
"""

import numpy as np
import pytest
import scipy.stats
import xarray

from dd_rl import InputError
from dd_rl.analysis import (
    aggregate,
    aggregate_figure,
    improvement_figure,
    performance_profile,
    probability_of_improvement,
    profile_figure,
)
from tests.analysis.synthetic import stop, sweep_results

SCORES = [
    [
        [0.4, 3.1, 2.1, 0.4, 0.9, 0.5, 1.5, 0.4, 1.0, 0.3],
        [0.3, 1.1, 5.1, 5.0, 0.3, 1.7, 2.3, 0.8, 0.7, 0.3],
        [0.8, 0.6, 1.3, 1.2, 0.5, 0.9, 0.2, 0.3, 0.4, 1.3],
        [1.5, 0.5, 0.3, 0.2, 0.6, 0.6, 0.8, 1.0, 0.7, 0.3],
    ],
    [
        [2.3, 0.2, 0.6, 1.5, 3.0, 1.6, 2.7, 1.3, 0.8, 0.2],
        [1.4, 0.7, 0.5, 0.2, 1.2, 1.6, 0.5, 0.5, 0.3, 0.2],
        [0.1, 0.7, 1.8, 0.5, 8.0, 0.4, 0.8, 0.6, 1.7, 1.8],
        [0.9, 0.1, 0.2, 0.3, 1.3, 0.7, 0.7, 0.9, 0.2, 0.5],
    ],
]
TASKS = xarray.Dataset({"return": (("agent", "env", "seed"), SCORES)}, {"agent": ["x", "y"]})


def assert_like_rliable(found, estimate, low, high):
    np.testing.assert_allclose(found.estimate, estimate, rtol=1e-12)
    np.testing.assert_allclose([found.low, found.high], [low, high], atol=0.011)  # the resampling's own noise


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [("mean", (1.055, 0.7625, 1.39)), ("median", (0.905, 0.665, 1.195)), ("iqm", (0.72, 0.54, 0.955))],
)
def test_aggregates_equal_rliables(statistic, expected):
    found = aggregate(TASKS, "return", statistic, over="env", shared_seeds=False, resamples=50_000)
    assert_like_rliable(found.sel(agent="x"), *expected)


def test_improvement_and_profiles_equal_rliables():
    found = probability_of_improvement(
        TASKS, "return", "agent", "y", over="env", shared_seeds=False, resamples=10_000
    )
    assert_like_rliable(found.sel(agent="x"), 0.5075, 0.37997, 0.63625)
    found = performance_profile(
        TASKS, "return", [0.5, 1, 2], over="env", shared_seeds=False, resamples=20_000
    )
    assert_like_rliable(found.sel(agent="x"), [0.6, 0.3, 0.125], [0.45, 0.175, 0.05], [0.75, 0.425, 0.225])


def test_without_tasks_each_cell_is_summarised_over_its_seeds():
    np.testing.assert_allclose(aggregate(TASKS, "return", "median").estimate, np.median(SCORES, -1))
    np.testing.assert_allclose(aggregate(TASKS, "return").estimate, scipy.stats.trim_mean(SCORES, 0.25, -1))
    errors = probability_of_improvement(TASKS, "return", "agent", "y", higher_is_better=False)
    np.testing.assert_allclose(errors.estimate[0], scipy.stats.mannwhitneyu(*SCORES[::-1], axis=-1)[0] / 100)
    alone = aggregate(TASKS.isel(agent=1, env=2), "return")
    assert alone.low == aggregate(TASKS, "return").low[1, 2]


@pytest.mark.parametrize("statistic", ["mean", "iqm"])
def test_intervals_resample_seeds_within_tasks_and_cover_the_truth(statistic):
    # Resampling tasks, which differ far more than seeds do, would cover always.
    values = np.random.default_rng(0).normal(size=(800, 4, 25)) + np.array([[-30], [-1], [1], [30]])
    trials = xarray.Dataset({"return": (("trial", "env", "seed"), values)})
    found = aggregate(trials, "return", statistic, over="env", resamples=500)
    assert 0.92 < ((found.low < 0) & (found.high > 0)).mean() < 0.98


@pytest.fixture
def troubled():
    results = sweep_results({"gamma": [0.1, 0.5, 0.9]}).sel(agent="a2c")
    stop(results, 5000, diverged=True, gamma=0.5, seed=0)
    stop(results, 5000, diverged=False, gamma=0.9, seed=0)
    return results


def test_a_diverged_run_is_the_worst_and_an_unfinished_one_leaves_no_result(troubled):
    found, name = aggregate(troubled, "final_mean_return"), "final_mean_return"
    assert (found.diverged.values.tolist(), found.unfinished.values.tolist()) == ([0, 1, 0], [0, 0, 1])
    survivors = np.sort(troubled[name].values[1, 1:])
    np.testing.assert_allclose(found.estimate[1:], [survivors[1:5].mean(), np.nan])
    assert aggregate(troubled, name, "mean").estimate[1] == -np.inf
    assert aggregate(troubled, "final_loss", "mean").estimate[1] == np.inf
    assert aggregate(troubled, name, "mean", diverged_score=0).estimate[1] == pytest.approx(
        survivors.sum() / 8
    )
    np.testing.assert_array_equal(performance_profile(troubled, name, [0]).estimate[:, 0], [1, 7 / 8, np.nan])
    assert probability_of_improvement(troubled, name, "gamma", 0.1).estimate.isnull().values.tolist() == [
        0,
        1,
    ]

    curve = aggregate(troubled, "mean_return", "mean").estimate
    assert np.isfinite(curve.sel(step=5000)).all()
    np.testing.assert_array_equal(curve.sel(step=6000)[1:], [-np.inf, np.nan])


def test_figures_show_the_estimates_and_what_is_missing(troubled):
    name = "final_mean_return"
    _, middle, mean = aggregate_figure(troubled, name).axes
    np.testing.assert_allclose(
        middle.collections[0].get_offsets()[:2, 0], aggregate(troubled, name).estimate[:2]
    )
    assert [text.get_text() for text in mean.texts] == ["diverged", "no result"]
    (axes,) = improvement_figure(TASKS, "return", "agent", "y", over="env").axes
    assert axes.collections[0].get_offsets()[0, 0] == pytest.approx(0.5075)
    (axes,) = profile_figure(TASKS, "return", thresholds=[0.5, 1, 2], over="env").axes
    np.testing.assert_allclose(axes.lines[0].get_ydata(), [0.6, 0.3, 0.125])


def test_bad_input_is_explained():
    with pytest.raises(InputError, match="did you mean 'median'"):
        aggregate(TASKS, "return", "medain")
    with pytest.raises(InputError, match="'task' is not a dimension"):
        aggregate(TASKS, "return", over="task")
    with pytest.raises(InputError, match="baseline"):
        probability_of_improvement(TASKS, "return", "agent", "z")
