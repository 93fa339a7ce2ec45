"""The algorithms of `plain_jax.py`, with a row's settings."""

from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import plain_jax

from comparison.workers.job import LATE_SHARE, Cell
from comparison.workers.vmapped import Train, gymnax_env, serve

_CONSTANTS = {
    "GAMMA": "gamma",
    "BATCH": "batch_size",
    "BUFFER": "buffer_size",
    "WARMUP": "warmup_steps",
    "UPDATE_EVERY": "update_every",
    "TARGET_EVERY": "target_every",
    "EPSILON_STEPS": "epsilon_steps",
}
_FIXED = {"rollout_steps": 1, "num_envs": 1, "entropy_coef": 0, "epsilon_end": 0.05, "replay_ratio": None}


class ConvNet(nn.Module):
    channels: tuple[int, ...]
    side: int
    dense: nn.Module

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for channels in self.channels:
            x = nn.relu(nn.Conv(channels, (self.side, self.side), padding="VALID")(x))
        return self.dense(x.reshape(*x.shape[:-3], -1))


def build(cell: Cell) -> Train:
    agent, network = cell.agent, cell.network
    if unequal := [key for key, value in _FIXED.items() if agent.get(key, value) != value]:
        raise SystemExit(f"the baseline cannot change {unequal[0]}")
    env, env_params = gymnax_env(cell)
    states = getattr(env.observation_space(env_params), "n", None)

    def make_net(outputs: int) -> nn.Module:
        dense = plain_jax.MLP(tuple(network["hidden"]), outputs, states)
        return (
            ConvNet(tuple(network["channels"]), network["kernel_size"], dense)
            if network["channels"]
            else dense
        )

    def train(key: jax.Array, learning_rate: Any) -> Any:
        # Its settings are the module's constants, which its users would edit. It reads them as it is traced.
        vars(plain_jax).update({name: agent[key] for name, key in _CONSTANTS.items() if key in agent})
        plain_jax.LEARNING_RATE = learning_rate
        common = env, env_params, make_net, cell.steps
        if agent["name"] == "a2c":
            return plain_jax.a2c(*common)(key)
        return plain_jax.dqn(*common, double=agent["name"] == "double_dqn")(key)

    return train


def final_returns(cell: Cell, result: Any) -> Iterator[float]:
    for rewards, done in zip(*map(np.asarray, result[:2]), strict=True):
        ends = np.flatnonzero(done)[: cell.episodes]
        returns = np.diff(np.cumsum(rewards, dtype=float)[ends], prepend=0)
        times = np.arange(len(ends)) / cell.episodes if cell.episodes else ends / cell.steps
        late = returns[times >= 1 - LATE_SHARE]
        yield late.mean() if late.size else np.nan


if __name__ == "__main__":
    serve(build, final_returns)
