"""Stable-Baselines3's PPO, SAC and DQN on Gymnasium's environments, with a row's settings, on one thread."""

import math
import time
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from comparison.workers.job import FIRST_STEP, LATE_SHARE, Cell, Job, Outcome


def _unit_actions(env: gymnasium.Env) -> gymnasium.Env:
    bound = np.float32(1)
    return gymnasium.wrappers.RescaleAction(env, -bound, bound) if env.action_space.shape else env


def model_of(cell: Cell, learning_rate: float, seed: int) -> Any:
    torch.set_num_threads(1)
    agent, policy = cell.agent, {"net_arch": list(cell.network["hidden"])}
    envs: Any = make_vec_env(
        cell.env["name"], agent.get("num_envs", 1), 1000 * seed, wrapper_class=_unit_actions
    )
    if agent.get("normalize_observations"):
        envs = VecNormalize(envs, norm_reward=False)
    shared = {"learning_rate": learning_rate, "gamma": agent["gamma"], "seed": 1000 * seed, "device": "cpu"}
    if agent["name"] == "ppo":
        # Its other defaults are ours: tanh, clipping at 0.2 and at a norm of 0.5, and Adam's ε of 1e-5.
        return sb3.PPO(
            "MlpPolicy",
            envs,
            **shared,
            n_steps=agent["rollout_steps"],
            batch_size=agent["rollout_steps"] * agent["num_envs"] // agent["minibatches"],
            n_epochs=agent["epochs"],
            gae_lambda=agent["gae_lambda"],
            policy_kwargs=policy | {"ortho_init": False},
        )
    shared |= {
        "learning_starts": agent["warmup_steps"],
        "batch_size": agent["batch_size"],
        "buffer_size": min(agent["buffer_size"], cell.steps),
        "train_freq": agent["update_every"],
        "policy_kwargs": policy,
    }
    if agent["name"] == "sac":
        entropy = agent["target_entropy"] * envs.action_space.shape[0]
        return sb3.SAC("MlpPolicy", envs, **shared, tau=agent["tau"], target_entropy=entropy)
    if agent["name"] != "dqn":
        raise SystemExit(f"Stable-Baselines3 has no equal of {agent['name']}")
    return sb3.DQN(
        "MlpPolicy",
        envs,
        **shared,
        target_update_interval=agent["target_every"],
        exploration_fraction=agent["epsilon_steps"] / cell.steps,
        exploration_initial_eps=agent["epsilon_start"],
        exploration_final_eps=agent["epsilon_end"],
        max_grad_norm=math.inf,
    )


def learning_curve(model: Any, steps: int, points: int) -> np.ndarray:
    """Train, and return the mean return of the episodes that ended in each of `points` equal parts."""
    returns: list[list[float]] = [[] for _ in range(points)]

    def record(variables: dict, _: dict) -> bool:
        point = min((model.num_timesteps - 1) * points // steps, points - 1)
        returns[point] += [info["episode"]["r"] for info in variables["infos"] if "episode" in info]
        return True

    model.learn(steps, callback=record)
    return np.array([np.mean(each) if each else np.nan for each in returns])


def _updates(model: Any) -> int:
    optimizer = model.actor.optimizer if isinstance(model, sb3.SAC) else model.policy.optimizer
    return max((int(state["step"]) for state in optimizer.state.values()), default=0)


def main() -> None:
    job, outcome = Job.given(), Outcome()
    for cell in job.cells:
        for model in (model_of(cell, rate, seed) for rate in cell.learning_rates for seed in job.seeds):
            print(FIRST_STEP, flush=True)
            started = time.perf_counter()
            outcome.returns.append(learning_curve(model, cell.steps, round(1 / LATE_SHARE))[-1])
            outcome.train_seconds[0] += time.perf_counter() - started
            cell.check_updates(_updates(model))
    outcome.send()


if __name__ == "__main__":
    main()
