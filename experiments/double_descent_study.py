"""The tables and figures of docs/findings.md on double descent, from the results of its sweeps.

python experiments/double_descent_study.py [RESULTS]
"""

import itertools
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import dd_rl
from dd_rl import analysis
from dd_rl.analysis import aggregate, association, double_descent, mean_interval, windowed
from dd_rl.analysis.figures.style import number_ticks, styled
from dd_rl.analysis.stats.instability import training_error_for

RESULTS = Path(sys.argv[1] if sys.argv[1:] else "results")
NEAR_ZERO = 0.1  # nats; a uniform policy has 1.386
RATE, TENTH = 3e-3, 3e-4  # the learning rates of the path from the control to online DQN
Rows = Iterator[dict[str, object]]


def load(name: str) -> xarray.Dataset:
    return dd_rl.load(RESULTS / name)


def mean(values: xarray.DataArray) -> str:
    interval = mean_interval(values)
    return f"{interval['mean'].item():.3f} ± {(interval.high - interval['mean']).item():.3f}"


def entropy(runs: xarray.Dataset, first: int, last: int) -> xarray.DataArray:
    return runs.episode_entropy.sel(episode=slice(first, last)).mean("episode")


def paper_claims() -> Rows:
    results = load("paper_claims")
    for hidden in results.hidden.values:
        runs = results.sel(hidden=hidden)
        early, late = entropy(runs, 1901, 2000), entropy(runs, 2001, 5000)
        yield {
            "network": hidden,
            "1,901–2,000": mean(early),
            f"seeds below {NEAR_ZERO} there": int((early < NEAR_ZERO).sum()),
            "2,001–5,000": mean(late),
            "its SD over seeds": f"{late.std(ddof=1):.3f}",
            "3,251–3,750 less the 500 before": mean(entropy(runs, 3251, 3750) - entropy(runs, 2751, 3250)),
            "final exact return": mean(runs.final_exact_return),
            "along episodes": double_descent(
                runs, "episode_entropy", "episode", higher_is_better=False
            ).shape,
        }


def bumps_in_draws_of_15() -> Rows:
    """A bump's height is the lesser of its rise from any earlier window and its fall to any later one."""
    curves = windowed(load("paper_claims").episode_entropy.sel(agent="a2c"), 100)
    draws = np.random.default_rng(0).integers(curves.sizes["seed"], size=(10_000, 15))
    near = abs(curves.episode.values - 3500) < 500
    for hidden in curves.hidden.values:
        means = curves.sel(hidden=hidden).values[draws].mean(1)
        before, after = np.minimum.accumulate(means, 1), np.minimum.accumulate(means[:, ::-1], 1)[:, ::-1]
        heights = means - np.maximum(before, after)
        places = {"in 3,001–4,000": heights[:, near].max(1), "anywhere": heights.max(1)}
        yield {"network": hidden} | {
            f"{least} {place}": f"{np.mean(height >= least):.0%}"
            for (place, height), least in itertools.product(places.items(), (0.05, 0.1, 0.2))
        }


def correlation(runs: xarray.Dataset, x: str, y: str) -> str:
    found = association(runs, f"final_{x}", f"final_{y}").sel(scope="within")
    return f"{found.estimate:.2f} ({found.low:.2f} to {found.high:.2f})"


def flatness() -> Rows:
    runs = load("paper_flatness")
    for x, y in itertools.combinations(("entropy", "sharpness", "relative_sharpness", "exact_return"), 2):
        yield {"of": x, "with": y, "within a network": correlation(runs, x, y)}


def neural_control() -> Rows:
    widths, amounts = load("neural_control"), load("neural_control_data")
    curves = [("hidden", widths.sel(weight_decay=each)) for each in widths.weight_decay.values]
    curves += [("transitions", amounts.sel(reward_noise=each)) for each in amounts.reward_noise.values]
    for along, runs in curves:
        yield {
            "threshold": analysis.interpolation_threshold(runs, along).item(),
            "test": double_descent(runs, "final_test_error", along),
        }
    for hidden in ("4", "12", "64", "512"):
        runs = widths.sel(weight_decay=0, hidden=hidden)
        yield {"threshold": f"(width {hidden})", "test": double_descent(runs, "test_error", "step")}


