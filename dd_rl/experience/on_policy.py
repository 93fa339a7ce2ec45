"""Learning from the latest rollout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dd_rl.deferred import jax, jnp
from dd_rl.experience.base import Experience, Transition


@dataclass(frozen=True, kw_only=True)
class OnPolicy(Experience):
    """The batch is the rollout itself: `[rollout_steps, num_envs]`."""

    @property
    def batch_rows(self) -> int:
        return self.stride

    def batch(self, memory: Any, rollout: Transition, choice: jax.Array) -> Transition:
        return rollout

    def whole(self, rollout: Transition) -> Transition:
        return rollout


@dataclass(frozen=True, kw_only=True)
class Minibatches(Experience):
    """Each epoch shuffles the rollout, and cuts it into equal batches."""

    epochs: int
    minibatches: int

    @property
    def updates(self) -> int:
        return self.epochs * self.minibatches

    @property
    def batch_rows(self) -> int:
        return self.stride // self.minibatches

    @property
    def words(self) -> int:
        return self.epochs * self.stride

    def choices(self, words: jax.Array, steps: jax.Array, since: jax.Array | None = None) -> jax.Array:
        return jnp.argsort(words.reshape(self.epochs, -1)).reshape(self.updates, -1)

    def batch(self, memory: Any, rollout: Transition, choice: jax.Array) -> Transition:
        return jax.tree.map(lambda field: field[choice], self.whole(rollout))
