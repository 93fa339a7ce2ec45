"""How far each value of an axis is behind the best one, comparing each seed with itself."""

import math
from typing import NamedTuple

import numpy as np
import xarray
from scipy.special import stdtrit

from dd_rl.analysis.dataset.meanings import metric_of, prefers_higher
from dd_rl.analysis.dataset.states import exists
from dd_rl.analysis.stats.runs import outcome
from dd_rl.analysis.stats.verdict import Interval

LEVEL = 0.95
_RESOLUTION = 1e-6  # relative: rounding alone can set two runs this far apart in every seed


class Scores(NamedTuple):
    """One number for each run, on a scale where differences can be averaged."""

    values: xarray.DataArray  # of the seeds that every cell has
    higher_is_better: bool
    log: bool  # whether they are logarithms, so that a difference is a factor

    @staticmethod
    def of(results: xarray.Dataset, variable: str) -> "Scores | None":
        """None if no seed has a value in every cell. A diverged run scores as the worst of the others."""
        higher, values = prefers_higher(results, variable), outcome(results, variable)
        values = values.where(np.isfinite(values))
        values = values.where(~results.diverged, values.min() if higher else values.max())
        found = exists(results)
        shared = found.all([each for each in found.dims if each != "seed"]).values
        values = values.isel(seed=shared)
        if not shared.any() or values.isnull().any():
            return None
        log = metric_of(results, variable).scale == "log" and bool((values > 0).all())
        return Scores(xarray.ufuncs.log(values) if log else values, higher, log)


class Standing(NamedTuple):
    """One value of an axis, averaged over the other axes."""

    place: int
    score: float
    behind: Interval  # the best one: a difference, or a factor; its ends are NaN with one seed
    is_clear: bool  # whether that interval rules out a tie


class Reversal(NamedTuple):
    """A cell of the other axes in which the best on average is clearly beaten."""

    place: int
    cell: dict[str, object]
    ahead: Interval


class Ranking(NamedTuple):
    standings: list[Standing]  # the best first
    reversals: list[Reversal]  # the largest first


def ranking(scores: Scores, axis: str, places: list[int]) -> Ranking:
    """Compare these places on the axis. The intervals hold together for all of their pairs (Bonferroni)."""
    values = scores.values.isel({axis: places}).transpose(axis, ..., "seed")
    others = values.dims[1:-1]
    table = values.values.reshape(len(places), -1, values.sizes["seed"])  # [place, cell, seed]
    merit = table if scores.higher_is_better else -table
    order = np.argsort(-merit.mean((1, 2)), kind="stable")
    gaps, pairs = merit[order[0]] - merit, math.comb(len(places), 2)
    tie = _RESOLUTION * (1 if scores.log else abs(table).max())

    def on_scale(value: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(value) if scores.log else value

    behind, means = _intervals(gaps.mean(1), pairs), on_scale(table.mean((1, 2)))
    standings = [
        Standing(places[each], means[each], Interval(*on_scale(behind[each])), bool(behind[each, 1] > tie))
        for each in order
    ]
    ahead = _intervals(-gaps, pairs * table.shape[1])
    reversals = []
    for place, cell in np.argwhere(ahead[..., 1] > tie):
        indices = np.unravel_index(cell, values.shape[1:-1])
        labels = {
            str(name): values[name].values[index]
            for name, index in zip(others, indices, strict=True)
            if values.sizes[name] > 1
        }
        reversals.append(Reversal(places[place], labels, Interval(*on_scale(ahead[place, cell]))))
    return Ranking(standings, sorted(reversals, key=lambda each: -each.ahead.estimate))


def _intervals(differences: np.ndarray, comparisons: int) -> np.ndarray:
    """From [..., seed] to [..., (mean, low, high)], by Student's t."""
    seeds, mean = differences.shape[-1], differences.mean(-1)
    half_width = np.nan
    if seeds > 1:
        quantile = stdtrit(seeds - 1, 1 - (1 - LEVEL) / (2 * comparisons))
        half_width = quantile * differences.std(-1, ddof=1) / math.sqrt(seeds)
    return np.stack([mean, mean - half_width, mean + half_width], -1)
