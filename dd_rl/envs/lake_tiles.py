"""A procedural lake's levels inside the compiled program, and what an agent sees of one."""

from __future__ import annotations

import numpy as np

from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import look_up
from dd_rl.envs.lake_levels import Rows

_SIGHT = 2
WINDOW = 2 * _SIGHT + 1


def rows_at(rows: Rows, places: jax.Array) -> jax.Array:
    """`[..., row]`: the levels at these places in a pool."""
    return look_up(rows, places[..., None] * rows.shape[1] + np.arange(rows.shape[1])).astype(jnp.int32)


def by_tile(rows: jax.Array) -> jax.Array:
    """From bits `[..., row]` to flags `[tile, ...]`."""
    bits = rows[..., None] >> np.arange(rows.shape[-1]) & 1
    return jnp.moveaxis(bits.reshape(*rows.shape[:-1], -1) > 0, -1, 0)


def observe(holes: jax.Array, tile: jax.Array) -> jax.Array:
    """The holes in the 5×5 window, where nothing off the map is one; then row and column, from 0 to 1."""
    size = len(holes)
    row, column = jax.lax.div(tile, size), jax.lax.rem(tile, size)
    # The window as the bits of one number, from which a single vectorised loop then makes the observation.
    lines = jnp.arange(size) - row + _SIGHT
    seen = (holes << _SIGHT >> column & (1 << WINDOW) - 1) << WINDOW * lines.clip(0, WINDOW - 1)
    window = jnp.where((lines >= 0) & (lines < WINDOW), seen, 0).sum()
    place = jnp.arange(WINDOW**2 + 2)
    position = jnp.where(place == WINDOW**2, row / (size - 1), column / (size - 1))
    return jnp.where(place < WINDOW**2, window >> place & 1, position)
