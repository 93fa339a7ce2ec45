"""Playing an environment by itself, as the engine would."""

from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np

from dd_rl.envs import Environment, Outcome
from dd_rl.envs.gymnasium.pool import Pool, serving
from dd_rl.envs.random_play import random_step, random_step_draws
from dd_rl.envs.wrappers import wrapped
from dd_rl.spaces import Box, Discrete, Spaces
from dd_rl.sweep.entries import env_from


class Counting(Environment):
    """Its observation is (steps taken, the last action, where it started). A step pays twice its number."""

    max_steps_in_episode: int = 7

    def spaces(self):
        return Spaces(Box((3,)), Discrete(4))

    def time_limit(self):
        return self.max_steps_in_episode

    def reset(self, random_bits):
        return (jnp.array([0, 0, random_bits[0] >> 8], jnp.float32),) * 2

    def move(self, state, action, random_bits):
        state = jnp.array([state[0] + 1, action, state[2]])
        return Outcome(state, state, 2 * state[0], jnp.bool_(False), state[0] >= self.time_limit())


@contextmanager
def workers(notes=None):
    """New ones, as after a restart, for the run 0. They are as many as for a tile with a core to itself."""
    with serving(Pool([[[0]] * 1024], "number {}".format, (notes if notes is not None else []).append)):
        yield


class RandomPlay:
    """Copies of the environment for a table, under the random policy."""

    def __init__(self, table, copies=2):
        self.env, self.copies = wrapped(env_from(table)), copies
        self._reset = jax.jit(jax.vmap(self.env.reset))

        def step(now, random_bits):
            action, outcome, *onward = jax.vmap(lambda *own: random_step(self.env, *own))(*now, random_bits)
            return tuple(onward), (action, outcome._replace(state=None), onward[1])

        self._steps = jax.jit(lambda now, random_bits: jax.lax.scan(step, now, random_bits))

    def bits(self, seed, steps):
        shape = steps, self.copies, random_step_draws(self.env)
        return np.random.default_rng(seed).integers(2**32, size=shape, dtype=np.uint32)

    def reset(self):
        return jax.device_get(self._reset(self.bits(0, 1)[0, :, : self.env.draws]))

    def steps(self, now, count, seed=1):
        """Where it has got to; and the actions, outcomes and onward observations, as `[step, copy]`."""
        return jax.device_get(self._steps(now, self.bits(seed, count)))


def assert_equal(first, second):
    for one, other in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_array_equal(one, other)
