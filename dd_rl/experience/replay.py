"""Uniform replay from a ring buffer, of one step or of several."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from dd_rl.deferred import jax, jnp
from dd_rl.errors import InputError
from dd_rl.experience.base import Experience, Memory, Transition
from dd_rl.settings import divide_up


@dataclass(frozen=True, kw_only=True)
class Replay(Experience):
    """`batches` updates follow every `rollout_steps` steps of each of the run's environments.

    Args:
        batch_size: Transitions in each update.
        buffer_size: How many of the latest transitions to keep. It is rounded up to a multiple of `num_envs`.
        warmup_steps: Steps before the first update.
        batches: Updates after each rollout.
        n_step: The most steps that a sampled transition spans. Its `steps` says how many it does.
        gamma: The discount of the rewards within those steps. It is needed if `n_step` is above 1.
    """

    batch_size: int
    buffer_size: int = field()  # with no default
    warmup_steps: int = field()
    batches: int = 1
    n_step: int = 1
    gamma: float | None = None

    stepwise: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.n_step > 1 and self.gamma is None:
            raise InputError("Replay needs `gamma` to sum the rewards of n_step steps; pass the agent's")
        object.__setattr__(self, "buffer_size", divide_up(self.buffer_size, self.num_envs) * self.num_envs)

    @property
    def updates(self) -> int:
        return self.batches

    @property
    def batch_rows(self) -> int:
        return self.batch_size

    @property
    def draws(self) -> int:
        return self.batches * self.batch_size

    def ready(self, steps: jax.Array) -> jax.Array:
        return steps > self.warmup_steps

    def choices(self, random_bits: jax.Array, end: jax.Array, since: jax.Array | None = None) -> jax.Array:
        return self.any_rows(random_bits, end, since).reshape(self.batches, -1)

    def sample(self, memory: Memory, rollout: Transition, choice: jax.Array, end: jax.Array) -> Transition:
        if self.n_step == 1:
            return self.recall(memory, rollout, choice)
        return self._spanning(memory, rollout, choice, end)

    def _spanning(self, memory: Memory, rollout: Transition, rows: jax.Array, end: jax.Array) -> Transition:
        """From each row, up to the `n_step`th step, its episode's end, or the newest step of all."""
        ahead = np.arange(self.n_step)
        onward = (rows[:, None] + ahead * self.num_envs) % self.buffer_size
        path = self.recall(memory, rollout, onward.ravel())
        reward, ended = path.reward.reshape(onward.shape), path.terminated | path.truncated
        # Past the newest row lies the oldest, which belongs to another time.
        newest = (end - 1 - rows[:, None]) % self.buffer_size // self.num_envs == ahead
        last = jnp.where(ended.reshape(onward.shape) | newest, ahead, self.n_step - 1).min(-1)

        final = self.recall(memory, rollout, (rows + last * self.num_envs) % self.buffer_size)
        first = self.recall(memory, rollout, rows)
        return final._replace(
            observation=first.observation,
            action=first.action,
            reward=jnp.where(ahead <= last[:, None], jnp.asarray(self.gamma) ** ahead * reward, 0).sum(-1),
            steps=last + 1,
        )
