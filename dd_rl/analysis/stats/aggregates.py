"""Aggregates over seeds, defined as in rliable, with bootstrap intervals.

Each takes a variable's name, and keeps every dimension but `seed` and those in `over`, whose cells are its
tasks. A diverged run counts as the worst possible, or as `diverged_score`. A result that needs an unfinished
run is NaN. Both kinds of run are counted in the result. Cells may have different numbers of seeds.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray

from dd_rl.analysis.dataset.axes import require_axis
from dd_rl.analysis.dataset.meanings import prefers_higher
from dd_rl.analysis.dataset.states import exists, unfinished, with_states
from dd_rl.analysis.stats import pooling
from dd_rl.analysis.stats.pooling import STATISTICS
from dd_rl.analysis.stats.resampling import bootstrap, bootstrap_share, expanded
from dd_rl.analysis.stats.runs import scores
from dd_rl.errors import InputError, suggestion

RESAMPLES = 2000
_THRESHOLDS = 50


def aggregate(
    results: xarray.Dataset,
    variable: str,
    statistic: str = "iqm",
    *,
    over: str | Sequence[str] = (),
    shared_seeds: bool = True,
    higher_is_better: bool | None = None,
    diverged_score: float | None = None,
    level: float = 0.95,
    resamples: int = RESAMPLES,
) -> xarray.Dataset:
    """The `mean`, `median` or `iqm`: its `estimate`, from `low` to `high`.

    Args:
        results: Results, or any dataset with a `seed` dimension.
        variable: The name of the scores.
        statistic: `iqm`, `mean` or `median`. With several tasks, the median is that of their means.
        over: The axes to pool as tasks. Each task has the same weight.
        shared_seeds: Allows for runs with the same seed being alike. False gives rliable's interval.
        higher_is_better: Needed where runs diverged, and the variable has no declared direction.
        diverged_score: What a diverged run scores, in place of the worst possible.
        level: The interval's confidence.
        resamples: How many times the bootstrap draws the seeds.
    """
    if statistic not in STATISTICS:
        raise InputError(f"{statistic!r} is not a statistic; {suggestion(statistic, STATISTICS)}")
    results = with_states(results, variable)
    values = scores(results, variable, higher_is_better, diverged_score)
    estimator = _Estimator(STATISTICS[statistic], shared_seeds, level, resamples)
    return _estimated(_states(results), values, _axes(over), estimator)


def probability_of_improvement(
    results: xarray.Dataset,
    variable: str,
    axis: str,
    baseline: Any,
    *,
    over: str | Sequence[str] = (),
    shared_seeds: bool = True,
    higher_is_better: bool | None = None,
    diverged_score: float | None = None,
    level: float = 0.95,
    resamples: int = RESAMPLES,
) -> xarray.Dataset:
    """For each other label on the axis, the chance that one of its runs beats one of the baseline's.

    A tie counts as half. The counts include the baseline's runs.

    Args:
        results: Results, or any dataset with a `seed` dimension.
        variable: The name of the scores.
        axis: The dimension whose labels are compared.
        baseline: The label with which the others are compared.
        over: The axes to pool as tasks. Runs are compared within a task, and the chances averaged.
        shared_seeds: Allows for runs with the same seed being alike. False gives rliable's interval.
        higher_is_better: Needed where the variable has no declared direction.
        diverged_score: What a diverged run scores, in place of the worst possible.
        level: The interval's confidence.
        resamples: How many times the bootstrap draws the seeds.
    """
    require_axis(results, axis)
    labels = results[axis].values.tolist()
    if baseline not in labels or len(labels) < 2:
        raise InputError(
            f"the baseline should be one of two or more labels of {axis}; it has {labels!r:.200}"
        )
    higher, results = prefers_higher(results, variable, higher_is_better), with_states(results, variable)
    values = scores(results, variable, higher, diverged_score)
    runs, place = _states(results).assign(score=values if higher else -values), labels.index(baseline)
    # By position, since xarray would take the labels of a boolean axis for a mask.
    others = runs.assign_coords({axis: runs[axis]}).isel({axis: np.arange(len(labels)) != place})
    baselines = runs.isel({axis: place}, drop=True).expand_dims({axis: others[axis].values})
    pairs = xarray.concat([others, baselines], "_side")
    estimator = _Estimator(pooling.chance_of_more, shared_seeds, level, resamples)
    return _estimated(pairs.drop_vars("score"), pairs.score, [*_axes(over), "_side"], estimator)


def performance_profile(
    results: xarray.Dataset,
    variable: str,
    thresholds: Sequence[float] | None = None,
    *,
    over: str | Sequence[str] = (),
    shared_seeds: bool = True,
    higher_is_better: bool | None = None,
    diverged_score: float | None = None,
    level: float = 0.95,
    resamples: int = RESAMPLES,
) -> xarray.Dataset:
    """The share of runs that do better than each `threshold`.

    Args:
        results: Results, or any dataset with a `seed` dimension.
        variable: The name of the scores.
        thresholds: The scores to beat. By default, quantiles of all the runs.
        over: The axes to pool as tasks. Each task has the same weight.
        shared_seeds: Allows for runs with the same seed being alike. False gives rliable's interval.
        higher_is_better: Needed where the variable has no declared direction.
        diverged_score: What a diverged run scores, in place of the worst possible.
        level: The interval's confidence.
        resamples: How many times the bootstrap draws the seeds.
    """
    higher, results = prefers_higher(results, variable, higher_is_better), with_states(results, variable)
    values = scores(results, variable, higher, diverged_score)
    if "threshold" in results.dims:
        raise InputError(
            "a profile runs along 'threshold'; rename your axis, with results.rename(threshold=...)"
        )
    finite = values.values[np.isfinite(values.values)]
    if thresholds is None:
        thresholds = (
            np.unique(np.quantile(finite, np.linspace(0, 1, _THRESHOLDS))).tolist() if finite.size else [0]
        )
    bar = xarray.DataArray(np.asarray(thresholds, float), coords={"threshold": np.asarray(thresholds, float)})
    better = (values > bar if higher else values < bar).where(values.notnull())
    estimator = _ShareEstimator(pooling.mean, shared_seeds, level, resamples)
    return _estimated(_states(results), better, _axes(over), estimator)


@dataclass(frozen=True)
class _Estimator:
    """From [cell, task, seed] to [(estimate, low, high), cell], for cells that have the same seeds."""

    statistic: Callable[[np.ndarray], np.ndarray]
    shared_seeds: bool
    level: float
    resamples: int

    def __call__(self, values: np.ndarray, present: np.ndarray) -> np.ndarray:
        found = self.within_tasks(values, present)
        if not self.shared_seeds or min(present.shape) == 1:
            return found
        # Runs with one seed start alike, so a seed is drawn with all of its runs. That alone would be too
        # narrow where a few seeds' runs are unrelated, so each end is the further of the two.
        level = expanded(self.level, int(max(2, present.sum(-1).min())))
        whole = bootstrap(values, self.statistic, level, self.resamples, False, present)
        return np.stack([found[0], np.fmin(found[1], whole[1]), np.fmax(found[2], whole[2])])

    def within_tasks(self, values: np.ndarray, present: np.ndarray) -> np.ndarray:
        return bootstrap(values, self.statistic, self.level, self.resamples, True, present)


class _ShareEstimator(_Estimator):
    def within_tasks(self, values: np.ndarray, present: np.ndarray) -> np.ndarray:
        return bootstrap_share(values, self.level, self.resamples, present)


def _axes(over: str | Sequence[str]) -> list[str]:
    return [over] if isinstance(over, str) else list(over)


def _states(results: xarray.Dataset) -> xarray.Dataset:
    """What a result counts."""
    return xarray.Dataset(
        {"runs": exists(results), "diverged": results.diverged, "unfinished": unfinished(results)}
    )


def _estimated(
    states: xarray.Dataset, values: xarray.DataArray, tasks: list[str], estimator: _Estimator
) -> xarray.Dataset:
    pooled = list(dict.fromkeys([*(each for each in tasks if each != "seed"), "seed"]))
    for axis in pooled:
        require_axis(values, axis)
        require_axis(states, axis)
    values, runs = (each.transpose(..., *pooled) for each in xarray.broadcast(values, states.runs))
    kept = values.isel(dict.fromkeys(pooled, 0), drop=True)
    shape = kept.size, math.prod(values.sizes[each] for each in pooled[:-1]), values.sizes["seed"]
    found = _by_seeds(values.values.reshape(shape), runs.values.reshape(shape), estimator)
    ends = zip(("estimate", "low", "high"), found, strict=True)
    estimates = {name: kept.copy(data=each.reshape(kept.shape)) for name, each in ends}
    return xarray.Dataset(estimates).drop_attrs().assign(states.sum(pooled))


def _by_seeds(cells: np.ndarray, present: np.ndarray, estimator: _Estimator) -> np.ndarray:
    """Estimate together the cells that have the same seeds. One with a run or a task unknown stays NaN."""
    known = ~(np.isnan(cells) & present).any((1, 2)) & np.all(present.any(2), 1)
    alike: dict[bytes, list[int]] = defaultdict(list)
    for index in np.flatnonzero(known).tolist():
        alike[present[index].tobytes()].append(index)
    found = np.full((3, len(cells)), np.nan)
    for indices in alike.values():
        pattern = present[indices[0]]
        used = pattern.any(0)
        found[:, indices] = estimator(np.where(pattern, cells[indices], np.nan)[..., used], pattern[:, used])
    return found
