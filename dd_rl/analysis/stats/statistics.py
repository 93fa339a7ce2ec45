"""Means over seeds, with their intervals."""

import math

import numpy as np
import xarray
from scipy.special import stdtrit

from dd_rl.analysis.dataset.axes import TIME, time_axis
from dd_rl.analysis.dataset.gaps import values_of
from dd_rl.analysis.dataset.meanings import quantities
from dd_rl.analysis.dataset.states import with_states
from dd_rl.analysis.dataset.variables import (
    along_budget,
    reward_series,
)

_LAST_SHARE = 0.1
_VALUES_AT_ONCE = 1 << 21


def mean_interval(
    values: xarray.DataArray, level: float = 0.95, *, runs: xarray.DataArray | None = None
) -> xarray.Dataset:
    """The `mean` over seeds, and Student's t interval from `low` to `high`.

    Where any seed is NaN, so is the result: a mean over the rest would keep only the survivors.

    Args:
        values: Anything with a `seed` dimension. Take `mean_return` from `fill_gaps(results)`.
        level: The interval's confidence.
        runs: Where cells have different numbers of seeds, true for the runs that exist.
    """
    time = str(values.dims[-1])
    if values.size > _VALUES_AT_ONCE and time in TIME and values.sizes[time] > 1:  # float64 copies are large
        halves = np.array_split(np.arange(values.sizes[time]), 2)
        values = values.load()
        return xarray.concat(
            [mean_interval(values[..., each[0] : each[-1] + 1], level, runs=runs) for each in halves], time
        )
    if runs is None:
        runs = xarray.ones_like(values.seed, bool)
    # In NumPy, since xarray would align the labels again at every operation.
    values, runs = (each.transpose(..., "seed") for each in xarray.broadcast(*xarray.align(values, runs)))
    numbers, counted = values.values.astype(float), runs.values.astype(bool)
    numbers[np.isinf(numbers)] = np.nan
    seeds = counted.sum(-1)
    freedom = np.where(seeds > 1, seeds - 1, np.nan)
    mean = numbers.sum(-1, where=counted) / np.where(seeds > 0, seeds, np.nan)
    variance = ((numbers - mean[..., None]) ** 2).sum(-1, where=counted) / freedom
    quantiles = stdtrit(np.arange(-1, counted.shape[-1]), (1 + level) / 2)  # by the number of seeds
    half_width = np.sqrt(variance / (freedom + 1)) * quantiles[seeds]
    ends = {"mean": mean, "low": mean - half_width, "high": mean + half_width}
    cells = values.isel(seed=0, drop=True)
    return xarray.Dataset(
        {name: (cells.dims, each, cells.attrs) for name, each in ends.items()}, cells.coords
    )


def windowed(series: xarray.DataArray, window: int) -> xarray.DataArray:
    """Each run's means over consecutive windows along the last dimension, placed at their centres.

    Args:
        series: Values whose last dimension is time. NaN is left out of a mean.
        window: How many points make one mean.
    """
    time = series.dims[-1]
    starts = np.arange(0, series.sizes[time], window)
    rows = series.values.reshape(math.prod(series.shape[:-1]), series.sizes[time])
    means = np.full((len(rows), len(starts)), np.nan, np.result_type(rows, np.float32))
    height = max(1, _VALUES_AT_ONCE // max(1, rows.shape[1]))
    for part in (slice(first, first + height) for first in range(0, len(rows), height)):
        known = ~np.isnan(rows[part])
        sums = np.add.reduceat(np.where(known, rows[part], 0), starts, axis=-1, dtype=float)
        counts = np.add.reduceat(known, starts, axis=-1, dtype=int)
        np.divide(sums, counts, out=means[part], where=counts > 0, casting="same_kind")
    centres = np.add.reduceat(series[time].values, starts) / np.diff(starts, append=series.sizes[time])
    shaped = series[..., : len(starts)]
    return shaped.copy(data=means.reshape(shaped.shape)).assign_coords({time: centres})


def late_mean(series: xarray.DataArray, share: float = _LAST_SHARE) -> xarray.DataArray:
    """Each run's mean over that share of its time which ends with its last value."""
    time = next(each for each in series.dims if each in TIME)
    series = series.transpose(..., time)
    values = series.values
    if not values.shape[-1]:
        return series.sum(time) * np.nan
    known = ~np.isnan(values)
    length = values.shape[-1] - known[..., ::-1].argmax(-1, keepdims=True)
    late = known & (np.arange(values.shape[-1]) >= length - np.maximum(1, np.ceil(share * length)))
    means = values.sum(-1, where=late, dtype=float) / np.where(late.any(-1), late.sum(-1), np.nan)
    return series.isel({time: 0}, drop=True).copy(data=means)


def summary(results: xarray.Dataset) -> xarray.Dataset:
    """For each run: its mean return and entropies over the last tenth of the budget, and its exact return.

    Where they were measured, also its last estimated and true values, and whatever is declared for the
    summary, such as held-out return and errors.
    If some run ended no episode, also the `mean_reward` of a step over the last tenth.
    All are NaN for a run that has diverged or is unfinished.

    Args:
        results: A sweep's results, or any selection of their runs.
    """
    results = with_states(results)
    time = time_axis(results)
    last = {time: slice(-math.ceil(_LAST_SHARE * results.sizes[time]), None)}
    columns = {
        quantity: values_of(results, along_budget(results, quantity)).isel(last).astype(float).mean(time)
        for quantity in ("return", "entropy", "softmax_entropy")
    }
    if "mean_reward" in reward_series(results):
        columns = {"return": columns["return"], "mean_reward": late_mean(results.mean_reward)} | columns
    if "true_value" in results:
        columns |= {"value": results.final_mean_value, "true_value": results.final_true_value}
    for name in quantities(results, lambda metric: metric.summary):
        if f"final_{name}" in results and "lag" not in results[f"final_{name}"].dims:
            columns[name] = results[f"final_{name}"]
    return xarray.Dataset(columns).where(results.finished)
