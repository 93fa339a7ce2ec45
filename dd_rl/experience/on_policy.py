"""Learning from the latest rollout."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from dd_rl.deferred import jax, jnp
from dd_rl.experience.base import Experience, Memory, Transition


def order_of(words: jax.Array) -> jax.Array:
    """`argsort` along the last axis. A CPU sorts plain numbers many times faster than pairs."""
    bits = (words.shape[-1] - 1).bit_length()
    if jax.default_backend() != "cpu" or not 0 < bits <= 16:
        return jnp.argsort(words)

    def by_low_bits(keys: jax.Array) -> jax.Array:
        tagged = keys << bits | jnp.arange(words.shape[-1], dtype=jnp.uint32)
        return (jnp.sort(tagged, stable=False) & (1 << bits) - 1).astype(jnp.int32)

    # A radix sort with two digits: the bits that fit beside a position, then the rest.
    along = partial(jnp.take_along_axis, axis=-1, mode="promise_in_bounds")
    first = by_low_bits(words)
    return along(first, by_low_bits(along(words, first) >> 32 - bits))


@dataclass(frozen=True, kw_only=True)
class OnPolicy(Experience):
    """The batch is the rollout itself: `[rollout_steps, num_envs]`. It takes `Experience`'s arguments."""

    @property
    def batch_rows(self) -> int:
        return self.stride

    def sample(self, memory: Memory, rollout: Transition, choice: jax.Array, end: jax.Array) -> Transition:
        return rollout

    def whole(self, rollout: Transition) -> Transition:
        return rollout


@dataclass(frozen=True, kw_only=True)
class Minibatches(Experience):
    """Each epoch shuffles the rollout, and cuts it into equal batches.

    Args:
        epochs: Passes over each rollout.
        minibatches: Updates in each pass.
    """

    epochs: int
    minibatches: int

    @property
    def updates(self) -> int:
        return self.epochs * self.minibatches

    @property
    def batch_rows(self) -> int:
        return self.stride // self.minibatches

    @property
    def draws(self) -> int:
        return self.epochs * self.stride

    def choices(self, random_bits: jax.Array, end: jax.Array, since: jax.Array | None = None) -> jax.Array:
        return order_of(random_bits.reshape(self.epochs, -1)).reshape(self.updates, -1)

    def sample(self, memory: Memory, rollout: Transition, choice: jax.Array, end: jax.Array) -> Transition:
        return jax.tree.map(lambda field: field[choice], self.whole(rollout))
