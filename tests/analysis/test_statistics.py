import numpy as np
import scipy.stats
import xarray

from dd_rl.analysis import mean_interval, windowed


def test_intervals_are_over_seeds_and_cover_the_truth():
    random = np.random.default_rng(0)
    # A run's points share its offset, so an interval over points would be far too narrow.
    values = random.normal(size=(4000, 15, 1)) + 0.1 * random.normal(size=(4000, 15, 5))
    interval = mean_interval(xarray.DataArray(values, dims=("trial", "seed", "step")))
    assert 0.94 < ((interval.low < 0) & (interval.high > 0)).mean() < 0.96
    expected = scipy.stats.ttest_1samp(values[0, :, 0], 0).confidence_interval()
    np.testing.assert_allclose([interval.low[0, 0], interval.high[0, 0]], expected)


def test_a_mean_stops_where_the_first_seed_ends():
    values = xarray.DataArray([[1, 2, 3], [3, 4, np.nan]], dims=("seed", "step"))
    np.testing.assert_array_equal(mean_interval(values)["mean"], [2, 3, np.nan])


def test_windows_average_what_was_measured():
    series = xarray.DataArray([1, 3, np.nan, 5, np.nan, np.nan, 8], coords={"episode": np.arange(1, 8)})
    result = windowed(series, 2)
    np.testing.assert_array_equal(result, [2, 5, np.nan, 8])
    np.testing.assert_array_equal(result.episode, [1.5, 3.5, 5.5, 7])
