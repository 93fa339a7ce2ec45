"""Dynamic programming on many lakes of one size, inside the compiled program.

Levels are the last axis of every array, so that each operation is a vector one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dd_rl.deferred import jax, jnp
from dd_rl.envs.frozen_lake import lake_mdp
from dd_rl.envs.solvable import fixed_point


def next_tiles(size: int) -> np.ndarray:
    """`[tile, direction]`: where a move leads if it does not slip."""
    return lake_mdp(("F" * size,) * size, slippery=False).next_state[..., 0]


@dataclass(frozen=True)
class Lakes:
    holes: jax.Array  # [tile, level]
    slip: float  # the chance of moving sideways

    def optimal_action_values(self, gamma: float) -> jax.Array:
        """Q* `[action, tile, level]`, with no time limit. Only live tiles' values mean anything."""

        def action_values(values: jax.Array) -> list[jax.Array]:
            return self._slipped(self._neighbours(values))

        def backup(values: jax.Array) -> jax.Array:
            left, down, right, up = action_values(values)
            return self._on_arrival(gamma * jnp.maximum(jnp.maximum(left, down), jnp.maximum(right, up)))

        return jnp.stack(action_values(fixed_point(backup, self._on_arrival(0.0))))

    def success(self, policy: jax.Array, steps: int) -> jax.Array:
        """For each level, the chance that `policy` `[action, tile, level]` reaches the goal in `steps`."""
        chances = self._slipped(list(policy))

        def backup(_: int, values: jax.Array) -> jax.Array:
            return self._on_arrival(self._after_a_move(chances, values))

        return jax.lax.fori_loop(0, steps, backup, self._on_arrival(0.0))[0]

    def policy_values(self, policy: jax.Array, gamma: float) -> jax.Array:
        """A policy's discounted values `[tile, level]`, with no time limit. Only live tiles' mean anything.

        Args:
            policy: The chance of each action, as `[action, tile, level]`.
            gamma: The discount.
        """
        chances = self._slipped(list(policy))

        def backup(values: jax.Array) -> jax.Array:
            return self._on_arrival(gamma * self._after_a_move(chances, values))

        return self._after_a_move(chances, fixed_point(backup, self._on_arrival(0.0)))

    def _after_a_move(self, chances: list[jax.Array], values: jax.Array) -> jax.Array:
        """The expected value of the next tile, given the chance of moving in each direction."""
        terms = [chance * each for chance, each in zip(chances, self._neighbours(values), strict=True)]
        return sum(terms[1:], terms[0])

    def _on_arrival(self, onward: jax.Array | float) -> jax.Array:
        """What stepping onto each tile is worth, if going on from it is worth `onward`."""
        tiles = len(self.holes)
        return jnp.where(jnp.arange(tiles)[:, None] == tiles - 1, 1.0, jnp.where(self.holes, 0.0, onward))

    def _neighbours(self, values: jax.Array) -> list[jax.Array]:
        return [values[tiles] for tiles in next_tiles(math.isqrt(len(values))).T]

    def _slipped(self, by_direction: list[jax.Array]) -> list[jax.Array]:
        """Turns moves' values into actions' and, as slips are symmetric, actions' chances into moves'."""
        if not self.slip:
            return by_direction
        return [
            (1 - self.slip) * ahead + self.slip / 2 * (by_direction[index - 1] + by_direction[index - 3])
            for index, ahead in enumerate(by_direction)
        ]
