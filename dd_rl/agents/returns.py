"""Targets for value learning."""

from __future__ import annotations

from dd_rl.backends import backend
from dd_rl.deferred import chex, jax, jnp
from dd_rl.experience import Transition


def td_target(batch: Transition, next_value: jax.Array, gamma: float) -> jax.Array:
    """The fixed target, over one step or `batch.steps`. A time limit bootstraps; termination does not."""
    chex.assert_equal_shape([batch.reward, next_value])
    discount = batch.discount(gamma)
    return jax.lax.stop_gradient(batch.reward + discount * jnp.where(batch.terminated, 0, next_value))


def advantages(
    rollout: Transition, value: jax.Array, next_value: jax.Array, gamma: float, trace_decay: float
) -> jax.Array:
    """Generalised advantage estimates over a rollout `[time, env]`, cut at each episode's end."""
    errors = td_target(rollout, next_value, gamma) - jax.lax.stop_gradient(value)
    carried = jnp.where(rollout.terminated | rollout.truncated, 0, gamma * trace_decay)

    def earlier(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        advantage = step[0] + step[1] * later
        return advantage, advantage

    last, unroll = jnp.zeros_like(errors[0]), backend().loops.unroll
    return jax.lax.scan(earlier, last, (errors, carried), reverse=True, unroll=unroll)[1]
