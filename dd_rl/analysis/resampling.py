"""The percentile bootstrap over seeds, and ranks."""

from collections.abc import Callable

import numpy as np
import pandas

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
) -> np.ndarray:
    """A statistic of `values[cell, stratum, seed]` with its interval: [(estimate, low, high), cell, ...].

    `statistic` takes any leading axes. Seeds are drawn anew for each stratum if `stratified`, and else once
    for all. The draws are the same for every cell and call, so no result depends on what it was asked with.
    """
    tails = _tails(level, resamples)
    cells, strata, seeds = values.shape
    cells_at_once = max(1, _VALUES_AT_ONCE // (resamples * strata * seeds))
    draws_at_once = max(1, _VALUES_AT_ONCE // (strata * seeds))

    def interval(part: np.ndarray) -> np.ndarray:
        random, replicates = np.random.default_rng(0), []
        for done in range(0, resamples, draws_at_once):
            shape = min(draws_at_once, resamples - done), strata if stratified else 1, seeds
            replicates.append(
                statistic(part[:, np.arange(strata)[:, None], random.integers(seeds, size=shape)])
            )
        # An undefined replicate could be anything. Not interpolating keeps infinite ones apart.
        drawn = np.concatenate(replicates, 1)
        low, high = (
            np.quantile(np.where(np.isnan(drawn), extreme, drawn), tail, 1, method="inverted_cdf")
            for tail, extreme in zip(tails, (-np.inf, np.inf), strict=True)
        )
        estimate = statistic(part)
        unknown = np.isnan(estimate) | (seeds < 2)
        return np.stack([estimate, np.where(unknown, np.nan, low), np.where(unknown, np.nan, high)])

    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [interval(values[start : start + cells_at_once]) for start in range(0, cells, cells_at_once)]
    return np.concatenate(parts, 1)


def bootstrap_share(flags: np.ndarray, level: float, resamples: int) -> np.ndarray:
    """The stratified `bootstrap` of the mean of ones and zeros. Their resampled counts are binomial."""
    tails, (_, strata, seeds) = _tails(level, resamples), flags.shape
    counts, places = np.unique(np.nan_to_num(flags.sum(-1)), axis=0, return_inverse=True)

    def interval(count: np.ndarray) -> np.ndarray:
        drawn = np.random.default_rng(0).binomial(seeds, count / seeds, (resamples, strata))
        return np.quantile(drawn.mean(1) / seeds, tails, method="inverted_cdf")

    estimate, ends = flags.mean((1, 2)), np.array([interval(each) for each in counts])[places.ravel()].T
    return np.stack([estimate, *np.where(np.isnan(estimate) | (seeds < 2), np.nan, ends)])
