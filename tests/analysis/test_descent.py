import itertools

import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import calibration as simulation
from dd_rl import InputError
from dd_rl.analysis import double_descent, interpolation_threshold
from dd_rl.analysis.stats import shapes
from dd_rl.analysis.stats.comparisons import Comparisons
from experiments import lstd_control
from tests.analysis.synthetic import stop, sweep_results

WIDTHS = ["1", "2", "4", "8", "16", "32", "64"]


def along_width(curve, seeds=12, name="test_error", spread=0.05):
    """Listed widest first, since the order has to come from the parameters."""
    values = xarray.DataArray(curve, {"hidden": WIDTHS})
    make = {name: lambda results, noise: values.sel(hidden=results.hidden) * np.exp(spread * noise)}
    return sweep_results({"hidden": WIDTHS[::-1]}, seeds=seeds, steps=2, **make)


def verdict_on(curve, **options):
    return double_descent(along_width(curve, **options), "final_test_error", "hidden")


@pytest.mark.parametrize(
    ("curve", "kind"),
    [
        ("flat", "normal"),
        ("monotone", "heavy-tailed"),
        ("U-shaped", "skewed"),
        ("U with a plateau", "heavy-tailed"),
    ],
)
def test_it_holds_its_level(curve, kind):
    double, peak = simulation.claims(simulation.WITHOUT_A_PEAK[curve], kind, sets=1000, seeds=8)
    assert double <= peak <= 0.05


def test_it_finds_a_peak_of_two_standard_deviations_with_15_seeds():
    double, _ = simulation.claims(simulation.with_a_peak(2), "normal", sets=100, seeds=15)
    assert double > 0.9


def test_p_values_equal_a_plain_enumeration_of_sign_flips():
    curves = np.random.default_rng(1).standard_t(2, size=(4, 7)) + np.array([[0], [1], [3], [0]])

    def t(differences):
        limit = 2 * np.median(np.abs(differences))
        clipped = differences.clip(-limit, limit)
        return abs(clipped.mean()) / clipped.std()

    pairs = list(itertools.combinations(range(4), 2))
    flips = itertools.product([1, -1], repeat=7)
    largest = np.array([max(t(signs * (curves[j] - curves[i])) for i, j in pairs) for signs in flips])
    comparisons = Comparisons(curves, 0.95)
    for i, j in pairs:
        expected = np.mean(largest >= t(curves[j] - curves[i]) - 1e-12)
        assert comparisons.p_value(abs(comparisons.rises[i, j])) == expected
        assert (abs(comparisons.rises[i, j]) > comparisons.critical) == (expected <= 0.05)


@pytest.mark.parametrize(
    ("curve", "shape", "peaks"),
    [
        ([4, 2, 1, 30, 3, 1, 0.5], "double descent", ["8"]),
        ([1, 2, 9, 30, 3, 2, 1.5], "peak without a first descent", ["8"]),
        ([8, 2, 6, 1, 4, 0.5, 2], "multiple descent", ["4", "16"]),
        ([8, 4, 2, 1, 2, 4, 8], "U-shaped", []),
        ([8, 4, 2, 1, 1, 1, 1], "descent", []),
        ([1, 1, 1, 1, 1, 1, 1], "no change found", []),
    ],
)
def test_it_names_the_shape(curve, shape, peaks):
    verdict = verdict_on(curve)
    assert (verdict.shape, [peak.place for peak in verdict.peaks]) == (shape, peaks)
    assert verdict.detected == (verdict.p_value <= 0.05) == shape.endswith("e descent")
    assert bool(peaks) == (verdict.peak_p_value <= 0.05) == (verdict.peak_bound is None)


def test_it_gives_the_peaks_place_and_height_with_intervals():
    verdict = verdict_on([4, 1, 30, 30, 30, 1, 0.5], seeds=30)
    (peak,) = verdict.peaks
    assert peak.place_interval == ("4", "16")
    for change, truth in zip(verdict.changes, (4, 30, 60), strict=True):
        assert 0.9 * truth < change.size.low < truth < change.size.high < 1.1 * truth
    assert peak.height == verdict.changes[1].size
    assert str(verdict).startswith(
        "Double descent. As the network grows, the held-out error falls by a factor of"
    )


def test_a_missed_peak_is_within_the_bound():
    verdict = verdict_on([8, 2, 1, 1.1, 1, 0.5, 0.2], spread=0.3)
    assert not verdict.peaks
    assert 1.1 < verdict.peak_bound < 2


def test_for_returns_a_descent_is_a_rise():
    results = along_width([1, 3, 5, 2, 5, 6, 7], name="test_return")
    verdict = double_descent(results, "final_test_return", "hidden")
    assert (verdict.shape, verdict.peaks[0].place, verdict.log) == ("double descent", "8", False)
    assert verdict.peaks[0].height.low < 3 < verdict.peaks[0].height.high
    assert "There is a dip at 8" in str(verdict)


def test_it_says_when_seeds_are_too_few():
    curve = [4, 2, 1, 30, 3, 1, 0.5]
    assert verdict_on(curve, seeds=5).shape == verdict_on(curve, seeds=1).shape == "too few seeds"
    assert "needs 6 seeds" in str(verdict_on(curve, seeds=5))
    assert verdict_on(curve, seeds=6).detected


def test_rounding_is_no_change():
    assert verdict_on([4, 1, 1 + 1e-6, 1, 1, 1, 1], spread=0).shape == "descent"


