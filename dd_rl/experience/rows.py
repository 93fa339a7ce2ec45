"""Transitions as rows of 32-bit words, so that keeping or fetching one is a single copy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dd_rl.deferred import jax, jnp

_BITS = np.arange(32, dtype=np.uint32)


def pack(transition: Any) -> jax.Array:
    """One row. A binary image takes a bit for each pixel, and other images a byte."""

    def words(field: jax.Array) -> jax.Array:
        if field.dtype == jnp.uint8:
            fours = jnp.pad(field.ravel(), (0, -field.size % 4)).reshape(-1, 4)
            return jax.lax.bitcast_convert_type(fours, jnp.uint32)
        if field.dtype != bool:
            return jax.lax.bitcast_convert_type(field.ravel(), jnp.uint32)
        bits = jnp.pad(field.ravel(), (0, -field.size % 32 if field.size > 1 else 0)).astype(jnp.uint32)
        return (bits.reshape(-1, 32) << _BITS).sum(1) if field.size > 1 else bits

    return jnp.concatenate([words(field) for field in jax.tree.leaves(transition)])


def unpack(rows: jax.Array, rollout: Any) -> Any:
    """Transitions `[row]`, with the fields of a `rollout` `[time, env]`."""
    start = 0

    def field(like: jax.Array) -> jax.Array:
        nonlocal start
        size = math.prod(like.shape[2:])
        count = math.ceil(size / 32) if like.dtype == bool else math.ceil(size * like.dtype.itemsize / 4)
        words, start = rows[:, start : start + count], start + count
        if like.dtype == bool:
            values = (words[..., None] >> _BITS & 1).reshape(len(rows), -1)[:, :size] > 0
        else:
            values = jax.lax.bitcast_convert_type(words, like.dtype).reshape(len(rows), -1)[:, :size]
        return values.reshape(len(rows), *like.shape[2:])

    return jax.tree.map(field, rollout)
