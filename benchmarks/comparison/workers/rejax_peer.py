"""rejax's PPO, SAC and DQN, with a row's settings and with evaluation off."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import rejax
from gymnax.wrappers import LegacyStepAPIWrapper

from comparison.workers.job import LATE_SHARE, Cell
from comparison.workers.vmapped import Train, gymnax_env, serve


class Tally(NamedTuple):
    inner: Any
    steps: Any = 0
    episode_return: Any = 0.0
    late_returns: Any = 0.0
    late_episodes: Any = 0


class Tallied(LegacyStepAPIWrapper):
    """The step that rejax expects. It sums the returns of the episodes that end from step `late` on."""

    def __init__(self, env: Any, late: int) -> None:
        super().__init__(env)
        self.late = late

    def __deepcopy__(self, memo: dict) -> "Tallied":
        return self

    def reset(self, key: jax.Array, params: Any) -> tuple[jax.Array, Tally]:
        observation, inner = super().reset(key, params)
        return observation, Tally(inner)

    def step(self, key: jax.Array, tally: Tally, action: jax.Array, params: Any) -> tuple[Any, ...]:
        observation, inner, reward, done, info = super().step(key, tally.inner, action, params)
        total, counts = tally.episode_return + reward.squeeze(), done & (tally.steps >= self.late)
        sums = tally.late_returns + counts * total, tally.late_episodes + counts
        return (
            observation,
            Tally(inner, tally.steps + 1, jnp.where(done, 0, total), *sums),
            reward,
            done,
            info,
        )


def algorithm(cell: Cell) -> rejax.Algorithm:
    agent, hidden = cell.agent, tuple(cell.network["hidden"])
    env, env_params = gymnax_env(cell)
    # Its replay agents update after each step of all environments, so only more of those make it rarer.
    envs = agent["num_envs"] if agent["name"] == "ppo" else agent["update_every"]
    shared = {
        "env": Tallied(env, round((1 - LATE_SHARE) * cell.steps / envs)),
        "env_params": env_params,
        "num_envs": envs,
        "total_timesteps": cell.steps,
        "eval_freq": cell.steps,
        "skip_initial_evaluation": True,
        "gamma": agent["gamma"],
        "agent_kwargs": {"activation": cell.network["activation"]},
    }
    if agent["name"] == "ppo":
        shared["agent_kwargs"]["hidden_layer_sizes"] = hidden
        return rejax.PPO.create(
            **shared,
            num_steps=agent["rollout_steps"],
            num_epochs=agent["epochs"],
            num_minibatches=agent["minibatches"],
            gae_lambda=agent["gae_lambda"],
            clip_eps=agent["clip"],
            ent_coef=agent["entropy_coef"],
            vf_coef=2 * agent["value_coef"],  # it halves the squared error
            normalize_observations=agent["normalize_observations"],
            max_grad_norm=cell.optimizer["max_grad_norm"],
        )
    shared |= {
        "batch_size": agent["batch_size"],
        "buffer_size": min(agent["buffer_size"], cell.steps),
        # Its DQN looks at the clock before it steps, and its SAC after.
        "fill_buffer": agent["warmup_steps"] - (agent["name"] != "sac"),
    }
    if agent["name"] == "sac":
        return rejax.SAC.create(**shared, hidden_layer_sizes=hidden, polyak=1 - agent["tau"])
    dqn = rejax.DQN.create(
        **shared,
        ddqn=agent["name"] == "double_dqn",
        polyak=0.0,
        target_update_freq=agent["target_every"],
        eps_start=agent["epsilon_start"],
        eps_end=agent["epsilon_end"],
        exploration_fraction=agent["epsilon_steps"] / cell.steps,
    )
    return dqn.replace(agent=dqn.agent.clone(hidden_layer_sizes=hidden))


def build(cell: Cell) -> Train:
    peer = algorithm(cell).replace(eval_callback=lambda *_: ())
    return lambda key, rate: peer.replace(learning_rate=rate).train(jax.random.key_data(key))[0]


def final_returns(cell: Cell, state: Any) -> np.ndarray:
    learner = state.q_ts if hasattr(state, "q_ts") else state.actor_ts
    cell.check_updates(int(learner.step[0]))
    return np.asarray(state.env_state.late_returns.sum(-1) / state.env_state.late_episodes.sum(-1))


if __name__ == "__main__":
    serve(build, final_returns)
