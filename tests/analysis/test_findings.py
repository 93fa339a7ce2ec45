"""Which settings differ, and keeping width apart from depth."""

import numpy as np
import scipy.stats
import xarray

from dd_rl.analysis import capacity_curves, learning_curves
from dd_rl.analysis.report.findings import comparisons
from dd_rl.analysis.report.verdicts import groups
from dd_rl.analysis.stats.differences import Scores, ranking
from tests.analysis.synthetic import stop, sweep_results

NETWORKS = ["64", "128x128", "64x64", "64x64x64", "128x128x128"]


def with_returns(axes, table, seeds=8, noise=0.01):
    means = xarray.DataArray(table, dims=list(axes))
    return sweep_results(axes, seeds, steps=2, mean_return=lambda _, random: means + noise * random)


def findings(results):
    (comparison,), _ = comparisons(results)
    return {each.title: f"{each.headline} {each.details}".strip() for each in comparison.findings}


def test_a_gap_is_the_paired_t_interval_with_room_for_every_pair():
    results = with_returns({"agent": ["a2c", "ppo", "sac"], "gamma": [0.9, 1]}, [[1, 2], [3, 4], [2, 2]])
    best, second, _ = ranking(Scores.of(results, "mean_return"), "agent", [0, 1, 2]).standings
    ends = results.final_mean_return.mean("gamma").values
    expected = scipy.stats.ttest_rel(ends[1], ends[2]).confidence_interval(1 - 0.05 / 3)
    assert (best.place, second.place) == (1, 2)
    np.testing.assert_allclose(second.behind[1:], expected)


def test_equal_settings_are_seldom_said_to_differ():
    random = np.random.default_rng(0)
    draws = (xarray.DataArray(random.normal(size=(5, 4)), dims=("rate", "seed")) for _ in range(300))
    ranked = (ranking(Scores(each, True, False), "rate", list(range(5))) for each in draws)
    assert np.mean([any(each.is_clear for each in found.standings) for found in ranked]) <= 0.05


def test_sentences_name_the_winner_a_tie_and_a_reversal():
    axes = {"agent": ["a2c", "ppo"], "gamma": [0.9, 0.99]}
    found = findings(with_returns(axes, [[1, 3], [4, 2]], noise=0))
    assert found["Agent"] == (
        "PPO beats A2C by 1 (1 to 1). It depends on the other settings: with gamma = 0.99, A2C beats PPO by "
        "1 (1 to 1)."
    )
    assert findings(with_returns(axes, [[1, 1], [4, 4]]))["gamma"].startswith("No clear difference.")
    assert findings(with_returns(axes, [[1, 1], [4, 4]], seeds=1))["Agent"].startswith("One seed cannot")


def test_a_diverged_run_counts_as_the_worst_and_errors_are_compared_by_ratio():
    results = sweep_results({"rate": [1, 2]}, steps=2, test_error=lambda runs, _: 4.0**runs.rate)
    assert findings(results)["rate"] == "rate = 1 beats rate = 2 by a factor of 4 (4 to 4)."
    stop(results, 1000, diverged=True, rate=1, seed=[0, 1, 2, 3])
    assert findings(results)["rate"].startswith("rate = 1 beats rate = 2 by a factor of 2 (")


def test_width_and_depth_are_ordered_compared_and_tested_apart():
    results = with_returns({"hidden": NETWORKS}, [1, 5, 2, 3, 7])
    found = findings(results)
    assert list(found) == [
        "Width, with 2 layers",
        "Width, with 3 layers",
        "Depth, at width 64",
        "Depth, at width 128",
    ]
    assert found["Depth, at width 128"].startswith("Depth 3 beats depth 2 by 2")

    in_order = ["64", "64×64", "128×128", "64×64×64", "128×128×128"]
    assert [each.get_text() for each in learning_curves(results).legends[0].texts] == in_order
    returns, entropies = capacity_curves(results).axes
    assert [each.get_text() for each in entropies.get_xticklabels()] == in_order
    np.testing.assert_allclose(returns.lines[0].get_ydata(), [1, np.nan, 2, 5, np.nan, 3, 7], atol=0.02)

    along_depth = next(groups(results))
    assert along_depth.title == "Return by depth, at width 64"
    assert "As the network grows, the return rises by 2" in along_depth.verdicts[0][1].explanation


def test_an_early_peak_in_a_value_agents_entropy_is_no_finding():
    def bump(runs, noise):
        return np.exp(-(((runs.step - 3000) / 1000) ** 2)) + 0.01 * noise

    *_, entropy = groups(sweep_results({"agent": ["dqn", "double_dqn"]}, steps=5, softmax_entropy=bump))
    assert all(verdict.peaks for _, verdict in entropy.verdicts)
    assert (entropy.tally, entropy.has_finding) == ("No double descent found in 2 curves.", False)
    assert "follows their scale" in entropy.note
