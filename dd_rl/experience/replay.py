"""Uniform replay from a ring buffer."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.experience.base import Experience, Transition

_BITS = np.arange(32, dtype=np.uint32)


def _pack(transition: Transition) -> jax.Array:
    """One row of 32-bit words. A binary image takes a bit for each pixel."""

    def words(field: jax.Array) -> jax.Array:
        if field.dtype != bool:
            return jax.lax.bitcast_convert_type(field.ravel(), jnp.uint32)
        bits = jnp.pad(field.ravel(), (0, -field.size % 32 if field.size > 1 else 0)).astype(jnp.uint32)
        return (bits.reshape(-1, 32) << _BITS).sum(1) if field.size > 1 else bits

    return jnp.concatenate([words(field) for field in jax.tree.leaves(transition)])


def _unpack(rows: jax.Array, rollout: Transition) -> Transition:
    start = 0

    def field(like: jax.Array) -> jax.Array:
        nonlocal start
        size = math.prod(like.shape[2:])
        count = math.ceil(size / 32) if like.dtype == bool else size
        words, start = rows[:, start : start + count], start + count
        if like.dtype == bool:
            values = (words[..., None] >> _BITS & 1).reshape(len(rows), -1)[:, :size] > 0
        else:
            values = jax.lax.bitcast_convert_type(words, like.dtype)
        return values.reshape(len(rows), *like.shape[2:])

    return jax.tree.map(field, rollout)


@dataclass(frozen=True, kw_only=True)
class Replay(Experience):
    """`batches` updates follow every `rollout_steps` steps of the run's one environment.

    Step *t* is row *t* mod `buffer_size`, so the clock is the only index.
    """

    batch_size: int
    buffer_size: int
    warmup_steps: int
    batches: int = 1

    stepwise: ClassVar[bool] = True

    @property
    def updates(self) -> int:
        return self.batches

    @property
    def batch_rows(self) -> int:
        return self.batch_size

    @property
    def words(self) -> int:
        return self.batches * self.batch_size

    def empty_memory(self, example: Transition) -> jax.Array:
        return jnp.zeros((self.buffer_size, _pack(example).size), jnp.uint32)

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

    def choices(self, words: jax.Array, steps: jax.Array) -> jax.Array:
        return noise.below(words, jnp.minimum(steps, self.buffer_size)).reshape(self.batches, -1)

    def batch(self, memory: jax.Array, rollout: Transition, choice: jax.Array) -> Transition:
        return _unpack(memory.at[choice].get(mode="promise_in_bounds", wrap_negative_indices=False), rollout)
