"""Random numbers as a pure function of (seed, stream, clock, slot).

This is Threefry used as its authors intended: the key is (seed, stream) and the counter is
(clock, slot). No generator state is carried, so nothing but a run's own clock can affect its draws,
and one call covers a whole block of steps.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from dd_rl.deferred import jax, jnp


class Stream(IntEnum):
    """Changing a number here changes every result."""

    RESET = 0
    ENVIRONMENT = 1
    ACTION = 2
    BATCH = 3
    HELD_OUT = 4
    LOSS = 5
    NEXT_ACTION = 6
    EVALUATION = 7
    PROBE = 8
    REFERENCE = 9
    INTERVENTION = 10
    HELD_OUT_STEP = 11
    EXTRA_UPDATES = 12
    RECENT = 13
    LEVELS = 16
    DATA = 17
    PARAMETERS = 1 << 16  # and upwards: one stream for each parameter array


RandomBits = dict[Stream, "jax.Array"]


def hashed(seed: jax.Array, stream: ArrayLike, clock: ArrayLike, slot: ArrayLike) -> list[jax.Array]:
    """Two random 32-bit integers that `random_bits` holds, for each element of the broadcast arguments."""
    from jax.extend.random import threefry2x32_p

    inputs = [jnp.asarray(each).astype(jnp.uint32) for each in (seed, stream, clock, slot)]
    inputs[1] += 0 * inputs[0]  # on the CPU, `vmap` must batch both halves of the key or neither
    return threefry2x32_p.bind(*jnp.broadcast_arrays(*inputs))


def draw(seed: jax.Array, clocks: jax.Array, counts: Mapping[Stream, int]) -> RandomBits:
    """For each stream, so many random 32-bit integers at each clock: `[clock, draw]`."""
    pairs = np.array([(count + 1) // 2 for count in counts.values()])
    slots = np.concatenate([np.arange(count) for count in pairs])
    both = hashed(seed, np.repeat(list(counts), pairs), clocks[:, None], slots)
    block = jnp.stack(both, axis=-1).reshape(len(clocks), -1)
    starts = 2 * (np.cumsum(pairs) - pairs)
    return {
        stream: block[:, start : start + count]
        for (stream, count), start in zip(counts.items(), starts, strict=True)
    }


def draw_on(
    seed: jax.Array, stream: Stream, clock: jax.Array, first_slot: jax.Array, counts: Mapping[Stream, int]
) -> RandomBits:
    """So many random integers, all from one clock of `stream`, in place of their own streams'."""
    block = hashed(seed, stream, clock, first_slot + jnp.arange(sum(counts.values()), dtype=jnp.uint32))[0]
    return dict(zip(counts, jnp.split(block, np.cumsum(list(counts.values()))[:-1]), strict=True))


def uniform(random_bits: jax.Array) -> jax.Array:
    """Uniform numbers strictly between 0 and 1."""
    return ((random_bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-23


def below(random_bits: jax.Array, bound: jax.Array | int) -> jax.Array:
    """Uniform integers from 0 to `bound` - 1. The bias is at most `bound` / 2^32."""
    return jax.lax.rem(random_bits, jnp.asarray(bound).astype(jnp.uint32)).astype(jnp.int32)


def key(random_bits: jax.Array) -> jax.Array:
    """A `jax.random` key from two random integers, for code that draws its own numbers."""
    return jax.random.wrap_key_data(random_bits, impl="threefry2x32")


def key_at(seed: jax.Array, stream: Stream, clock: jax.Array) -> jax.Array:
    return key(draw(seed, clock[None], {stream: 2})[stream][0])
