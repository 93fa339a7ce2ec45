"""Networks and an agent as a user would write them."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

import dd_rl


class Plain(nn.Module):
    hidden: int = 6  # named as a setting of the built-in networks is, and of another type
    depth: int = 2
    activation: Callable = nn.tanh

    @nn.compact
    def __call__(self, x):
        x = x.reshape(len(x), -1)
        for _ in range(self.depth):
            x = self.activation(nn.Dense(self.hidden)(x))
        return x


class Nested(nn.Module):
    """It has an array of its own, a module within, a norm, and a layer with the name of one of ours."""

    width: int

    @nn.compact
    def __call__(self, x):
        x = nn.remat(Plain)(self.width, 1, name="inner")(x * self.param("gain", nn.initializers.ones, ()))
        dense = nn.Dense(self.width, use_bias=False, kernel_init=nn.initializers.orthogonal(), name="output")
        return nn.relu(nn.LayerNorm()(dense(x)))


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Conv(4, (3, 2), strides=(2, 1))(x))
        x = nn.relu(nn.Conv(4, (2, 2), padding="VALID", feature_group_count=2)(x))
        return nn.relu(nn.Dense(5)(x.reshape(len(x), -1)))


class Unfit(nn.Module):
    fault: str

    @nn.compact
    def __call__(self, x, train=False):
        x = nn.Dense(3, param_dtype=jnp.bfloat16 if self.fault == "bfloat16" else jnp.float32)(x)
        return {
            "batch norm": lambda: nn.BatchNorm(use_running_average=not train)(x),
            "dropout": lambda: nn.Dropout(0.1, deterministic=not train)(x),
            "noise": lambda: x + jax.random.normal(self.make_rng("noise"), x.shape),
            "state": lambda: x + self.variable("counts", "calls", jnp.zeros, ()).value,
            "batch mean": lambda: x - x.mean(0),
            "pair": lambda: (x, x),
            "shapes": lambda: x @ x,
            "bfloat16": lambda: x,
        }[self.fault]()


class Watcher(dd_rl.DQN):
    """DQN with a second network on its trunk, which learns the reward and leaves the trunk alone."""

    reward_coef: float = 1.0
    trunk_of: str = "q"
    targets: tuple[str, ...] = ("q", "reward")

    def heads(self, spaces):
        return {"reward": dd_rl.Head(1, trunk_of=self.trunk_of), **super().heads(spaces)}

    def target(self):
        return dd_rl.Target(self.targets, every=self.target_every)

    def loss(self, networks, batch):
        target = batch.reward + 0.5 * networks.target["reward"](batch.next_observation)[:, 0]
        error = networks.online["reward"](batch.observation)[:, 0] - target
        return super().loss(networks, batch) + self.reward_coef * jnp.mean(error**2)
