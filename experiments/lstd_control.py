"""A control that must show double descent: LSTD with random features (Brellmann and others, 2024).

python experiments/lstd_control.py [FIGURE]

Each seed draws a Markov reward process, a path through it, and a layer of fixed random ReLU units. The
solution is closed-form. Its Bellman error should peak where there are as many features as visited states.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray

from dd_rl.analysis import capacity_curves, double_descent, interpolation_threshold

STATES, DIMENSIONS, GAMMA, SEEDS = 100, 50, 0.95, 30
WIDTHS = [2, 4, 8, 16, 24, 32, 44, 55, 65, 74, 80, 84, 87, 90, 94, 100, 110, 130, 174, 261, 400]


class Setting(NamedTuple):
    ridge: float
    transitions: int
    visited: int


SETTINGS = {
    "ridge 1e-9": Setting(1e-9, 200, 87),
    "ridge 1e-3": Setting(1e-3, 200, 87),
    "ridge 1e-9, every state visited": Setting(1e-9, 2000, STATES),
}


def draw_path(random: np.random.Generator, chances: np.ndarray, setting: Setting) -> np.ndarray:
    """A path that visits just that many states, so that all seeds have the same threshold."""
    cumulative = chances.cumsum(1)[:, :-1]
    while True:
        path = [random.integers(STATES)]
        for uniform in random.random(setting.transitions):
            path.append(np.searchsorted(cumulative[path[-1]], uniform))
        if len(set(path[:-1])) == len(set(path)) == setting.visited:
            return np.array(path)


def lstd(features: np.ndarray, rewards: np.ndarray, path: np.ndarray, setting: Setting) -> np.ndarray:
    """The estimated value of every state. Scaling the ridge makes it as strong at every width."""
    now, later = features[path[:-1]], features[path[1:]]
    penalty = setting.ridge * now.size * np.eye(features.shape[1])
    return features @ np.linalg.solve(now.T @ (now - GAMMA * later) + penalty, now.T @ rewards[path[:-1]])


def errors(seed: int, setting: Setting) -> list[tuple[float, float]]:
    """For each width, the mean squared Bellman error of the true process, and of the path's own."""
    random = np.random.default_rng(seed)
    chances = random.dirichlet(np.ones(STATES), STATES)
    states = random.normal(size=(STATES, DIMENSIONS)) / np.sqrt(DIMENSIONS)
    rewards = states @ random.normal(size=DIMENSIONS)  # something to learn, or there is no first descent
    features = np.maximum(states @ random.normal(size=(DIMENSIONS, max(WIDTHS))), 0)
    path = draw_path(random, chances, setting)
    stationary, visits = np.linalg.matrix_power(chances, 64)[0], np.bincount(path[:-1], minlength=STATES)
    found = []
    for width in WIDTHS:
        values = lstd(features[:, :width], rewards, path, setting)
        # A state's transitions disagree, so only their mean TD error can be fitted.
        sums = np.bincount(path[:-1], (rewards - values)[path[:-1]] + GAMMA * values[path[1:]], STATES)
        fit = (sums**2 / np.maximum(visits, 1)).sum() / setting.transitions
        found.append((stationary @ (rewards + GAMMA * chances @ values - values) ** 2, fit))
    return found


def control(seeds: range = range(SEEDS)) -> xarray.Dataset:
    """The errors, in the shape of a sweep's results."""
    found = np.array([[errors(seed, each) for seed in seeds] for each in SETTINGS.values()])
    axes = {"variant": list(SETTINGS), "seed": seeds, "hidden": list(map(str, WIDTHS))}
    results = xarray.Dataset(
        {"final_test_error": (list(axes), found[..., 0]), "final_fit_error": (list(axes), found[..., 1])},
        axes,
    ).transpose(..., "seed")
    finished = np.isfinite(results.final_test_error)
    parameters = results.hidden.astype(int).broadcast_like(finished)
    return results.assign(finished=finished, diverged=~finished, parameters=parameters)


def main() -> None:
    results = control()
    medians = results.final_test_error.median("seed").sel(hidden=["65", "87", "261"])
    for label in SETTINGS:
        runs = results.sel(variant=label)
        print(f"{label}: {double_descent(runs, 'final_test_error', 'hidden')}")
        print(f"  interpolation threshold: {interpolation_threshold(runs, 'hidden').item()}")
        print(
            "  median error at 65, 87 and 261 features:",
            *(f"{each:.3g}" for each in medians.sel(variant=label).values),
        )
    path = Path(sys.argv[1] if sys.argv[1:] else "results/lstd_control.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure = capacity_curves(results)
    figure.axes[0].set_ylabel("True Bellman error")
    figure.axes[1].set_xlabel("Random features")
    figure.savefig(path, dpi=200)
    print(f"Figure: {path}")


if __name__ == "__main__":
    main()
