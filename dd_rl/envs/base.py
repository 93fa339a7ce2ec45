"""What the engine asks of an environment."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

from dd_rl.deferred import jax
from dd_rl.settings import Named
from dd_rl.spaces import Spaces


class Outcome(NamedTuple):
    """One step's result. After an episode's end, `state` and `observation` begin the next one."""

    state: Any
    observation: jax.Array
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    final_observation: jax.Array  # where the step led, before any reset


class Environment(Named):
    """One copy of an environment. The engine batches it."""

    words: ClassVar[int] = 2  # random 32-bit words for a reset or a step

    @abstractmethod
    def spaces(self) -> Spaces: ...

    @abstractmethod
    def time_limit(self) -> int:
        """The most steps that an episode can have."""

    @abstractmethod
    def reset(self, words: jax.Array) -> tuple[Any, jax.Array]:
        """A first state and its observation."""

    @abstractmethod
    def step(self, state: Any, action: jax.Array, words: jax.Array) -> Outcome: ...
