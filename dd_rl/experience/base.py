"""What the loop asks of a source of batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from dd_rl.deferred import jax
from dd_rl.envs import Environment


class Transition(NamedTuple):
    """Steps, with any leading axes. The last three fields are there only for agents that ask for them."""

    observation: jax.Array
    action: jax.Array
    reward: jax.Array
    next_observation: jax.Array  # where the step led, never the next episode's start
    terminated: jax.Array
    truncated: jax.Array
    next_action: Any = None  # from `EachStep(looks_ahead=True)`
    extras: Any = None  # from `Agent.extras`
    noise: Any = None  # `[..., Agent.loss_draws]` uniform numbers


@dataclass(frozen=True, kw_only=True)
class Experience(ABC):
    """One iteration collects a rollout `[rollout_steps, num_envs]`, then makes `updates` updates."""

    rollout_steps: int = 1
    num_envs: int = 1
    # Whether each action is chosen a step early, before the update in between, as SARSA needs.
    looks_ahead: bool = False

    # Whether each step is kept as it happens, so that a run can stop in the middle of a rollout.
    stepwise: ClassVar[bool] = False

    def bound(self, env: Environment) -> Experience:
        """This source, as it works in `env`."""
        return self

    @property
    def stride(self) -> int:
        """Environment steps in one iteration."""
        return self.rollout_steps * self.num_envs

    @property
    def updates(self) -> int:
        return 1

    @property
    @abstractmethod
    def batch_rows(self) -> int: ...

    @property
    def words(self) -> int:
        """Random words that `choices` needs in one iteration."""
        return 0

    def empty_memory(self, example: Transition) -> Any:
        return ()

    def remember(self, memory: Any, transition: Transition, step: jax.Array, live: jax.Array) -> Any:
        """Keep one step's transitions `[num_envs]`, unless the run is not `live`."""
        return memory

    def ready(self, steps: jax.Array) -> jax.Array | None:
        """Whether to learn after `steps` steps; None for always."""
        return None

    def choices(self, words: jax.Array, steps: jax.Array) -> jax.Array:
        """For each update, whatever `batch` needs to pick its rows."""
        return words.reshape(self.updates, self.words // self.updates)

    @abstractmethod
    def batch(self, memory: Any, rollout: Transition, choice: jax.Array) -> Transition: ...
