import numpy as np
import pytest
import scipy.stats

from dd_rl import InputError
from dd_rl.analysis import capacity_curves, capacity_heat_map, interpolation_threshold
from dd_rl.analysis.dataset.axes import size_axes
from tests.analysis.synthetic import stop, sweep_results


@pytest.fixture
def fixed_data():
    """The data are fitted from halfway through training, wherever there are no fewer parameters."""

    def residual(results, noise):
        return np.exp(0.1 * noise) * (
            1 - 0.999 * (results.parameters >= results.transitions) * (results.step > 10_000)
        )

    axes = {"hidden": ["16", "1", "2", "4", "8"], "transitions": [10, 50, 100, 1000]}
    return sweep_results(axes, budget="updates", series=["test_error"], fit_error=residual).sel(agent="a2c")


def thresholds(axes):
    return [line.get_xdata()[0] for line in axes.lines if line.get_label() == "threshold"]


def test_the_threshold_is_the_least_capacity_or_the_most_data_that_is_fitted(fixed_data):
    assert size_axes(fixed_data) == ["hidden", "transitions"]
    assert interpolation_threshold(fixed_data, "hidden").fillna("").values.tolist() == ["", "4", "8", ""]
    assert interpolation_threshold(fixed_data, "transitions").values.tolist() == [100, 10, 10, 50, 100]
    assert interpolation_threshold(fixed_data, "hidden", tolerance=1e-6).isnull().all()


def test_curves_show_interquartile_means_in_order_of_size_and_mark_the_threshold(fixed_data):
    error, _ = capacity_curves(fixed_data).axes
    expected = scipy.stats.trim_mean(fixed_data.final_test_error.values[[1, 2, 3, 4, 0], 0], 0.25, -1)
    np.testing.assert_allclose(error.lines[0].get_xydata().T, [np.log10([20, 40, 80, 160, 320]), expected])
    np.testing.assert_allclose(thresholds(error), np.log10([80, 160]))
    error, _ = capacity_curves(fixed_data.sel(hidden="4"), "transitions").axes
    np.testing.assert_allclose(thresholds(error), np.log10([50]))


def test_an_unfinished_sweep_is_shown_where_all_its_runs_have_been(fixed_data):
    runs = fixed_data.sel(hidden="4")
    stop(runs, 7000, diverged=False, transitions=50, seed=1)
    stop(runs, 2000, diverged=True, transitions=10, seed=[0, 1, 2])
    figure = capacity_curves(runs)
    expected = scipy.stats.trim_mean(runs.test_error.sel(step=7000).values[1:], 0.25, -1)
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), [np.nan, *expected])
    caption = figure.get_supxlabel().replace("\n", " ")
    assert "as of update 7,000" in caption
    assert "Diverged: 3 of 32 runs" in caption


def test_the_heat_map_has_size_across_and_time_upwards_with_the_threshold_at_each_time(fixed_data):
    runs = fixed_data.sel(transitions=50)
    axes, _ = capacity_heat_map(runs).axes
    expected = scipy.stats.trim_mean(runs.test_error.values[[1, 2, 3, 4, 0]], 0.25, 1).T
    np.testing.assert_allclose(axes.collections[0].get_array(), expected)
    np.testing.assert_allclose(axes.lines[0].get_xdata(), [np.nan] * 10 + [np.log10(80)] * 10)
    assert axes.get_ylabel() == "Update"
    with pytest.raises(InputError, match="name one with along="):
        capacity_heat_map(runs.sel(hidden="4"))
