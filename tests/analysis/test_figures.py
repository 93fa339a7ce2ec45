import warnings

import numpy as np
import pytest

from dd_rl import InputError
from dd_rl.analysis import capacity_curves, churn_curves, curves, learning_curves, probe_curves, save_figures
from dd_rl.analysis.dataset.variables import measured
from dd_rl.analysis.figures.gallery import usual_kinds
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.report.sections import sections
from dd_rl.analysis.stats.table import summary_table
from tests.analysis.synthetic import stop, sweep_results

NETWORKS = ["64", "64x64", "128x128", "64x64x64", "128x128x128"]


def test_curves_show_the_seed_means_and_further_axes_get_their_own_figures(tmp_path):
    results = sweep_results({"agent": ["a2c", "dqn"], "hidden": ["6", "2"], "gamma": [0.9, 0.99]}, seeds=3)
    part = results.sel(gamma=0.9)
    figure = learning_curves(part)
    assert [text.get_text() for text in figure.legends[0].texts] == ["2", "6"]
    expected = [part.entropy[0], part.softmax_entropy[1], *part.mean_return]
    for axes, series in zip(figure.axes, expected, strict=True):
        np.testing.assert_allclose(axes.lines[0].get_ydata(), series.sel(hidden="2").mean("seed"))

    written, left_out = save_figures(results, tmp_path / "figures")
    assert [path.name for path in written] == ["learning_curves-1-0.9.png", "learning_curves-2-0.99.png"]
    assert left_out == 0
    assert learning_curves(part.sel(agent="dqn")).get_suptitle() == "DQN, gamma = 0.9"
    with pytest.raises(InputError, match="select one value of gamma"):
        learning_curves(results)
    with pytest.raises(InputError, match="did you mean 'loss'"):
        curves(part, "los")


def test_interventions_get_the_colour_unless_another_axis_is_too_long_for_columns():
    axes = {"agent": ["a2c", "dqn"], "hidden": NETWORKS, "interventions": ["none", "reset"]}
    assert Layout.of(sweep_results(axes), by_capacity=True) == ("interventions", "hidden", ["agent"])
    axes = {"hidden": [str(each) for each in range(1, 25)], "interventions": ["none", "reset"]}
    assert Layout.of(sweep_results(axes)) == ("hidden", "interventions", [])


def test_churn_is_each_runs_mean_over_its_measurements_in_columns_of_rising_capacity():
    axes = {"hidden": ["8", "2"], "interventions": ["none", "chain"]}
    results = sweep_results(axes, lags={"value_churn": [1, 5, 20], "policy_churn": [1, 5, 20]})
    results["value_churn"] = results.value_churn.where(results.step % 4000 == 0)
    results["policy_churn"] = results["final_policy_churn"] = np.nan * results.policy_churn
    small, _ = churn_curves(results).axes
    assert (small.get_title(), small.get_yscale()) == ("hidden = 2", "log")
    expected = results.value_churn.sel(agent="a2c", hidden="2", interventions="chain").values[:, 3::4]
    np.testing.assert_allclose(small.lines[1].get_xydata().T, [[1, 5, 20], expected.mean((0, 1))])


def test_a_sparse_probe_is_joined_up_until_its_first_seed_diverges():
    results = sweep_results({}, series=["sharpness"])
    results["sharpness"] = results.sharpness.where(results.step % 5000 == 0)
    stop(results, 16_000, diverged=True, seed=2)
    figure = probe_curves(results)
    geometric = np.exp(np.log(results.sharpness.values[0, :, 4:15:5]).mean(0))
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata().T, [[5000, 10_000, 15_000], geometric])
    assert "Diverged: 1 of 8 runs" in figure.get_supxlabel().replace("\n", " ")


def test_built_in_probes_share_figures_and_a_users_probe_has_its_own():
    results = sweep_results({}, series=["sharpness", "weight_norm", "mine"], lags={"greedy_churn": [1, 2]})
    kinds = usual_kinds(results)
    drawn = [kind.name for kind in kinds if kind.needs is None or measured(results, kind.needs)]
    assert drawn == ["learning_curves", "mine", "probes", "churn", "entropy_association"]


def test_long_labels_stay_inside_the_figure_and_apart():
    long = [f"reset(every={each}, layers=2, keep_optimizer=true)+chain $x_$" for each in range(5)]
    with warnings.catch_warnings(action="error"):
        figure = curves(sweep_results({"variant": long, "interventions": long[:4]}, seeds=1), "loss")
        boxes = [each.get_window_extent() for each in (figure.legends[0], *(a.title for a in figure.axes))]
    for index, box in enumerate(boxes):
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert not any(box.overlaps(other) for other in boxes[:index])


def test_each_agent_has_its_own_entropy_whatever_the_layout():
    results = sweep_results({"agent": ["ppo", "dqn"], "hidden": ["2", "4", "8"]}, seeds=2, steps=3)
    own = [results.entropy[0], results.softmax_entropy[1]]
    by_colour = learning_curves(results.isel(hidden=0)).axes[0].lines
    by_capacity = capacity_curves(results).axes[1].lines
    for curve, ends, series in zip(by_colour, by_capacity, own, strict=True):
        np.testing.assert_allclose(curve.get_ydata(), series[0].mean("seed"))
        np.testing.assert_allclose(ends.get_ydata(), series[..., -1].mean("seed"))
    table = summary_table(results.isel(hidden=0))
    assert table.numbers[3:5] == ["entropy", "softmax entropy"]
    assert [[cell == "-" for cell in row[4:6]] for row in table.rows] == [[False, True], [True, False]]


def test_mean_reward_is_shown_only_where_episodes_never_end():
    results = sweep_results({"env": ["episodic", "continuing"]}, seeds=2, steps=3, series=["mean_reward"])
    for name in ("mean_return", "final_mean_return"):
        results[name] = results[name].where(results.env == "episodic")
    assert "mean_reward" not in [kind.name for kind in usual_kinds(results)]
    assert summary_table(results).numbers[2:4] == ["return", "mean reward"]
    aggregates, _ = sections(results)["Aggregates"]
    for env, column, label in (
        ("episodic", "return", "Return"),
        ("continuing", "mean reward", "Mean reward"),
    ):
        part = results.sel(env=[env])
        assert summary_table(part).numbers[2:4] == [column, "entropy"]
        _, below = learning_curves(part).axes
        assert below.get_ylabel().startswith(label)
        assert aggregates.draw(part).axes[0].get_xlabel().startswith(label)
