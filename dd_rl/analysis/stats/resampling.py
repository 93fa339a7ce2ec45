"""The percentile bootstrap over seeds, and ranks."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas
from scipy.special import ndtr, stdtrit

from dd_rl.errors import InputError

_VALUES_AT_ONCE = 1 << 22


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level should be between 0 and 1, such as 0.95, not {level!r}")


def _tails(level: float, resamples: int) -> list[float]:
    require_level(level)
    if resamples < 1:
        raise InputError(f"resamples should be at least 1, not {resamples!r}")
    return [(1 - level) / 2, (1 + level) / 2]


def expanded(level: float, seeds: int) -> float:
    """The level at which a mean's percentile interval is as wide as Student's (Hesterberg's expansion)."""
    tail = ndtr(-np.sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, (1 + level) / 2))
    return float(1 - 2 * max(tail, 1e-9))


def ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1 along the last axis, shared among ties. NaN stays NaN."""
    # SciPy's take a second to import, and loop in Python over rows with NaN.
    rows = pandas.DataFrame(values.reshape(-1, values.shape[-1]))
    return rows.rank(axis=1).to_numpy().reshape(values.shape)


def bootstrap(
    values: np.ndarray,
    statistic: Callable[[np.ndarray], np.ndarray],
    level: float,
    resamples: int,
    stratified: bool = True,
    exists: np.ndarray | None = None,
) -> np.ndarray:
    """A statistic with its interval: [(estimate, low, high), cell, ...].

    The draws are the same for every cell and call, so no result depends on what it was asked with.

    Args:
        values: As [cell, stratum, seed].
        statistic: Takes [..., stratum, seed], and must skip the NaN of a run that does not exist.
        level: The interval's confidence.
        resamples: How many times to draw the seeds.
        stratified: Draws seeds anew for each stratum. Otherwise a drawn seed brings all of its runs.
        exists: As [stratum, seed], false where the values are NaN because a stratum lacks that seed.
    """
    tails = _tails(level, resamples)
    cells, strata, seeds = values.shape
    exists = np.ones((strata, seeds), bool) if exists is None else exists
    cells_at_once = max(1, _VALUES_AT_ONCE // (resamples * strata * seeds))

    def interval(part: np.ndarray) -> np.ndarray:
        estimate = statistic(part)
        replicates = [
            statistic(part[:, np.arange(strata)[:, None], seeds_drawn])
            for seeds_drawn in _draws(exists, resamples, stratified)
        ]
        if not replicates:
            return np.stack([estimate, estimate * np.nan, estimate * np.nan])
        # An undefined replicate could be anything. Not interpolating keeps infinite ones apart.
        drawn = np.concatenate(replicates, 1)
        low, high = (
            np.quantile(np.where(np.isnan(drawn), extreme, drawn), tail, 1, method="inverted_cdf")
            for tail, extreme in zip(tails, (-np.inf, np.inf), strict=True)
        )
        return np.stack([estimate, *np.where(np.isnan(estimate), np.nan, [low, high])])

    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [interval(values[start : start + cells_at_once]) for start in range(0, cells, cells_at_once)]
    return np.concatenate(parts, 1)


def _draws(exists: np.ndarray, resamples: int, stratified: bool) -> Iterator[np.ndarray]:
    """Batches of seeds, as [resample, stratum, seed]. There are none if a stratum has only one run."""
    (strata, seeds), counts = exists.shape, exists.sum(-1, keepdims=True)
    if counts.min() < 2:
        return
    random, at_once = np.random.default_rng(0), max(1, _VALUES_AT_ONCE // exists.size)
    for done in range(0, resamples, at_once):
        size = min(at_once, resamples - done)
        if exists.all():
            yield random.integers(seeds, size=(size, strata if stratified else 1, seeds))
        elif stratified:
            # Each run is replaced by one of its stratum's, and each missing one stays missing.
            places = random.integers(counts, size=(size, strata, seeds))
            drawn = np.argsort(~exists, kind="stable")[np.arange(strata)[:, None], places]
            yield np.where(exists, drawn, np.arange(seeds))
        else:
            drawn = random.integers(seeds, size=(size, seeds))
            usable = exists[:, drawn].any(-1).all(0)  # a statistic needs every stratum
            if usable.any():
                yield drawn[usable, None]


def bootstrap_share(flags: np.ndarray, level: float, resamples: int, exists: np.ndarray) -> np.ndarray:
    """The stratified `bootstrap` of the strata's mean share of ones. Their resampled counts are binomial."""
    tails, seeds = _tails(level, resamples), exists.sum(-1)
    ones = np.nansum(flags, -1)
    counts, places = np.unique(ones, axis=0, return_inverse=True)

    def interval(count: np.ndarray) -> np.ndarray:
        drawn = np.random.default_rng(0).binomial(seeds, count / seeds, (resamples, len(seeds)))
        return np.quantile((drawn / seeds).mean(1), tails, method="inverted_cdf")

    ends = np.array([interval(each) for each in counts])[places.ravel()].T
    return np.stack([(ones / seeds).mean(1), *np.where(seeds.min() < 2, np.nan, ends)])