def test_diverged_runs_count_as_the_worst_and_unfinished_ones_are_left_out_aloud():
    results = along_width([8, 4, 2, 1, 0.5, 0.3, 0.2])
    stop(results, 1000, diverged=True, hidden="8")
    stop(results, 1000, diverged=False, hidden="64", seed=0)
    verdict = double_descent(results, "final_test_error", "hidden")
    assert (verdict.peaks[0].place, verdict.peaks[0].height.estimate) == ("8", np.inf)
    assert (verdict.runs, verdict.points, verdict.left_out) == ((84, 12, 1), 6, 1)
    assert "Diverged: 12 of 84 runs" in str(verdict)


def test_places_with_different_seeds_are_compared_on_those_that_all_have():
    results = along_width([4, 2, 1, 30, 3, 1, 0.5])
    parts = results.isel(hidden=[0]), results.isel(hidden=slice(1, None), seed=slice(8))
    verdict = double_descent(xarray.concat(parts, "hidden", join="outer"), "final_test_error", "hidden")
    assert (verdict.shape, verdict.seeds, verdict.points) == ("double descent", 8, 7)
    assert "Left out: 4 seeds" in str(verdict)


def test_steps_at_which_a_seed_ended_no_episode_are_kept():
    def curve(results, noise):
        return np.interp(results.step, [1e3, 10e3, 20e3, 30e3], [0, 9, 3, 12]) + 0.1 * noise

    results = sweep_results({}, steps=30, seeds=12, mean_return=curve)
    results["mean_return"] = results.mean_return.where((results.step // 1000 + results.seed) % 3 > 0)
    verdict = double_descent(results, "mean_return", "step")
    assert (verdict.shape, verdict.points, verdict.left_out) == ("double descent", 30, 0)


@pytest.mark.parametrize("labels", [["小", "中", "大"], [False, True, "half"]])
def test_any_kind_of_label_can_be_a_place(labels):
    def curve(results, noise):
        return xarray.DataArray([1, 9, 1], dims="kind") * np.exp(0.05 * noise)

    axes = {"kind": np.array(labels, object)}
    results = sweep_results(axes, steps=2, test_error=curve, fit_error=curve)
    assert f"There is a peak at {labels[1]}." in str(double_descent(results, "final_test_error", "kind"))


def test_along_time_it_uses_windows_and_stops_where_the_first_seed_ends():
    def curve(results, noise):
        values = np.interp(results.step, [0, 50e3, 100e3, 150e3], [3, 1, 2, 0]) + 0.3 * noise
        return values.where(results.step % 2000 == 0)

    results = sweep_results({}, steps=300, seeds=20, loss=curve)
    stop(results, 200_000, diverged=False, seed=0)
    stop(results, 20_000, diverged=True, seed=1)
    verdict = double_descent(results, "loss", "step", points=20)
    assert (verdict.shape, verdict.points, verdict.left_out) == ("double descent", 20, 50)
    assert verdict.peaks[0].place_interval[0] <= 100_000 <= verdict.peaks[0].place_interval[1] + 10_000


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_any_curves_give_a_consistent_verdict(seed):
    random = np.random.default_rng(seed)
    values = random.choice([0, 1, 5], 9) + random.choice([0.1, 3], 9) * random.normal(size=(10, 9)).round()
    values[random.random(values.shape) < random.choice([0, 0.1, 0.9], 9)] = np.inf
    verdict = double_descent(xarray.Dataset({"loss": (("seed", "size"), values)}), "loss", "size")
    kinds = [change.kind for change in verdict.changes]
    assert all(first != second for first, second in itertools.pairwise(kinds))
    assert all(change.start < change.end for change in verdict.changes)
    assert verdict.detected == (verdict.p_value <= 0.05)
    assert all(peak.place_interval[0] <= peak.place <= peak.place_interval[1] for peak in verdict.peaks)
    assert "nan" not in str(verdict)
    rises = Comparisons(values.T, 0.95).rises
    assert shapes.strength(rises, [shapes.UP]) == rises.max()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("final_test_eror", "hidden"), {"higher_is_better": False}, "did you mean 'final_test_error'"),
        (("final_test_error", "hiden"), {}, "did you mean 'hidden'"),
        (("test_error", "hidden"), {}, "select one value of step"),
        (("final_mean_value", "hidden"), {}, "higher_is_better"),
        (("final_test_error", "hidden"), {"level": 95}, "between 0 and 1"),
        (("final_test_error", "seed"), {}, "other than 'seed'"),
    ],
)
def test_bad_input_is_explained(arguments, options, message):
    with pytest.raises(InputError, match=message):
        double_descent(along_width([1] * 7), *arguments, **options)


def test_the_lstd_control_peaks_where_features_equal_visited_states_unless_it_has_a_ridge():
    results = lstd_control.control(range(10))
    plain, ridge, _ = (results.sel(variant=each) for each in lstd_control.SETTINGS)
    (peak,) = double_descent(plain, "final_test_error", "hidden").peaks
    assert (peak.place, peak.fit, peak.unstable) == ("87", ("final_fit_error", None), False)
    assert peak.height.estimate > 10
    assert interpolation_threshold(plain, "hidden", tolerance=1e-3).item() == "87"
    assert double_descent(ridge, "final_test_error", "hidden").shape == "descent"
