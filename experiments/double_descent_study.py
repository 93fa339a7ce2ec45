"""The tables and figures of docs/findings.md on double descent, from the results of its sweeps.

python experiments/double_descent_study.py [RESULTS]
"""

import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray
from matplotlib.figure import Figure

import dd_rl
from dd_rl import analysis
from dd_rl.analysis import aggregate, association, double_descent, mean_interval, windowed
from dd_rl.analysis.style import number_ticks, styled
from dd_rl.analysis.wording import display_name

RESULTS = Path(sys.argv[1] if sys.argv[1:] else "results")
NEAR_ZERO = 0.1  # nats; a uniform policy has 1.386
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


def path() -> dict[str, xarray.Dataset]:
    steps = {"exact targets": load("neural_control").sel(weight_decay=0)}
    for results in map(load, ("path_1_fixed", "path_2_small_buffer")):
        steps |= {label: results.sel(variant=label) for label in results.variant.values}
    online = load("path_3_online")
    for epsilon, label in itertools.product(online.epsilon_end.values, online.variant.values):
        steps[label + ", random policy" * int(epsilon == 1)] = online.sel(variant=label, epsilon_end=epsilon)
    return steps


def along_the_path() -> Rows:
    for label, runs in path().items():
        verdict = double_descent(runs, "final_test_error", "hidden")
        errors = aggregate(runs, "final_test_error").estimate.sel(hidden=["1", "12", "128"]).values.ravel()
        yield {
            "step": label,
            "error at widths 1, 12, 128": ", ".join(f"{each:.3g}" for each in errors),
            "best held-out return": f"{runs.final_test_return.mean('seed').max():.2f}",
            "test": verdict,
        }


def online() -> dict[str, xarray.Dataset]:
    sweeps = map(load, ("lakes_a2c", "lakes_dqn"))
    return {agent: results.sel(agent=agent) for results in sweeps for agent in results.agent.values}


def online_shapes() -> Rows:
    for along, name in itertools.product(("hidden", "levels", "step"), ("test_error", "test_return")):
        variable, shapes = name if along == "step" else f"final_{name}", Counter()
        for agent, runs in online().items():
            others = [axis for axis in ("levels", "reward_noise", "hidden") if axis != along]
            for labels in itertools.product(*(runs[axis].values.tolist() for axis in others)):
                verdict = double_descent(runs.sel(dict(zip(others, labels, strict=True))), variable, along)
                shapes[verdict.shape] += 1
                if verdict.peaks:
                    print(agent, labels, verdict)
        yield {"along": along, "variable": name, "curves": shapes.total(), "shapes": dict(shapes)}


def repeats() -> Rows:
    a2c, dqn = load("lakes_a2c_repeat"), load("lakes_dqn_repeat")
    for name in ("test_error", "train_error", "test_return"):
        yield {"test": double_descent(a2c, f"final_{name}", "hidden")}
        for hidden in dqn.hidden.values:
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


@styled
def overview() -> Figure:
    steps, control = path(), load("neural_control")
    panels = {
        "300 fixed transitions": {
            "bootstrapped targets": steps["bootstrapped targets"],
            "exact targets": steps["exact targets"],
            "exact, with weight decay": control.sel(weight_decay=1e-3),
        },
        "DQN with a buffer of 300": {
            "random policy": steps["small buffer"],
            "own policy": steps["own policy"],
            "own policy, 10 times the new data": steps["fresh data"],
        },
        "Online on 10 levels, no noise": {
            display_name("agent", agent): runs.sel(levels=10, reward_noise=0)
            for agent, runs in online().items()
        },
    }
    figure = Figure((10, 4.4), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        for (label, runs), colour in zip(curves.items(), ("#d55e00", "#0072b2", "#009e73"), strict=True):
            band, widths = aggregate(runs, "final_test_error").squeeze(), runs.hidden.astype(int)
            axes.loglog(widths, band.estimate, "o-", color=colour, label=label)
            axes.fill_between(widths, band.low, band.high, color=colour, alpha=0.2, linewidth=0)
        axes.set(title=title, xlabel="Hidden units")
        number_ticks(axes.xaxis)
        number_ticks(axes.yaxis)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17))
    figure.axes[0].set_ylabel("Squared error on held-out levels")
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
        "lakes_a2c": analysis.capacity_curves(load("lakes_a2c"), variables=["test_error", "test_return"]),
        "lakes_dqn": analysis.capacity_curves(
            load("lakes_dqn").sel(agent=["dqn"]), variables=["test_error", "test_return"]
        ),
    }
    for name, figure in figures.items():
        figure.savefig(RESULTS / f"{name}.png", dpi=130)


if __name__ == "__main__":
    main()
