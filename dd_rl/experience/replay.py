"""Uniform replay from a ring buffer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

from dd_rl.deferred import jax
from dd_rl.experience.base import Experience, Transition


@dataclass(frozen=True, kw_only=True)
class Replay(Experience):
    """`batches` updates follow every `rollout_steps` steps of the run's one environment."""

    batch_size: int
    buffer_size: int = field()  # with no default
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

    def ready(self, steps: jax.Array) -> jax.Array:
        return steps > self.warmup_steps

    def choices(self, words: jax.Array, steps: jax.Array, since: jax.Array | None = None) -> jax.Array:
        return self.any_rows(words, steps, since).reshape(self.batches, -1)

    def batch(self, memory: jax.Array, rollout: Transition, choice: jax.Array) -> Transition:
        return self.recall(memory, rollout, choice)
