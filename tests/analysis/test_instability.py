from pathlib import Path

import numpy as np
import pandas
import pytest
import xarray

from dd_rl import InputError
from dd_rl.analysis import capacity_curves, capacity_heat_map, double_descent
from dd_rl.analysis.report.verdicts import groups
from tests.analysis.synthetic import stop, sweep_results

WIDTHS = ["1", "2", "4", "8", "16", "32", "64"]
HELD_OUT = [4, 2, 1, 30, 3, 1, 0.5]
FALLING, PEAKING = [9, 5, 2, 1, 0.5, 0.2, 0.1], [9, 2, 1, 5, 0.5, 0.2, 0.1]


def noisy(values):
    return lambda results, noise: values * np.exp(0.05 * noise)


def along_width(agent="dqn", budget="updates", test_error=HELD_OUT, **curves):
    curves = {"test_error": test_error, **curves}
    made = {name: noisy(xarray.DataArray(curve, dims="hidden")) for name, curve in curves.items()}
    return sweep_results({"agent": [agent], "hidden": WIDTHS}, seeds=10, steps=2, budget=budget, **made)


def verdict_on(results, **options):
    return double_descent(results, "final_test_error", "hidden", **options)


def test_a_peak_in_the_training_error_too_is_instability_even_below_that_of_the_smallest_network():
    verdict = verdict_on(along_width(fit_error=PEAKING))
    (peak,) = verdict.peaks
    assert (verdict.shape, verdict.detected, verdict.unstable) == ("instability", False, True)
    assert (peak.place, peak.fit.variable) == ("8", "final_fit_error")
    assert peak.fit.height.low < 5 < peak.fit.height.high
    assert str(verdict).startswith("Instability, not double descent.")


@pytest.mark.parametrize(
    "fit_error",
    [FALLING, FALLING[::-1], [1] * 7, [9, 1, 0, 0, 0, 0, 0], [9, 1, 1e-8, 1e-6, 1e-8, 1e-8, 1e-8]],
    ids=["falls, as with capacity", "rises, as with data", "flat", "zero", "wobbles once fitted"],
)
def test_an_interpolation_peak_is_still_double_descent(fit_error):
    # Most states of the training levels are not in a fixed data set, so `train_error` peaks all the same.
    verdict = verdict_on(along_width(fit_error=fit_error, train_error=HELD_OUT))
    assert (verdict.shape, verdict.unstable) == ("double descent", False)
    assert "No peak was found there in the training error (the residual on the data set)." in str(verdict)


def test_dqns_thousandfold_peak_is_instability_and_goes_at_a_tenth_of_the_rate():
    """Measured: DQN after 10,000 updates on the bootstrapped data of experiments/path_1_fixed.toml."""
    table = pandas.read_csv(Path(__file__).with_name("bootstrapped_errors.csv"))
    results = table.set_index(["learning_rate", "hidden", "seed"]).to_xarray()
    fast, slow = (verdict_on(results.sel(learning_rate=rate)) for rate in (3e-3, 3e-4))
    assert (fast.shape, fast.peaks[0].place, slow.peaks) == ("instability", 12, ())


def test_each_peak_is_judged_alone():
    held_out, fit = [8, 2, 6, 1, 4, 0.5, 0.4], [9, 5, 2, 1, 3, 0.2, 0.1]
    verdict = verdict_on(along_width(test_error=held_out, fit_error=fit))
    assert (verdict.shape, [peak.unstable for peak in verdict.peaks]) == ("double descent", [False, True])


def test_a_peak_made_of_diverged_runs_is_instability():
    results = along_width(test_error=FALLING, fit_error=FALLING)
    stop(results, 1000, diverged=True, hidden="8")
    assert verdict_on(results).shape == "instability"


