"""The states on which networks are measured. They depend on the environment and the seed alone."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.distributions import random_action
from dd_rl.envs import Environment, FiniteEnvironment

HELD_OUT_STATES = 128
_SPACING = 8  # steps between the states that are kept, so that they span several episodes


class HeldOut(NamedTuple):
    states: Any  # kept only where evaluation has to play on from them
    observations: jax.Array


def held_out(env: Environment, seed: jax.Array, with_states: bool) -> HeldOut:
    """Every live state of a finite environment. Elsewhere, states met by a uniform random policy."""
    if isinstance(env, FiniteEnvironment):
        return HeldOut(None, jnp.asarray(env.mdp().live_states))
    stream, spaces = noise.Stream.HELD_OUT, env.spaces()
    clocks = jnp.arange(1 + HELD_OUT_STATES * _SPACING)
    words = noise.draw(seed, clocks, {stream: env.words + spaces.action_draws})[stream]

    def step(now: HeldOut, words: jax.Array) -> tuple[HeldOut, None]:
        action = random_action(spaces, noise.uniform(words[env.words :]))
        return HeldOut(*env.step(now.states, action, words[: env.words])[1:]), None

    def walk(now: HeldOut, words: jax.Array) -> tuple[HeldOut, HeldOut]:
        return jax.lax.scan(step, now, words)[0], now if with_states else now._replace(states=None)

    first = HeldOut(*env.reset(words[0, : env.words]))
    return jax.lax.scan(walk, first, words[1:].reshape(HELD_OUT_STATES, _SPACING, -1))[1]
