"""Learning from the latest rollout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dd_rl.deferred import jax
from dd_rl.experience.base import Experience, Transition


@dataclass(frozen=True, kw_only=True)
class OnPolicy(Experience):
    """The batch is the rollout itself: `[rollout_steps, num_envs]`."""

    @property
    def batch_rows(self) -> int:
        return self.stride

    def batch(self, memory: Any, rollout: Transition, steps: jax.Array, words: jax.Array) -> Transition:
        return rollout