@pytest.mark.parametrize(
    ("agent", "curves", "training", "shape"),
    [
        ("dqn", {"loss": PEAKING, "train_error": FALLING}, "loss", "instability"),
        ("dqn", {"loss": FALLING, "train_error": PEAKING}, "loss", "double descent"),
        ("a2c", {"loss": PEAKING, "train_error": FALLING}, "train_error", "double descent"),
        ("a2c", {"train_critic_error": FALLING, "train_error": PEAKING}, "train_error", "instability"),
    ],
)
def test_online_it_goes_by_a_value_agents_loss_or_else_the_training_levels(agent, curves, training, shape):
    results = along_width(agent, "steps", **curves)
    for verdict in (verdict_on(results), next(groups(results)).verdicts[0][1]):
        assert (verdict.peaks[0].fit.variable.removeprefix("final_"), verdict.shape) == (training, shape)


def test_the_report_and_the_figure_judge_a_critic_by_its_own_policys_value():
    results = along_width("a2c", "steps", test_critic_error=HELD_OUT, train_critic_error=PEAKING)
    results = xarray.concat([results, along_width("dqn", "steps")], "agent")
    ((_, verdict),) = next(each for each in groups(results) if "critic" in each.title.lower()).verdicts
    assert (verdict.peaks[0].fit.variable, verdict.shape) == ("final_train_critic_error", "instability")
    _, critic = capacity_curves(results).axes
    assert [line.get_linestyle() for line in critic.lines] == ["-", "--", "None"]


def test_without_a_training_error_nothing_is_said_of_it_and_one_can_be_named():
    results = along_width("a2c", "steps", loss=PEAKING, residual=PEAKING, signed=[-1] * 7)
    assert verdict_on(results).detected
    assert "training error" not in str(verdict_on(results))
    assert verdict_on(results, training_error="final_residual").unstable
    with pytest.raises(InputError, match="did you mean 'final_residual'"):
        verdict_on(results, training_error="final_residul")
    with pytest.raises(InputError, match="below zero"):
        verdict_on(results, training_error="final_signed")


def test_along_time_the_loss_is_taken_over_the_same_windows_despite_a_warm_up():
    def curve(values):
        shape = np.interp(np.arange(60), [0, 20, 40, 59], values)
        return noisy(xarray.DataArray(shape, dims="step"))

    held_out = curve([4, 1, 3, 1])
    for loss, shape in (([4, 1, 3, 1], "instability"), ([4, 3, 2, 1], "double descent")):
        results = sweep_results({"agent": ["dqn"]}, steps=60, test_error=held_out, loss=curve(loss))
        results["loss"] = results.loss.where(results.step > 25_000)
        assert double_descent(results, "test_error", "step", points=15).shape == shape


def test_the_report_and_the_figures_say_which_curves_are_unstable():
    curves = {
        "test_error": noisy(xarray.DataArray(HELD_OUT[::-1], dims="hidden")),
        "fit_error": noisy(xarray.DataArray([FALLING[::-1], PEAKING[::-1]], dims=("damped", "hidden"))),
    }
    axes = {"damped": [True, False], "hidden": WIDTHS[::-1]}
    results = sweep_results(axes, steps=2, budget="updates", **curves)
    assert next(groups(results)).tally == (
        "Double descent in 1 of 2 curves. Instability, not double descent, in 1 of 2 curves."
    )

    def marks(axes):
        return [line for line in axes.lines if line.get_label() == "instability"]

    figure = capacity_curves(results)
    (mark,), (_, unstable, *_) = marks(figure.axes[0]), figure.axes[0].lines
    np.testing.assert_allclose(mark.get_xydata(), unstable.get_xydata()[[3]])
    assert mark.get_color() == unstable.get_color()
    heat_map = capacity_heat_map(results)
    assert [len(marks(each)) for each in heat_map.axes[:2]] == [0, 1]
    assert all("instability" in each.get_supxlabel() for each in (figure, heat_map))
    assert "instability" not in capacity_curves(results.isel(damped=[0])).get_supxlabel()
