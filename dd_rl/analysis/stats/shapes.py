"""The descents and rises that a curve's pairwise comparisons establish."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

DOWN, UP = -1, 1
PEAK, DOUBLE_DESCENT = (UP, DOWN), (DOWN, UP, DOWN)


class Move(NamedTuple):
    direction: int
    start: int
    end: int


def moves(rises: np.ndarray, critical: float) -> list[Move]:
    """The longest series of significant moves that alternate, each starting where the last ended or later."""

    def chain(direction: int) -> list[Move]:
        found: list[Move] = []
        begin = 0
        for end in range(len(rises)):  # ending each move at once leaves the most room for the rest
            evidence = direction * rises[begin : end + 1, end]
            if evidence.max() > critical:
                found.append(Move(direction, begin + int(evidence.argmax()), end))
                begin, direction = end, -direction
        return found

    return max(chain(DOWN), chain(UP), key=len)


def turning_points(found: Sequence[Move], curve: np.ndarray) -> list[int]:
    """Where the curve begins its first move, and where it ends each."""
    turns: list[int] = []
    for index in range(len(found) + 1 if found else 0):
        low = max(found[index - 1].start, turns[-1]) + 1 if index else 0
        high = found[index].end if index < len(found) else len(curve)
        direction = found[index - 1].direction if index else -found[0].direction
        turns.append(low + int((direction * curve[low:high]).argmax()))
    return turns


def strength(rises: np.ndarray, directions: Sequence[int]) -> float:
    """The statistic of the weakest move, in the strongest series of moves with these directions."""
    by_point = np.full(len(rises), np.inf)
    for direction in directions:
        by_point = np.maximum.accumulate(np.minimum(by_point[:, None], direction * rises).max(0))
    return float(by_point[-1])
