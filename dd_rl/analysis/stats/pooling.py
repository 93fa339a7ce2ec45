"""Statistics of runs as [..., task, seed], where NaN is a seed that a task lacks.

Every task has the same weight, however many seeds it has.
"""

from collections.abc import Callable

import numpy as np

from dd_rl.analysis.stats.resampling import ranks


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half along the last axis; NaN where any value is."""
    ordered, cut = np.sort(values), values.shape[-1] // 4
    return np.where(np.isnan(ordered[..., -1]), np.nan, ordered[..., cut : values.shape[-1] - cut].mean(-1))


def mean(values: np.ndarray) -> np.ndarray:
    return np.nanmean(values, -1).mean(-1)


def median(values: np.ndarray) -> np.ndarray:
    """Of the tasks' means, or of the runs if there is one task."""
    return np.median(np.nanmean(values, -1) if values.shape[-2] > 1 else values[..., 0, :], -1)


def pooled_interquartile_mean(values: np.ndarray) -> np.ndarray:
    runs, exists = values.reshape(*values.shape[:-2], -1), ~np.isnan(values)
    if exists.all():
        return interquartile_mean(runs)
    # The runs' weights add up to their number, and a quarter of that is cut from each end.
    total = exists.sum((-2, -1))[..., None]
    shares = (exists / exists.sum(-1, keepdims=True)).reshape(runs.shape) / values.shape[-2]
    order, cut = np.argsort(runs), total // 4
    ends = (np.take_along_axis(shares, order, -1) * total).cumsum(-1)
    weights = np.diff(ends.clip(cut, total - cut), prepend=cut)
    kept = weights > 1e-9  # rounding must not give an infinite value a weight
    return (weights * np.take_along_axis(runs, order, -1)).sum(-1, where=kept) / weights.sum(-1, where=kept)


def chance_of_more(values: np.ndarray) -> np.ndarray:
    """The chance that a run exceeds one of the baseline's, where each task is followed by its baseline."""
    seeds = values.shape[-1]
    places = ranks(values.reshape(*values.shape[:-2], -1, 2 * seeds))
    own, other = (np.isfinite(each).sum(-1) for each in (places[..., :seeds], places[..., seeds:]))
    wins = np.nansum(places[..., :seeds], -1) - own * (own + 1) / 2  # Mann and Whitney's U
    return (wins / (own * other)).mean(-1)


STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": mean,
    "median": median,
    "iqm": pooled_interquartile_mean,
}
