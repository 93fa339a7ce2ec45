"""Environments whose states can be listed, and whose optimal values are known."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import Environment

_TOLERANCE, _MAX_BACKUPS = 1e-6, 100_000
_BETWEEN_CHECKS = 16  # a check costs several backups


class Solvable(Environment):
    """What a fixed data set needs to cover the states evenly, or to have exact targets."""

    @abstractmethod
    def any_state(self, random_bits: jax.Array) -> tuple[Any, jax.Array]:
        """Like `reset`, but to any state in which an agent can come to act."""

    @abstractmethod
    def exact_targets(
        self, states: Any, actions: jax.Array, random_bits: jax.Array, gamma: float
    ) -> jax.Array:
        """Q* for each row, plus any label noise that a move with the row's random bits adds to its reward."""


def fixed_point(backup: Callable[[jax.Array], jax.Array], values: jax.Array) -> jax.Array:
    """Value iteration, until the values stop changing."""

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        count, old, _ = carry
        new = jax.lax.fori_loop(0, _BETWEEN_CHECKS, lambda _, values: backup(values), old)
        return count + _BETWEEN_CHECKS, new, jnp.abs(new - old).max()

    first = (0, jnp.asarray(values, jnp.float32), jnp.float32(jnp.inf))
    return jax.lax.while_loop(lambda carry: (carry[0] < _MAX_BACKUPS) & (carry[2] > _TOLERANCE), step, first)[
        1
    ]
