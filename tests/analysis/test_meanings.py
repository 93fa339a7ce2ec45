"""Analysis follows what is declared of a variable, and not its name."""

import subprocess
import sys

import numpy as np
import pytest
import xarray

import dd_rl
from dd_rl import InputError, Metric, analysis
from dd_rl.analysis.dataset.meanings import metric_of
from dd_rl.analysis.figures.gallery import usual_kinds
from dd_rl.analysis.report.verdicts import groups
from dd_rl.analysis.stats.table import summary_table
from dd_rl.planning.plan import Plan
from dd_rl.probes.declarations import built_in_metrics
from tests.analysis.synthetic import stop, sweep_results
from tests.helpers import ROOT

RELEASED = ROOT / "tests/store/released"
WIDTHS = ["1", "2", "4", "8", "16", "32", "64"]
COST = Metric("Cost", units="J", scale="log", better="lower", headline=True, summary=True)


def declared(results, **metrics):
    for name, metric in metrics.items():
        for form in (name, f"final_{name}"):
            results[form].attrs = metric.attributes(form)
    return results


def along_width(**metrics):
    curve = xarray.DataArray([4, 2, 1, 30, 3, 1, 0.5], dims="hidden")
    made = dict.fromkeys(metrics, lambda results, noise: curve * np.exp(0.05 * noise))
    return declared(sweep_results({"hidden": WIDTHS}, steps=3, **made), **metrics)


def test_a_declaration_holds_everywhere_even_against_the_name():
    results = along_width(my_return=COST)
    verdict = next(groups(results)).verdicts[0][1]
    assert (verdict.variable, verdict.shape, verdict.log) == ("final_my_return", "double descent", True)
    assert "my return" in summary_table(results).numbers
    for figure in (analysis.curves(results, "my_return"), analysis.capacity_curves(results)):
        assert figure.axes[0].get_yscale() == "log"
        assert figure.axes[0].get_ylabel().startswith("Cost (J)")
    for draw in (analysis.aggregate_figure, analysis.profile_figure):
        assert draw(results, "my_return", resamples=10).axes[0].get_xscale() == "log"
    assert analysis.capacity_heat_map(results).axes[-1].get_yscale() == "log"
    chances = analysis.probability_of_improvement(results, "final_my_return", "hidden", "8", resamples=10)
    assert (chances.estimate == 1).all()
    stop(results, 1000, diverged=True, hidden="1", seed=0)
    assert analysis.aggregate(results, "final_my_return", "mean", resamples=10).estimate[0, 0] == np.inf


@pytest.mark.parametrize("name", ["error", "my_loss", "test_error", "fit_error", "sharpness"])
def test_nothing_is_guessed_of_a_stored_variable(name):
    results = along_width(**{name: Metric()})
    with pytest.raises(InputError, match="say whether more"):
        analysis.double_descent(results, f"final_{name}", "hidden")
    assert not analysis.double_descent(results, f"final_{name}", "hidden", higher_is_better=False).log
    assert next(groups(results)).title.startswith("Return")
    (kind,) = (each for each in usual_kinds(results) if each.needs and name in each.needs)
    assert (kind.name, kind.draw(results).axes[0].get_ylabel()) == (name, name)


def test_variables_are_drawn_where_they_ask_to_be():
    results = sweep_results({}, steps=3, series=["a", "b", "c"], lags={"d": [1, 2]})
    first, second = Metric("First", figure="mine", order=1), Metric(figure="mine", compared_with=["c"])
    results = declared(results, a=second, b=first, c=Metric(figure="probes"), d=Metric(figure="probes"))
    kinds = {kind.name: kind for kind in usual_kinds(results)}
    assert [each.get_ylabel() for each in kinds["mine"].draw(results).axes] == ["First", "a"]
    assert [kinds[name].needs for name in ("probes", "churn", "c_association")] == [["c"], ["d"], ["a"]]


def test_what_is_computed_from_a_variable_does_not_inherit_its_direction():
    results = along_width(cost=COST)
    results["saving"] = (-results.final_cost).assign_attrs(results.final_cost.attrs)
    with pytest.raises(InputError, match="say whether more saving"):
        analysis.double_descent(results, "saving", "hidden")


@pytest.mark.parametrize("name", ["fixed_data", "interventions", "lake", "tabular"])
def test_old_stores_have_our_meanings_which_survive_export_and_loss_of_attributes(name, tmp_path):
    results = dd_rl.load(RELEASED / name).isel(seed=[0])
    analysis.export(results, tmp_path / "out.nc")
    assert results.entropy.attrs["units"] == results.final_entropy.attrs["units"] == "nats"
    series = [each for each in results if "step" in results[each].dims]
    with xarray.open_dataset(tmp_path / "out.nc") as exported:
        for version in (results, exported, results.drop_attrs()):
            for each in series:
                assert metric_of(version, each) == built_in_metrics()[each]
                assert metric_of(version, f"final_{each}") == built_in_metrics()[each]


def test_our_meanings_need_no_jax():
    script = f"import sys, dd_rl; dd_rl.load({str(RELEASED / 'lake')!r}); assert 'jax' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def sweep_with(declaration, *others):
    class Mine(dd_rl.Probe):
        metrics = declaration

        def measure(self, run):
            return {"cost": 1.0, "my_error": 2.0}

    return dd_rl.Sweep(
        env=dd_rl.MaximizationBias(), agent=dd_rl.QLearning(), episodes=2, seeds=1, probes=[Mine(), *others]
    )


def test_declarations_are_stored_and_may_change_between_runs(tmp_path):
    first = dd_rl.run(sweep_with({}), tmp_path, progress=False)
    assert metric_of(first, "cost") == Metric("cost")
    assert metric_of(first, "episode_left").title == "Share of episodes that go left"
    for declaration in ({"cost": COST}, lambda self: {"cost": COST}):
        again = dd_rl.run(sweep_with(declaration), tmp_path, progress=False)
        assert metric_of(again, "final_cost") == COST
        assert metric_of(again, "my_error") == Metric("my_error")
        assert again.run_seconds == first.run_seconds


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"cost": {"better": "lower"}}, "should map the names"),
        ([COST], "should map the names"),
        ({"loss": COST}, "measures itself"),
        ({"cost": Metric(figure="training")}, "name another"),
        ({"effective_rank": COST}, "another scale or direction"),
    ],
)
def test_a_bad_declaration_is_refused_before_training(declaration, message):
    with pytest.raises(InputError, match=message):
        Plan.of(sweep_with(declaration, dd_rl.Rank()))


@pytest.mark.parametrize(
    ("given", "message"),
    [({"better": "less"}, "Metric.better: should be 'higher' or 'lower'"), ({"headline": True}, "direction")],
)
def test_a_bad_metric_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        Metric(**given)
