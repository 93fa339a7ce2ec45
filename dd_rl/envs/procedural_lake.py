"""Frozen lakes drawn at random, with an observation that means the same in all of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import PlainValidator, PrivateAttr, model_validator

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.distributions import normal
from dd_rl.envs.base import Behaviour, Outcome, look_up
from dd_rl.envs.lake_generalization import METRICS, generalization
from dd_rl.envs.lake_levels import Pool, Split, level_pool
from dd_rl.envs.lake_solver import Lakes, next_tiles
from dd_rl.envs.lake_tiles import WINDOW, by_tile, observe, rows_at
from dd_rl.envs.solvable import Solvable
from dd_rl.metric import Metric
from dd_rl.settings import Count, Flag, Fraction, NonNegative, Whole, mistake, whole_number
from dd_rl.spaces import Box, Discrete, Spaces

_POOL, _SHIFTED_POOL = 1 << 14, 1 << 12  # they are constants of the program, and so slow its compiling
_SOLVED_AT_ONCE = 1024
_SLIP, _LEVEL, _NOISE, _TILE = range(4)  # what each random integer decides


def _checked_slip(value: Any) -> bool | float:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if not isinstance(value, int | float | np.number) or not 0 <= value <= 1:
        raise ValueError(f"should be true, false, or the chance of a slip from 0 to 1, not {value!r:.60}")
    return float(value)


class ProceduralLake(Solvable):
    """Random solvable lakes, seen through a 5×5 window, with held-out levels to test on.

    `level_seed` fixes a pool of distinct levels, and a run's seed fixes a walk round it. The training
    levels lie ahead on that walk and the held-out ones behind, so they never meet, and neither set
    depends on the size of the other. The state is (place in the pool, tile, time).
    """

    size: Annotated[int, whole_number(3, 16), Whole] = 6
    hole_density: Fraction = 0.2
    slippery: Annotated[Any, PlainValidator(_checked_slip)] = False
    levels: Annotated[int, whole_number(1, 10_000), Whole] = 100
    test_levels: Annotated[int, whole_number(1, _SHIFTED_POOL), Whole] = 64
    level_seed: Annotated[int, whole_number(0, 2**32 - 1), Whole] = 0
    shared_levels: Flag = False
    reward_noise: NonNegative = 0.0
    dense_hole_density: Fraction | None = None
    large_size: Annotated[int, whole_number(4, 24), Whole] | None = None
    max_steps_in_episode: Count | None = None

    draws: ClassVar[int] = 4
    compile_cost: ClassVar[int] = 3  # its solvers outweigh the rest
    constants: ClassVar[frozenset[str]] = frozenset({"hole_density", "dense_hole_density", "slippery"})
    has_test_levels: ClassVar[bool] = True
    metrics: ClassVar[Mapping[str, Metric]] = METRICS

    _walk: Any = PrivateAttr(None)  # two random bits, from `for_seed`

    @model_validator(mode="after")
    def _enough_levels(self) -> Self:
        if self._size("large") <= self.size:
            raise mistake("large_size", f"should be above size, which is {self.size}")
        pool, needed = self.pool("train"), self.levels + self.test_levels
        if len(pool) < 2:
            fix = "raise" if self._holes("train") == 0 else "lower"
            raise mistake("hole_density", f"{self._scarcity('train')}; {fix} it")
        if len(pool) < needed:
            fix = "lower levels or test_levels, or change size or hole_density"
            raise mistake(
                "levels", f"with test_levels, needs {needed:,}, but {self._scarcity('train')}; {fix}"
            )
        if self._holes("dense") <= self._holes("train"):
            raise mistake("dense_hole_density", "gives no more holes than hole_density; raise it")
        if not self.pool("dense"):
            raise mistake("dense_hole_density", f"{self._scarcity('dense')}; lower it, or hole_density")
        if not self.pool("large"):
            raise mistake("large_size", f"{self._scarcity('large')}; lower it, or hole_density")
        return self

    def _scarcity(self, split: Split) -> str:
        pool = self.pool(split)
        kind = f"{pool.size}×{pool.size} levels with {self._holes(split)} holes"
        return (
            f"the distinct solvable {kind}{'' if pool.complete else ' that were found'} number {len(pool):,}"
        )

    def _size(self, split: Split) -> int:
        return (self.large_size or self.size * 3 // 2) if split == "large" else self.size

    def _holes(self, split: Split) -> int:
        tiles = self._size(split) ** 2 - 2
        holes = round(self.hole_density * tiles)
        if split != "dense":
            return holes
        if self.dense_hole_density is None:
            return min(tiles, holes + max(1, round(0.1 * tiles)))
        return round(self.dense_hole_density * tiles)

    def pool(self, split: Split) -> Pool:
        capacity = _POOL if split in ("train", "test") else _SHIFTED_POOL
        return level_pool(self._size(split), self._holes(split), self.level_seed, capacity)

    def numbers(self) -> dict[str, float]:
        # A count, but it shapes nothing in the program.
        return {**super().numbers(), "levels": self.levels}

    def for_seed(self, seed: jax.Array | int) -> Self:
        env = self.model_copy()
        env._walk = noise.hashed(jnp.uint32(0 if self.shared_levels else seed), noise.Stream.LEVELS, 0, 0)
        return env

    def places(self, split: Split, numbers: Any) -> jax.Array:
        """Where the run's levels with these numbers are in the pool. A small shifted pool repeats."""
        pool, (first, stride) = self.pool(split), self._walk or self.for_seed(0)._walk
        count = jnp.uint32(len(pool))
        steps = (len(pool) - 1 - numbers if split == "test" else numbers).astype(jnp.uint32)
        stride = look_up(pool.strides, noise.below(stride, len(pool.strides)))
        return noise.below(jax.lax.rem(first, count) + stride * steps, count)

    def maps(self, split: Split = "train", seed: int = 0) -> list[tuple[str, ...]]:
        """The levels of the runs with this seed, each as a `map` for `FrozenLake`."""
        numbers = np.arange(self.levels if split == "train" else self.test_levels)

        @jax.jit
        def holes(seed: jax.Array) -> jax.Array:
            return by_tile(rows_at(self.pool(split).holes, self.for_seed(seed).places(split, numbers))).T

        tiles = np.where(holes(np.uint32(seed)), "H", "F")
        tiles[:, 0], tiles[:, -1] = "S", "G"
        return [tuple(map("".join, level.reshape(self._size(split), -1))) for level in tiles]

    @property
    def slip(self) -> float:
        return 2 / 3 if self.slippery is True else float(self.slippery)

    def spaces(self) -> Spaces:
        return Spaces(Box((WINDOW**2 + 2,)), Discrete(4))

    def time_limit(self, split: Split = "train") -> int:
        """By default no path is too long for it, and slippery ice gets as long as in `FrozenLake`."""
        size = self._size(split)
        if self.max_steps_in_episode:
            return self.max_steps_in_episode * size // self.size
        return 25 * size if self.slip else size * size

    def _training_place(self, random_bits: jax.Array) -> jax.Array:
        return self.places("train", noise.below(random_bits[_LEVEL], self.levels))

    def _standing(self, place: jax.Array, tile: jax.Array, time: Any = 0) -> tuple[jax.Array, jax.Array]:
        return jnp.stack([place, tile, time]), observe(rows_at(self.pool("train").holes, place), tile)

    def reset(self, random_bits: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self._standing(self._training_place(random_bits), jnp.int32(0))

    def test_reset(self, random_bits: jax.Array) -> tuple[jax.Array, jax.Array]:
        place = self.places("test", noise.below(random_bits[_LEVEL], self.test_levels))
        return self._standing(place, jnp.int32(0))

    def any_state(self, random_bits: jax.Array) -> tuple[jax.Array, jax.Array]:
        place = self._training_place(random_bits)
        counts = by_tile(rows_at(self.pool("train").live, place)).cumsum()
        return self._standing(place, (counts <= noise.below(random_bits[_TILE], counts[-1])).sum())

    def move(self, state: jax.Array, action: jax.Array, random_bits: jax.Array) -> Outcome:
        place, tile, time = state[0], state[1], state[2] + 1
        if self.slip:
            chance = noise.uniform(random_bits[_SLIP])
            action = (action + jnp.where(chance < self.slip / 2, 1, jnp.where(chance < self.slip, 3, 0))) & 3
        tile = look_up(next_tiles(self.size), 4 * tile + action)
        state, observation = self._standing(place, tile, time)
        won, fell = tile == self.size**2 - 1, observation[WINDOW**2 // 2] > 0
        return Outcome(
            state, observation, won + self._noise(random_bits), won | fell, time >= self.time_limit()
        )

    def _noise(self, random_bits: jax.Array) -> jax.Array:
        return self.reward_noise * normal(noise.uniform(random_bits[..., _NOISE]))

    def measure(self, behaviour: Behaviour) -> dict[str, jax.Array]:
        return generalization(self, behaviour)

    def exact_targets(
        self, states: jax.Array, actions: jax.Array, random_bits: jax.Array, gamma: float
    ) -> jax.Array:
        def solve(rows: jax.Array) -> jax.Array:
            place, tile, _, action = rows.T
            lakes = Lakes(by_tile(rows_at(self.pool("train").holes, place)), self.slip)
            return lakes.optimal_action_values(gamma)[action, tile, jnp.arange(len(rows))]

        count = len(actions)
        width = min(count, _SOLVED_AT_ONCE)
        rows = jnp.pad(jnp.column_stack([states, actions]), ((0, -count % width), (0, 0)))
        return jax.lax.map(solve, rows.reshape(-1, width, 4)).ravel()[:count] + self._noise(random_bits)
