"""What the loop asks of a source of batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.envs import Environment
from dd_rl.experience.rows import pack, unpack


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
    # How many of the latest transitions to keep: a multiple of `num_envs`. Step t is row t mod this.
    buffer_size: int = 0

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
        return jnp.zeros((self.buffer_size, pack(example).size), jnp.uint32) if self.buffer_size else ()

    def first_memory(self, example: Transition, env: Environment, seed: jax.Array, gamma: float) -> Any:
        """The memory before the first step, and the code of any fault that was met in filling it."""
        return self.empty_memory(example), None

    def remember(self, memory: Any, transition: Transition, step: jax.Array, live: jax.Array) -> Any:
        """Keep one step's transitions `[num_envs]`, unless the run is not `live`."""
        if not self.buffer_size:
            return memory
        rows = pack(transition)[None] if self.num_envs == 1 else jax.vmap(pack)(transition)
        position = step % self.buffer_size
        old = jax.lax.dynamic_slice_in_dim(memory, position, self.num_envs)
        return jax.lax.dynamic_update_slice_in_dim(memory, jnp.where(live, rows, old), position, 0)

    def any_rows(self, words: jax.Array, steps: jax.Array, since: jax.Array | None = None) -> jax.Array:
        """For each word, a uniformly drawn row of those that still hold a step from `since` to `steps`."""
        if since is None:
            return noise.below(words, jnp.minimum(steps, self.buffer_size))
        return (since + self.any_rows(words, steps - since)) % self.buffer_size

    def recall(self, memory: jax.Array, rollout: Transition, rows: jax.Array) -> Transition:
        found = memory.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return unpack(found, rollout._replace(extras=None))

    def ready(self, steps: jax.Array) -> jax.Array | None:
        """Whether to learn with `steps` steps behind it; None for always."""
        return None

    def choices(self, words: jax.Array, steps: jax.Array, since: jax.Array | None = None) -> jax.Array:
        """For each update, whatever `batch` needs to pick its rows."""
        return words.reshape(self.updates, self.words // self.updates)

    @abstractmethod
    def batch(self, memory: Any, rollout: Transition, choice: jax.Array) -> Transition: ...

    def whole(self, rollout: Transition) -> Transition:
        """All of a rollout, with the leading axes that batches have."""
        return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), rollout)
