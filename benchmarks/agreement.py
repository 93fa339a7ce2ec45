"""Learning curves beside Stable-Baselines3's, at equal settings.

    python benchmarks/agreement.py [FIGURE.png]

It needs the `peers` extra. Stable-Baselines3 plays Gymnasium's environments, with one process for each
core. A pair disagrees if Welch's test tells its runs' mean returns apart at the 1% level.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import matplotlib
import numpy as np
import scipy.stats
import xarray
from matplotlib.figure import Figure

import dd_rl
from dd_rl.analysis import mean_interval
from dd_rl.analysis.style import STYLE

# Stable-Baselines3 normalises observations at another moment, so both sides leave that off.
PAIRS = {
    "PPO, CartPole": (dd_rl.PPO(normalize_observations=False), "CartPole-v1", 10, 61_440, 15),
    "PPO, Pendulum": (dd_rl.PPO(normalize_observations=False, gamma=0.9), "Pendulum-v1", 10, 122_880, 15),
    "SAC, Pendulum": (dd_rl.SAC(learning_rate=1e-3), "Pendulum-v1", 6, 8_000, 10),
}
HIDDEN = [64, 64]


def peer_model(agent: Any, env: str, seed: int) -> Any:
    import gymnasium
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_vec_env

    def unit_actions(each: gymnasium.Env) -> gymnasium.Env:
        bound = np.float32(1)
        return gymnasium.wrappers.RescaleAction(each, -bound, bound) if each.action_space.shape else each

    envs = make_vec_env(env, agent.experience().num_envs, seed=1000 * seed, wrapper_class=unit_actions)
    shared = {
        "learning_rate": agent.learning_rate,
        "gamma": agent.gamma,
        "seed": 1000 * seed,
        "device": "cpu",
    }
    if isinstance(agent, dd_rl.SAC):
        return sb3.SAC(
            "MlpPolicy",
            envs,
            **shared,
            learning_starts=agent.warmup_steps,
            batch_size=agent.batch_size,
            tau=agent.tau,
            target_entropy=agent.target_entropy * envs.action_space.shape[0],
            policy_kwargs={"net_arch": HIDDEN},
        )
    # Its other defaults are ours: tanh, clipping at 0.2 and at a norm of 0.5, and Adam's ε of 1e-5.
    return sb3.PPO(
        "MlpPolicy",
        envs,
        **shared,
        n_steps=agent.rollout_steps,
        batch_size=agent.experience().batch_rows,
        n_epochs=agent.epochs,
        gae_lambda=agent.gae_lambda,
        policy_kwargs={"net_arch": HIDDEN, "ortho_init": False},
    )


def peer_curve(pair: str, seed: int) -> np.ndarray:
    import torch

    torch.set_num_threads(1)
    agent, env, _, steps, points = PAIRS[pair]
    model, returns = peer_model(agent, env, seed), [[] for _ in range(points)]

    def record(variables: dict, _: dict) -> bool:
        point = (model.num_timesteps - 1) * points // steps
        returns[point] += [info["episode"]["r"] for info in variables["infos"] if "episode" in info]
        return True

    model.learn(steps, callback=record)
    return np.array([np.mean(each) for each in returns])


def own_curves(pair: str) -> xarray.DataArray:
    agent, env, seeds, steps, points = PAIRS[pair]
    sweep = dd_rl.Sweep(
        agent=agent,
        env={"name": env},
        network={"hidden": HIDDEN},
        seeds=seeds,
        steps=steps,
        probe_every=steps // points,
    )
    with tempfile.TemporaryDirectory() as scratch:
        return dd_rl.run(sweep, scratch, progress=False).mean_return.squeeze().load()


def main() -> None:
    matplotlib.rcParams.update(STYLE)
    figure, disagree = Figure(figsize=(3.4 * len(PAIRS), 3.2), layout="constrained"), False
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for axes, pair in zip(figure.subplots(1, len(PAIRS)), PAIRS, strict=True):
            ours = own_curves(pair)
            theirs = ours.copy(data=list(pool.map(peer_curve, [pair] * len(ours), range(len(ours)))))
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
