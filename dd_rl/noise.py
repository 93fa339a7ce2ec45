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
    LEVELS = 16
    DATA = 17
    PARAMETERS = 1 << 16  # and upwards: one stream for each parameter array


Words = dict[Stream, "jax.Array"]


def hashed(seed: jax.Array, stream: ArrayLike, clock: ArrayLike, slot: ArrayLike) -> list[jax.Array]:
    """Two random 32-bit words for each element of the broadcast arguments."""
    from jax.extend.random import threefry2x32_p

    words = [jnp.asarray(each).astype(jnp.uint32) for each in (seed, stream, clock, slot)]
    words[1] += 0 * words[0]  # on the CPU, `vmap` must batch both halves of the key or neither
    return threefry2x32_p.bind(*jnp.broadcast_arrays(*words))


def draw(seed: jax.Array, clocks: jax.Array, words: Mapping[Stream, int]) -> Words:
    """For each stream, the given number of random words at each clock: `[clock, word]`."""
    pairs = np.array([(count + 1) // 2 for count in words.values()])
    slots = np.concatenate([np.arange(count) for count in pairs])
    both = hashed(seed, np.repeat(list(words), pairs), clocks[:, None], slots)
    block = jnp.stack(both, axis=-1).reshape(len(clocks), -1)
    starts = 2 * (np.cumsum(pairs) - pairs)
    return {
        stream: block[:, start : start + count]
        for (stream, count), start in zip(words.items(), starts, strict=True)
    }


def draw_on(
    seed: jax.Array, stream: Stream, clock: jax.Array, first_slot: jax.Array, words: Mapping[Stream, int]
) -> Words:
    """The given numbers of words, all from one clock of `stream`, in place of their own streams'."""
    block = hashed(seed, stream, clock, first_slot + jnp.arange(sum(words.values()), dtype=jnp.uint32))[0]
    return dict(zip(words, jnp.split(block, np.cumsum(list(words.values()))[:-1]), strict=True))


def uniform(words: jax.Array) -> jax.Array:
    """Uniform numbers strictly between 0 and 1."""
    return ((words >> 9).astype(jnp.float32) + 0.5) * 2.0**-23


def below(words: jax.Array, bound: jax.Array | int) -> jax.Array:
    """Uniform integers from 0 to `bound` - 1. The bias is at most `bound` / 2^32."""
    return jax.lax.rem(words, jnp.asarray(bound).astype(jnp.uint32)).astype(jnp.int32)


def key(words: jax.Array) -> jax.Array:
    """A `jax.random` key from two words, for code that draws its own numbers."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def key_at(seed: jax.Array, stream: Stream, clock: jax.Array) -> jax.Array:
    return key(draw(seed, clock[None], {stream: 2})[stream][0])
