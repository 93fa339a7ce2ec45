"""The uniform random policy, which gathers held-out states and fixed data, and tries an environment out."""

from __future__ import annotations

from typing import Any

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.distributions import Categorical
from dd_rl.envs.base import Environment, Outcome
from dd_rl.spaces import Spaces


def random_action(spaces: Spaces, observation: jax.Array, random_bits: jax.Array) -> jax.Array:
    """Any of the actions that the state has."""
    uniforms = noise.uniform(random_bits)
    if spaces.continuous:
        return 2 * uniforms - 1
    if spaces.allowed is None:
        return (uniforms[..., 0] * spaces.action.size).astype(jnp.int32)
    logits = jnp.where(jnp.asarray(spaces.allowed)[observation], 0.0, -jnp.inf)
    return Categorical.from_logits(logits).sample(uniforms)


def random_step_draws(env: Environment) -> int:
    return env.draws + env.spaces().action_draws


def random_step(
    env: Environment, state: Any, observation: jax.Array, random_bits: jax.Array
) -> tuple[jax.Array, Outcome, Any, jax.Array]:
    """The action, and then what `Environment.step` returns."""
    action = random_action(env.spaces(), observation, random_bits[env.draws :])
    return action, *env.step(state, action, random_bits[: env.draws])
