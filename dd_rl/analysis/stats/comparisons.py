"""Comparing all pairs of a curve's points at once, each seed with itself.

Were two points level, each seed's difference between them could as well have had the other sign. So flipping
the signs of whole seeds gives the distribution of the largest statistic over all pairs, with the correlation
between a seed's points left as it is (Westfall and Young's max-T).
"""

import math
from functools import cached_property

import numpy as np

_FLIPS = 2048
_CLIP = 2  # times the median size: Huber's usual 1.35 standard deviations, where the noise is normal
_ROUNDING = 1e-9
_EXPONENTS, _HALVINGS = (-40.0, 40.0), 24


def fewest_seeds(level: float) -> int:
    """With fewer, all seeds agreeing by chance is not rare enough."""
    return 1 + math.ceil(-math.log2(1 - level) - _ROUNDING)


def _weights(differences: np.ndarray) -> np.ndarray:
    """Each row clipped and scaled, so that its sum is a robust t statistic mapped onto -1 to 1.

    The limit ignores signs, so flipping them before or after is the same.
    """
    seeds, sizes = differences.shape[-1], np.sort(np.abs(differences))
    middle = (seeds + (sizes == 0).sum(-1, keepdims=True)) // 2
    limit = _CLIP * np.take_along_axis(sizes, np.minimum(middle, seeds - 1), -1)
    clipped = np.sign(differences)
    np.divide(differences, limit, out=clipped, where=np.abs(differences) < limit)
    return clipped / np.maximum(np.sqrt(seeds * (clipped**2).sum(-1, keepdims=True)), _ROUNDING)


def _largest_by_chance(weights: np.ndarray) -> np.ndarray:
    """The largest statistic under each flip, in order. The first flip changes nothing."""
    seeds = weights.shape[-1]
    if 2 ** (seeds - 1) <= _FLIPS:
        flipped = np.arange(2 ** (seeds - 1))[:, None] >> np.arange(seeds) & 1
    else:
        flipped = np.random.default_rng(0).integers(2, size=(_FLIPS, seeds), dtype=np.int8)
        flipped[0] = 0
    parts = np.array_split(flipped, math.ceil(len(flipped) / 128))
    return np.sort(np.concatenate([np.abs((1 - 2 * part) @ weights.T).max(1) for part in parts]))


class Comparisons:
    """Of `curves[point, seed]`, which may be infinite. All that it says holds together, at `level`."""

    def __init__(self, curves: np.ndarray, level: float, resolution: float | np.ndarray = 0.0) -> None:
        """Two values are tied if they differ by no more than the `resolution` of either."""
        self._curves, self._level = curves, level
        self._resolution = np.broadcast_to(resolution, curves.shape)
        self._pairs = np.triu_indices(len(curves), 1)
        weights = _weights(self._differences(*self._pairs))
        self._by_chance = _largest_by_chance(weights)
        #: For i < j, how surely the curve rises from i to j; below zero where it falls.
        self.rises = np.zeros((len(curves), len(curves)))
        self.rises[self._pairs] = weights.sum(-1)
        #: A statistic beyond this is significant.
        self.critical = self._critical(self._by_chance)

    def p_value(self, statistic: float) -> float:
        return float((self._by_chance >= statistic - _ROUNDING).mean())

    def _critical(self, by_chance: np.ndarray) -> float:
        return by_chance[-1 - int((1 - self._level) * len(by_chance) + _ROUNDING)] + _ROUNDING

    def _differences(self, bases: np.ndarray, tops: np.ndarray | list[int]) -> np.ndarray:
        before, after = self._curves[bases], self._curves[tops]
        differences = np.subtract(after, before, out=np.zeros(before.shape), where=after != before)
        differences[abs(differences) <= np.maximum(self._resolution[bases], self._resolution[tops])] = 0
        return differences

    @cached_property
    def _critical_for_intervals(self) -> float:
        """Real differences hide their pairs from the flips. Intervals must hold for those pairs too."""
        differences = self._differences(*self._pairs)
        centres = np.median(np.nan_to_num(differences, posinf=1e300, neginf=-1e300), -1, keepdims=True)
        return max(self.critical, self._critical(_largest_by_chance(_weights(differences - centres))))

    def height(self, top: int, bases: np.ndarray) -> tuple[float, float, float]:
        """How far a point stands above the lowest of the bases: an estimate, and its interval."""
        differences = self._differences(bases, [top])
        critical = self._critical_for_intervals
        estimate, low, high = (_largest_shift(differences, each) for each in (0, critical, -critical))
        return estimate, low, high

    def highest_possible_peak(self) -> float:
        """An upper bound on how far any point stands above both an earlier and a later one."""
        bound, critical, count = 0.0, -self._critical_for_intervals, len(self._curves)
        for top in range(1, count - 1):
            sides = [self._differences(bases, [top]) for bases in (np.arange(top), np.arange(top + 1, count))]
            # Few points raise the bound, and it is quick to tell which.
            if all(_rows_above(side, bound, critical).size for side in sides):
                bound = max(bound, min(_largest_shift(side, critical) for side in sides))
            if bound == math.inf:
                break
        return bound


def _rows_above(differences: np.ndarray, shift: float, critical: float) -> np.ndarray:
    return differences[_weights(differences - shift).sum(-1) > critical]


def _largest_shift(differences: np.ndarray, critical: float) -> float:
    """The most that can be taken from the differences with some row's statistic left above `critical`."""
    low, high = _EXPONENTS
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        left = _rows_above(differences, 10**middle, critical)
        differences, low, high = (left, middle, high) if left.size else (differences, low, middle)
    return 0.0 if low == _EXPONENTS[0] else math.inf if high == _EXPONENTS[1] else 10**low
