"""What the loop asks of a source of batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from dd_rl.deferred import jax


class Transition(NamedTuple):
    observation: jax.Array
    action: jax.Array
    reward: jax.Array
    next_observation: jax.Array  # where the step led, never the next episode's start
    terminated: jax.Array
    truncated: jax.Array


@dataclass(frozen=True, kw_only=True)
class Experience(ABC):
    """One iteration collects a rollout `[rollout_steps, num_envs]` and then learns."""

    rollout_steps: int = 1
    num_envs: int = 1

    # Whether each step is kept as it happens, so that a run can stop in the middle of a rollout.
    stepwise: ClassVar[bool] = False

    @property
    def stride(self) -> int:
        """Environment steps in one iteration."""
        return self.rollout_steps * self.num_envs

    @property
    @abstractmethod
    def batch_rows(self) -> int: ...

    @property
    def words(self) -> int:
        """Random words that `batch` needs in one iteration."""
        return 0

    def empty_memory(self, example: Transition) -> Any:
        return ()

    def remember(self, memory: Any, transition: Transition, step: jax.Array, live: jax.Array) -> Any:
        """Keep one step's transitions `[num_envs]`, unless the run is not `live`."""
        return memory

    def ready(self, steps: jax.Array) -> jax.Array | None:
        """Whether to learn after `steps` steps; None for always."""
        return None

    @abstractmethod
    def batch(self, memory: Any, rollout: Transition, steps: jax.Array, words: jax.Array) -> Transition: ...
