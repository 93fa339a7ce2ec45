import numpy as np
import pytest
import scipy.stats
import xarray

from dd_rl.analysis import association, association_figure
from tests.analysis.synthetic import stop, sweep_results


def test_correlations_equal_scipys_and_tell_cells_from_seeds():
    results = sweep_results({"gamma": [0.1, 0.5, 0.9]}, seeds=30, series=["sharpness"])
    # Both rise with the setting, but within a cell one falls as the other rises.
    results["entropy"] = 10 * results.gamma - results.sharpness + 0.3 * results.loss
    results["sharpness"] = results.sharpness + 10 * results.gamma
    x, y = (results[name][..., -2:].mean("step").values.reshape(3, 30) for name in ("sharpness", "entropy"))
    found = association(results, "sharpness", "entropy")
    within = np.mean([scipy.stats.spearmanr(*pair).statistic for pair in zip(x, y, strict=True)])
    np.testing.assert_allclose(
        found.estimate, [scipy.stats.spearmanr(x.ravel(), y.ravel()).statistic, within]
    )
    assert found.low.sel(scope="pooled") > 0 > found.high.sel(scope="within")

    (axes,) = association_figure(results, "sharpness", "entropy").axes
    np.testing.assert_allclose(axes.lines[2].get_xydata().T, [x[2], y[2]])
    assert f"within −{-within:.2f}" in axes.get_title()


def test_runs_without_a_result_are_counted_and_churn_counts_at_its_longest_lag():
    results = sweep_results({}, seeds=12, lags={"greedy_churn": [1, 20]})
    results["final_loss"] = results.final_loss.round(1)  # ties
    stop(results, 5000, diverged=True, seed=0)
    stop(results, 5000, diverged=False, seed=1)
    found = association(results, "final_greedy_churn", "final_loss")
    assert (found.runs, found.diverged, found.unfinished) == (10, 1, 1)
    expected = scipy.stats.spearmanr(results.final_greedy_churn[0, 2:, 1], results.final_loss[0, 2:])
    assert found.estimate.values == pytest.approx(expected.statistic)
    assert association(results.isel(seed=slice(5)), "loss", "entropy").low.isnull().all()


def test_the_interval_allows_for_a_seeds_runs_being_alike():
    random, runs = (
        np.random.default_rng(0),
        sweep_results({"gamma": range(6)}, seeds=20)[["finished", "diverged"]],
    )
    covered = 0
    for _ in range(100):
        x, y = random.normal(size=(2, 1, 1, 20)) + 0.1 * random.normal(size=(2, 1, 6, 20))
        pair = {name: xarray.Variable(runs.finished.dims, each) for name, each in (("x", x), ("y", y))}
        found = association(runs.assign(pair), "x", "y", resamples=100)
        covered += (found.low.values < 0) & (found.high.values > 0)
    assert (covered >= 88).all()  # resampling runs instead would count each seed six times
