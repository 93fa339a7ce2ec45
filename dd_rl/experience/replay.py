"""Uniform replay from a ring buffer."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.experience.base import Experience, Transition


def _pack(transition: Transition) -> jax.Array:
    """One row of floats. They hold states and actions exactly, which stay below 2^24."""
    return jnp.concatenate([field.astype(jnp.float32).ravel() for field in transition])


def _unpack(rows: jax.Array, like: Transition) -> Transition:
    fields, start = [], 0
    for field in like:
        shape = field.shape[2:]
        fields.append(rows[:, start : start + math.prod(shape)].reshape(-1, *shape).astype(field.dtype))
        start += math.prod(shape)
    return Transition(*fields)


@dataclass(frozen=True, kw_only=True)
class Replay(Experience):
    """Step *t* of the run's one environment is row *t* mod `buffer_size`, so the clock is the only index."""

    batch_size: int
    buffer_size: int
    warmup_steps: int

    stepwise: ClassVar[bool] = True

    @property
    def batch_rows(self) -> int:
        return self.batch_size

    @property
    def words(self) -> int:
        return self.batch_size

    def empty_memory(self, example: Transition) -> jax.Array:
        return jnp.zeros((self.buffer_size, _pack(example).size))

    def remember(
        self, memory: jax.Array, transition: Transition, step: jax.Array, live: jax.Array
    ) -> jax.Array:
        position = step % self.buffer_size
        old = jax.lax.dynamic_index_in_dim(memory, position, keepdims=False)
        return jax.lax.dynamic_update_index_in_dim(
            memory, jnp.where(live, _pack(transition), old), position, 0
        )

    def ready(self, steps: jax.Array) -> jax.Array:
        return steps > self.warmup_steps

    def batch(self, memory: jax.Array, rollout: Transition, steps: jax.Array, words: jax.Array) -> Transition:
        chosen = noise.below(words, jnp.minimum(steps, self.buffer_size))
        return _unpack(memory.at[chosen].get(mode="promise_in_bounds", wrap_negative_indices=False), rollout)
