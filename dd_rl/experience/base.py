"""What the loop asks of a source of batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.envs import Environment
from dd_rl.experience.rows import pack, unpack

Memory = dict[str, Any]  # arrays by name. "buffer" is a ring in which step t is row t mod its length.


class Transition(NamedTuple):
    """Steps, with any leading axes. The fields after `truncated` are None unless something supplies them."""

    observation: jax.Array
    action: jax.Array
    reward: jax.Array
    next_observation: jax.Array  # where the step led, never the next episode's start
    terminated: jax.Array
    truncated: jax.Array
    next_action: Any = None  # from `EachStep(looks_ahead=True)`
    extras: Any = None  # from `Agent.extras`
    noise: Any = None  # `[..., Agent.loss_draws]` uniform numbers
    steps: Any = None  # with `n_step`: how many steps `reward` sums
    weight: Any = None  # with priorities: the importance weight of the row's loss
    row: Any = None  # with priorities: where in the buffer it came from

    def discount(self, gamma: float) -> Any:
        """The factor on the value of `next_observation`, however many steps away that is."""
        return gamma if self.steps is None else gamma**self.steps

    def weighted(self, losses: jax.Array) -> jax.Array:
        """Each row's loss, times its importance weight if it has one."""
        return losses if self.weight is None else self.weight * losses


@dataclass(frozen=True, kw_only=True)
class Experience(ABC):
    """One iteration collects a rollout, and then makes `updates` updates.

    The engine calls `init` once, `add` for each step or rollout, and `sample` and then `feedback` at
    each update.

    Args:
        rollout_steps: Steps of each environment in a rollout.
        num_envs: Copies of the environment in one run.
        looks_ahead: Whether each action is chosen a step early, before the update in between, as in SARSA.
        buffer_size: How many of the latest transitions to keep: a multiple of `num_envs`.
        warmup_steps: For how many steps `ready` is false. Until then, a chunk of steps takes less time.
    """

    rollout_steps: int = 1
    num_envs: int = 1
    looks_ahead: bool = False
    buffer_size: int = 0
    warmup_steps: int = 0

    # Whether each step is kept as it happens, so that a run can stop in the middle of a rollout.
    stepwise: ClassVar[bool] = False
    acts: ClassVar[bool] = True  # if not, `data_set` stands for each rollout, and the clock counts updates
    feedback_keys: ClassVar[tuple[str, ...]] = ()  # the parts of the memory that `feedback` changes

    def bound(self, env: Environment) -> Experience:
        """This source, as it works in `env`."""
        return self

    @property
    def stride(self) -> int:
        """Environment steps in one iteration."""
        return self.rollout_steps * self.num_envs

    @property
    def updates(self) -> int:
        """Updates in one iteration."""
        return 1

    @property
    @abstractmethod
    def batch_rows(self) -> int:
        """Transitions in one update's batch."""

    @property
    def draws(self) -> int:
        """Random integers that `choices` needs in one iteration."""
        return 0

    def init(
        self, example: Transition, env: Environment, seed: jax.Array, gamma: float
    ) -> tuple[Memory, Any]:
        """The memory before the first step, and the code of any fault that was met in filling it.

        Args:
            example: One transition, with no leading axis.
            env: The run's environment.
            seed: The run's seed.
            gamma: The agent's discount.
        """
        if not self.buffer_size:
            return {}, None
        return {"buffer": jnp.zeros((self.buffer_size, pack(example).size), jnp.uint32)}, None

    def add(self, memory: Memory, transition: Transition, step: jax.Array, live: jax.Array) -> Memory:
        """Keep some consecutive transitions, which do not pass the buffer's end.

        Args:
            memory: As it was.
            transition: One for each environment, from one step or from each of a rollout's in turn.
            step: The run's steps before these.
            live: For all or for each. Where it is false, the run stood still, and nothing is to be kept.
        """
        if not self.buffer_size:
            return memory
        rows = pack(transition)[None] if transition.reward.size == 1 else jax.vmap(pack)(transition)
        buffer, position = memory["buffer"], step % self.buffer_size
        old = jax.lax.dynamic_slice_in_dim(buffer, position, len(rows))
        rows = jnp.where(jnp.reshape(live, (-1, 1)), rows, old)
        return memory | {"buffer": jax.lax.dynamic_update_slice_in_dim(buffer, rows, position, 0)}

    def ready(self, steps: jax.Array) -> jax.Array | None:
        """Whether to learn with `steps` steps in the memory; None for always."""
        return None

    def choices(self, random_bits: jax.Array, end: jax.Array, since: jax.Array | None = None) -> jax.Array:
        """For each of an iteration's updates, whatever `sample` needs to pick its rows.

        Args:
            random_bits: `draws` random integers.
            end: The run's steps so far.
            since: The first step that may be used, if an intervention has emptied the memory.
        """
        return random_bits.reshape(self.updates, self.draws // self.updates)

    @abstractmethod
    def sample(self, memory: Memory, rollout: Transition, choice: jax.Array, end: jax.Array) -> Transition:
        """One update's batch.

        Args:
            memory: The run's.
            rollout: The latest one, `[time, env]`.
            choice: This update's row of `choices`.
            end: The run's steps so far.
        """

    def feedback(self, memory: Memory, batch: Transition, td_errors: jax.Array, live: jax.Array) -> Memory:
        """The parts of the memory under `feedback_keys`, after an update.

        Args:
            memory: As it was.
            batch: What the update learned from.
            td_errors: The agent's, before the update, with the batch's rows on the last axis.
            live: If false, the run is standing still, and they must stay as they are.
        """
        return {}

    def emptied(self, memory: Memory) -> Memory:
        """The parts under `feedback_keys`, once an intervention has discarded all transitions so far."""
        return {}

    def any_rows(self, random_bits: jax.Array, end: jax.Array, since: jax.Array | None = None) -> jax.Array:
        """For each random integer, a row drawn evenly from those that hold a step from `since` to `end`."""
        if since is None:
            return noise.below(random_bits, jnp.minimum(end, self.buffer_size))
        return (since + self.any_rows(random_bits, end - since)) % self.buffer_size

    def recall(self, memory: Memory, rollout: Transition, rows: jax.Array) -> Transition:
        """The transitions in these `rows` of the memory. `rollout` gives only their shapes."""
        found = memory["buffer"].at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return unpack(found, rollout._replace(extras=None))

    def data_set(self, memory: Memory) -> Transition | None:
        """All that it will ever learn from, if that is fixed."""
        return None

    def whole(self, rollout: Transition) -> Transition:
        """All of a rollout, with the leading axes that batches have."""
        return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), rollout)
