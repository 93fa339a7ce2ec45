"""Pools of distinct, solvable lakes. The start is the top left tile, and the goal the bottom right."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Split = Literal["train", "test", "dense", "large"]
Rows = NDArray[np.unsignedinteger]  # [level, row], with a bit for each column


@dataclass(frozen=True, eq=False)
class Pool:
    """Levels in a random order."""

    holes: Rows
    live: Rows  # the tiles, other than the goal, on which an agent can come to stand
    complete: bool  # whether every layout was tried

    def __len__(self) -> int:
        return len(self.holes)

    @property
    def size(self) -> int:
        return self.holes.shape[1]

    @cached_property
    def strides(self) -> NDArray[np.uint32]:
        """Steps with which a walk round the pool meets every level before it repeats one."""
        candidates = np.arange(1, len(self) + 1, dtype=np.uint32)
        return candidates[np.gcd(candidates, len(self)) == 1][:: 1 + len(self) // 4096]


@lru_cache(maxsize=64)
def level_pool(size: int, holes: int, seed: int, capacity: int) -> Pool:
    """Up to `capacity` levels, drawn evenly from the solvable ones with exactly `holes` holes.

    The count is exact because distinct levels with independent holes would be denser than asked for:
    the sparse ones are few, and run out.
    """
    # Unlike a Generator's methods, the raw stream is the same in every version of NumPy.
    random, tiles, tries = np.random.PCG64([seed, size, holes]), size * size - 2, 8 * capacity
    complete = math.comb(tiles, holes) <= tries
    layouts = _every_layout(tiles, holes, random) if complete else _some_layouts(tiles, holes, tries, random)
    grids = np.pad(layouts, ((1, 1), (0, 0))).reshape(size, size, -1)
    bits = (1 << np.arange(size)).astype(np.min_scalar_type(2**size - 1))
    rows = (grids * bits[:, None]).sum(1, dtype=bits.dtype)
    live = _flooded(~rows & bits.sum(dtype=bits.dtype), goal=bits[-1])
    solvable = np.flatnonzero(live[-1] & bits[-2] | live[-2] & bits[-1])
    levels = np.ascontiguousarray(rows.T[solvable])
    firsts = np.unique(levels.view(f"V{size * bits.itemsize}"), return_index=True)[1]
    kept = np.sort(firsts)[:capacity]
    return Pool(levels[kept], live.T[solvable[kept]], complete)


def _every_layout(tiles: int, holes: int, random: np.random.PCG64) -> NDArray[np.bool_]:
    places = np.array(list(itertools.combinations(range(tiles), holes)), int)
    layouts = np.zeros((tiles, len(places)), bool)
    layouts[places.T, np.argsort(random.random_raw(len(places)), kind="stable")] = True
    return layouts


def _some_layouts(tiles: int, holes: int, count: int, random: np.random.PCG64) -> NDArray[np.bool_]:
    """`[tile, layout]`. Each tile is a hole with the chance (holes left) / (tiles left)."""
    layouts, left = np.empty((tiles, count), bool), np.full(count, holes, np.uint64)
    for tile in range(tiles):
        layouts[tile] = (random.random_raw(count) >> 32) * (tiles - tile) >> 32 < left
        left -= layouts[tile]
    return layouts


def _flooded(frozen: Rows, goal: np.unsignedinteger) -> Rows:
    """The tiles `[row, layout]` that can be reached from the start without crossing the goal."""
    frozen[-1] &= ~goal
    reached = np.zeros_like(frozen)
    reached[0] = 1
    while True:
        grown: Any = reached | reached << 1 | reached >> 1
        grown[1:] |= reached[:-1]
        grown[:-1] |= reached[1:]
        grown &= frozen
        if np.array_equal(grown, reached):
            return reached
        reached = grown
