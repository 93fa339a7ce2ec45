"""Learning from the latest rollout."""

from __future__ import annotations

from dataclasses import dataclass

from dd_rl.backends import backend
from dd_rl.deferred import jax
from dd_rl.experience.base import Experience, Memory, Transition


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
        return backend().argsort(random_bits.reshape(self.epochs, -1)).reshape(self.updates, -1)

    def sample(self, memory: Memory, rollout: Transition, choice: jax.Array, end: jax.Array) -> Transition:
        return jax.tree.map(lambda field: field[choice], self.whole(rollout))
