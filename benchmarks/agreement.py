"""Learning curves beside Stable-Baselines3's, at equal settings.

    python benchmarks/agreement.py [FIGURE.png]

It needs the `peers` extra. Stable-Baselines3 plays Gymnasium's environments, with one process for each
core. A pair disagrees if Welch's test tells its runs' mean returns apart at the 1% level.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import matplotlib
import numpy as np
import scipy.stats
import xarray
from comparison.task import cell_of
from comparison.workers.job import Cell
from matplotlib.figure import Figure

import dd_rl
from dd_rl.analysis import mean_interval
from dd_rl.analysis.figures.style import STYLE

# Stable-Baselines3 normalises observations at another moment, so both sides leave that off.
PAIRS = {
    "PPO, CartPole": (dd_rl.PPO(normalize_observations=False), "CartPole-v1", 10, 61_440, 15),
    "PPO, Pendulum": (dd_rl.PPO(normalize_observations=False, gamma=0.9), "Pendulum-v1", 10, 122_880, 15),
    "SAC, Pendulum": (dd_rl.SAC(learning_rate=1e-3), "Pendulum-v1", 6, 8_000, 10),
}
HIDDEN = [64, 64]


def sweep_of(pair: str) -> dd_rl.Sweep:
    agent, env, seeds, steps, points = PAIRS[pair]
    return dd_rl.Sweep(
        agent=agent,
        env={"name": env},
        network={"hidden": HIDDEN},
        seeds=seeds,
        steps=steps,
        probe_every=steps // points,
    )


def peer_curve(cell: Cell, points: int, seed: int) -> np.ndarray:
    from comparison.workers.sb3_peer import learning_curve, model_of

    return learning_curve(model_of(cell, cell.learning_rates[0], seed), cell.steps, points)


def own_curves(sweep: dd_rl.Sweep) -> xarray.DataArray:
    with tempfile.TemporaryDirectory() as scratch:
        return dd_rl.run(sweep, scratch, progress=False).mean_return.squeeze().load()


def main() -> None:
    matplotlib.rcParams.update(STYLE)
    figure, disagree = Figure(figsize=(3.4 * len(PAIRS), 3.2), layout="constrained"), False
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for axes, pair in zip(figure.subplots(1, len(PAIRS)), PAIRS, strict=True):
            sweep = sweep_of(pair)
            ours = own_curves(sweep)
            peer = partial(peer_curve, cell_of(sweep.setups[0], sweep.steps), ours.sizes["step"])
            theirs = ours.copy(data=list(pool.map(peer, sweep.seeds)))
            line = f"{pair:16}{len(ours):3} seeds"
            for name, curves, colour in (
                ("dd-rl", ours, "#0072b2"),
                ("Stable-Baselines3", theirs, "#d55e00"),
            ):
                curve, area = mean_interval(curves), mean_interval(curves.mean("step"))
                axes.plot(curves.step / 1000, curve["mean"], color=colour, label=name)
                axes.fill_between(
                    curves.step / 1000, curve.low, curve.high, color=colour, alpha=0.15, linewidth=0
                )
                line += f"  {name} {float(area['mean']):7.1f} ± {float(area.high - area['mean']):.1f}"
            p = scipy.stats.ttest_ind(ours.mean("step"), theirs.mean("step"), equal_var=False).pvalue
            disagree |= p < 0.01
            print(f"{line}  p = {p:.2f}", flush=True)
            axes.set(title=pair, xlabel="Environment steps (thousands)", ylabel="Return")
    figure.axes[0].legend(loc="upper left")
    figure.savefig(sys.argv[1] if sys.argv[1:] else "agreement.png", dpi=150)
    sys.exit(bool(disagree))


if __name__ == "__main__":
    main()
