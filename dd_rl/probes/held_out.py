"""The states on which networks are measured. They depend on the environment and the seed alone."""

from typing import Any

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.envs import Environment, FiniteEnvironment

HELD_OUT_STATES = 128
_SPACING = 8  # steps between the states that are kept, so that they span several episodes


def held_out_observations(env: Environment, seed: jax.Array) -> jax.Array:
    """Every live state of a finite environment. Elsewhere, states met by a uniform random policy."""
    if isinstance(env, FiniteEnvironment):
        return jnp.asarray(env.mdp().live_states)
    stream = noise.Stream.HELD_OUT
    words = noise.draw(seed, jnp.arange(1 + HELD_OUT_STATES * _SPACING), {stream: env.words + 1})[stream]

    def step(carry: tuple[Any, jax.Array], words: jax.Array) -> tuple[tuple[Any, jax.Array], None]:
        outcome = env.step(carry[0], noise.below(words[-1], env.spaces().action.size), words[: env.words])
        return (outcome.state, outcome.observation), None

    def walk(carry: tuple[Any, jax.Array], words: jax.Array) -> tuple[tuple[Any, jax.Array], jax.Array]:
        return jax.lax.scan(step, carry, words)[0], carry[1]

    return jax.lax.scan(
        walk, env.reset(words[0, : env.words]), words[1:].reshape(HELD_OUT_STATES, _SPACING, -1)
    )[1]