def path(rate: float = RATE) -> dict[str, xarray.Dataset]:
    """Its steps in order. The control and the last steps run only at the full rate."""
    steps = {"exact targets": load("neural_control").sel(weight_decay=0)} if rate == RATE else {}
    for results in map(load, ("path_1_fixed", "path_2_small_buffer")):
        steps |= {label: results.sel(variant=label, learning_rate=rate) for label in results.variant.values}
    if rate == RATE:
        online = load("path_3_online")
        for epsilon, label in itertools.product(online.epsilon_end.values, online.variant.values):
            name = label + ", random policy" * int(epsilon == 1)
            steps[name] = online.sel(variant=label, epsilon_end=epsilon)
    return steps


def at_three_widths(runs: xarray.Dataset, variable: str) -> str:
    values = aggregate(runs, variable).estimate.sel(hidden=["1", "12", "128"]).values.ravel()
    return ", ".join(f"{each:.2g}" if each < 1 else f"{each:.3g}" for each in values)


def along_the_path() -> Rows:
    for rate in (RATE, TENTH):
        for label, runs in path(rate).items():
            training = training_error_for(runs, "final_test_error")
            yield {
                "step": label,
                "rate": rate,
                "held-out error at widths 1, 12, 128": at_three_widths(runs, "final_test_error"),
                "training error there": f"{at_three_widths(runs, training)} ({training})",
                "best held-out return": f"{runs.final_test_return.mean('seed').max():.2f}",
                "test": double_descent(runs, "final_test_error", "hidden"),
            }


def online() -> dict[str, xarray.Dataset]:
    sweeps = map(load, ("lakes_a2c", "lakes_dqn"))
    return {agent: results.sel(agent=agent) for results in sweeps for agent in results.agent.values}


def error_of(agent: str) -> str:
    """The held-out error of what the agent estimates: Q*, or for A2C's critic the value of its own policy."""
    return "test_critic_error" if agent == "a2c" else "test_error"


def online_shapes() -> Rows:
    for along, (agent, runs) in itertools.product(("hidden", "levels", "step"), online().items()):
        others = [axis for axis in ("levels", "reward_noise", "hidden") if axis != along]
        for name in (error_of(agent), "test_return"):
            variable, shapes = name if along == "step" else f"final_{name}", Counter()
            for labels in itertools.product(*(runs[axis].values.tolist() for axis in others)):
                verdict = double_descent(runs.sel(dict(zip(others, labels, strict=True))), variable, along)
                shapes[verdict.shape] += 1
                if verdict.peaks:
                    print(agent, labels, verdict)
            yield {
                "along": along,
                "agent": agent,
                "variable": name,
                "curves": shapes.total(),
                "shapes": dict(shapes),
            }


def repeats() -> Rows:
    yield {"test": double_descent(load("path_1_repeat"), "final_test_error", "hidden")}
    a2c, dqn = load("lakes_a2c_repeat"), load("lakes_dqn_repeat")
    for name in ("test_critic_error", "test_error", "test_return"):
        yield {"test": double_descent(a2c, f"final_{name}", "hidden")}
    for hidden, name in itertools.product(dqn.hidden.values, ("test_error", "train_error", "test_return")):
        yield {"test": double_descent(dqn.sel(hidden=hidden), name, "step")}


def online_returns() -> Rows:
    for (agent, runs), levels in itertools.product(online().items(), (10, 100, 1000)):
        wide = runs.sel(hidden="64", reward_noise=0, levels=levels)
        yield {"agent": agent, "levels": levels} | {
            split: mean(wide[f"final_{split}_return"]) for split in ("train", "test", "dense", "large")
        }


