"""Aggregates over seeds with stratified bootstrap intervals, defined as in rliable.

Each takes a variable's name, and keeps every dimension but `seed` and those in `over`. The cells along `over`
are its tasks, within each of which seeds are resampled. A diverged run counts as the worst possible, or as
`diverged_score`. A result that needs an unfinished run is NaN. Both kinds of run are counted in the result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray

from dd_rl.analysis.axes import require_axis
from dd_rl.analysis.resampling import bootstrap, bootstrap_share, ranks
from dd_rl.analysis.runs import scores, unfinished, with_states
from dd_rl.analysis.variables import prefers_higher
from dd_rl.errors import InputError, suggestion

RESAMPLES = 2000
_THRESHOLDS = 50


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half along the last axis; NaN where any value is."""
    ordered, cut = np.sort(values), values.shape[-1] // 4
    return np.where(np.isnan(ordered[..., -1]), np.nan, ordered[..., cut : values.shape[-1] - cut].mean(-1))


STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda values: values.mean((-2, -1)),
    "median": lambda values: np.median(values.mean(-1) if values.shape[-2] > 1 else values[..., 0, :], -1),
    "iqm": lambda values: interquartile_mean(values.reshape(*values.shape[:-2], -1)),
}


def aggregate(
    results: xarray.Dataset,
    variable: str,
    statistic: str = "iqm",
    *,
    over: str | Sequence[str] = (),
    higher_is_better: bool | None = None,
    diverged_score: float | None = None,
    level: float = 0.95,
    resamples: int = RESAMPLES,
) -> xarray.Dataset:
    """The `mean`, `median` or `iqm`: its `estimate`, from `low` to `high`.

    The median is over seeds; with several tasks, it is over their means.
    """
    if statistic not in STATISTICS:
        raise InputError(f"{statistic!r} is not a statistic; {suggestion(statistic, STATISTICS)}")
    results = with_states(results)
    values = scores(results, variable, higher_is_better, diverged_score)
    estimate = partial(bootstrap, statistic=STATISTICS[statistic], level=level, resamples=resamples)
    return _estimated(results, values, _axes(over), estimate)


def probability_of_improvement(
    results: xarray.Dataset,
    variable: str,
    axis: str,
    baseline: Any,
    *,
    over: str | Sequence[str] = (),
    higher_is_better: bool | None = None,
    diverged_score: float | None = None,
    level: float = 0.95,
    resamples: int = RESAMPLES,
) -> xarray.Dataset:
    """For each other label on the axis, the chance that one of its runs beats one of the baseline's.

    A tie counts as half. The counts include the baseline's runs.
    """
    require_axis(results, axis)
    labels = results[axis].values.tolist()
    if baseline not in labels or len(labels) < 2:
        raise InputError(
            f"the baseline should be one of two or more labels of {axis}; it has {labels!r:.200}"
        )
    higher, results = prefers_higher(variable, higher_is_better), with_states(results)
    runs = results[["finished", "diverged"]].assign(score=scores(results, variable, higher, diverged_score))
    others = runs.drop_sel({axis: baseline})
    pairs = xarray.concat(
        [others, runs.sel({axis: baseline}, drop=True).expand_dims({axis: others[axis]})], "side"
    )

    def chance(values: np.ndarray) -> np.ndarray:
        seeds = values.shape[-1]
        places = ranks(values.reshape(*values.shape[:-2], -1, 2 * seeds))
        # Mann and Whitney's U, from the difference of the rank sums so that any NaN spreads.
        lead = (places[..., :seeds] - places[..., seeds:]).mean((-2, -1)) / (2 * seeds)
        return 0.5 + (lead if higher else -lead)

    estimate = partial(bootstrap, statistic=chance, level=level, resamples=resamples)
    return _estimated(pairs, pairs.score, [*_axes(over), "side"], estimate)


def performance_profile(
    results: xarray.Dataset,
    variable: str,
    thresholds: Sequence[float] | None = None,
    *,
    over: str | Sequence[str] = (),
    higher_is_better: bool | None = None,
    diverged_score: float | None = None,
    level: float = 0.95,
    resamples: int = RESAMPLES,
) -> xarray.Dataset:
    """The share of runs that do better than each `threshold`; by default, quantiles of all the runs."""
    higher, results = prefers_higher(variable, higher_is_better), with_states(results)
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
    return _estimated(
        results, better, _axes(over), partial(bootstrap_share, level=level, resamples=resamples)
    )


def _axes(over: str | Sequence[str]) -> list[str]:
    return [over] if isinstance(over, str) else list(over)


def _estimated(
    results: xarray.Dataset,
    values: xarray.DataArray,
    tasks: list[str],
    estimate: Callable[[np.ndarray], np.ndarray],
) -> xarray.Dataset:
    pooled = list(dict.fromkeys([*(each for each in tasks if each != "seed"), "seed"]))
    for axis in pooled:
        require_axis(values, axis)
        require_axis(results.diverged, axis)
    values = values.transpose(..., *pooled)
    kept = values.isel(dict.fromkeys(pooled, 0), drop=True)
    cells = values.values.reshape(kept.size, -1, values.sizes["seed"])
    found = estimate(cells)
    names = "estimate", "low", "high"
    return xarray.Dataset(
        {
            **{
                name: kept.copy(data=each.reshape(kept.shape))
                for name, each in zip(names, found, strict=True)
            },
            "runs": results.diverged.count(pooled),
            "diverged": results.diverged.sum(pooled),
            "unfinished": unfinished(results).sum(pooled),
        }
    )
