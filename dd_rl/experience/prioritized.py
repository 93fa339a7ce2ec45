"""Prioritised replay (Schaul and others, 2016), in its proportional form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.envs import Environment
from dd_rl.experience import sum_tree
from dd_rl.experience.base import Memory, Transition
from dd_rl.experience.replay import Replay

_LEAST_ERROR = 1e-6  # so that every row can be drawn again


@dataclass(frozen=True, kw_only=True)
class PrioritizedReplay(Replay):
    """Draws a transition in proportion to a power of its last TD error. A new one gets the greatest so far.

    The agent must have `td_errors`, and its loss should use `batch.weighted`. It is a `Replay`.

    Args:
        priority_exponent: That power.
        importance_exponent: A row's weight is its priority to minus this power, over the batch's greatest.
    """

    priority_exponent: float = 0.6
    importance_exponent: float = 0.4
    # `buffer_size` as it was asked for. A short budget shrinks the buffer, and must not change the draws.
    capacity: int = 0

    feedback_keys: ClassVar[tuple[str, ...]] = ("priorities", "greatest_priority")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "capacity", max(self.capacity, self.buffer_size))

    @property
    def draws(self) -> int:
        return self.batches * self.batch_size * len(sum_tree.level_sizes(self.capacity))

    def init(
        self, example: Transition, env: Environment, seed: jax.Array, gamma: float
    ) -> tuple[Memory, Any]:
        memory, fault = super().init(example, env, seed, gamma)
        return memory | self.emptied(memory), fault

    def emptied(self, memory: Memory) -> Memory:
        return {"priorities": sum_tree.empty(self.capacity), "greatest_priority": jnp.float32(1)}

    def add(self, memory: Memory, transition: Transition, step: jax.Array, live: jax.Array) -> Memory:
        rows = step % self.buffer_size + jnp.arange(transition.reward.size)
        tree = sum_tree.with_priorities(memory["priorities"], rows, memory["greatest_priority"], live)
        return super().add(memory, transition, step, live) | {"priorities": tree}

    def choices(self, random_bits: jax.Array, end: jax.Array, since: jax.Array | None = None) -> jax.Array:
        return noise.uniform(random_bits).reshape(self.batches, self.batch_size, -1)

    def sample(self, memory: Memory, rollout: Transition, choice: jax.Array, end: jax.Array) -> Transition:
        rows = sum_tree.sample(memory["priorities"], choice)
        priorities = sum_tree.priorities(memory["priorities"], rows)
        weight = (priorities.min() / priorities) ** self.importance_exponent
        return super().sample(memory, rollout, rows, end)._replace(weight=weight, row=rows)

    def feedback(self, memory: Memory, batch: Transition, td_errors: jax.Array, live: jax.Array) -> Memory:
        errors = jnp.abs(td_errors).reshape(-1, self.batch_size).mean(0)
        priorities, greatest = (errors + _LEAST_ERROR) ** self.priority_exponent, memory["greatest_priority"]
        return {
            "priorities": sum_tree.with_priorities(memory["priorities"], batch.row, priorities, live),
            "greatest_priority": jnp.where(live, jnp.maximum(greatest, priorities.max()), greatest),
        }