def predictors() -> Rows:
    for agent, runs in online().items():
        runs = runs.sel(hidden=runs.hidden.astype(int) >= 8)  # narrower ones often learn nothing
        names = "entropy" if agent == "a2c" else "softmax_entropy", "sharpness", "relative_sharpness"
        for y in ("test_return", "generalization_gap"):
            columns = dict(zip(("entropy", *names[1:]), names, strict=True)) | {
                "train return": "train_return"
            }
            yield {"agent": agent, "with": y} | {key: correlation(runs, x, y) for key, x in columns.items()}


def draw_errors(panels: Sequence[Axes], runs: xarray.Dataset, name: str, label: str, colour: str) -> None:
    """A held-out error in the first panel, and the training error that goes with it in the second."""
    variable, widths = f"final_{name}", runs.hidden.astype(int)
    peaks = double_descent(runs, variable, "hidden").peaks
    unstable = runs.hidden.isin([peak.place for peak in peaks if peak.unstable])
    for axes, each in zip(panels, (variable, training_error_for(runs, variable)), strict=True):
        band = aggregate(runs, each).squeeze()
        band = 2 * band if each == "final_loss" else band  # DQN's loss is half the squared error
        axes.loglog(widths, band.estimate, "o-", color=colour, label=label)
        axes.fill_between(widths, band.low, band.high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(
            widths[unstable], band.estimate[unstable], "D", color=colour, fillstyle="none", markersize=12
        )
        number_ticks(axes.xaxis)
        number_ticks(axes.yaxis)


@styled
def overview() -> Figure:
    steps = {
        "300 fixed transitions,\nexact targets": "minibatches",
        "300 fixed transitions,\nbootstrapped targets": "bootstrapped targets",
        "A buffer of 300,\nfrom a random policy": "small buffer",
    }
    figure = Figure((11, 6.4), layout="constrained")
    grid = figure.subplots(2, 4, sharex="col")
    for rate, colour in ((RATE, "#d55e00"), (TENTH, "#0072b2")):
        runs = path(rate)
        for panels, step in zip(grid.T, steps.values(), strict=False):
            draw_errors(panels, runs[step], "test_error", f"learning rate {rate}", colour)
    for agent, label, colour in (("a2c", "A2C's critic", "#cc79a7"), ("dqn", "DQN", "#009e73")):
        draw_errors(
            grid[:, -1], online()[agent].sel(levels=10, reward_noise=0), error_of(agent), label, colour
        )
    for (top, bottom), title in zip(grid.T, [*steps, "Online,\non 10 levels"], strict=True):
        top.set_title(title)
        bottom.set_xlabel("Hidden units")
    for axes in grid[1]:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22))
    grid[0, 0].set_ylabel("Squared error on held-out levels")
    grid[1, 0].set_ylabel("Squared error in training")
    figure.supxlabel(
        "Each panel has its own scale. "
        "A diamond marks a peak that the training error shares: a failure to fit, not double descent.",
        fontsize="medium",
    )
    return figure


def main() -> None:
    paper = paper_claims, bumps_in_draws_of_15, flatness
    for table in (*paper, neural_control, along_the_path, online_shapes, repeats, online_returns, predictors):
        print(f"\n{table.__name__}")
        rows = list(table())
        for cells in (rows[0].keys(), ["---"] * len(rows[0]), *(each.values() for each in rows)):
            print("| " + " | ".join(map(str, cells)) + " |")
    figures = {
        "double_descent_answer": overview(),
        "paper_claims": analysis.learning_curves(load("paper_claims")),
        "neural_control": analysis.capacity_curves(
            load("neural_control"), variables=["test_error", "fit_error"]
        ),
        "lakes_a2c": analysis.capacity_curves(
            load("lakes_a2c"), variables=["test_critic_error", "test_return"]
        ),
        "lakes_dqn": analysis.capacity_curves(
            load("lakes_dqn").sel(agent=["dqn"]), variables=["test_error", "test_return"]
        ),
    }
    for name, figure in figures.items():
        figure.savefig(RESULTS / f"{name}.png", dpi=130)


if __name__ == "__main__":
    main()
