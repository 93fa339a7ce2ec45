"""Means over seeds, with their intervals."""

import math

import numpy as np
import xarray
from scipy.special import stdtrit

_LAST_SHARE = 0.1


def mean_interval(values: xarray.DataArray, level: float = 0.95) -> xarray.Dataset:
    """The `mean` over seeds, and Student's t interval from `low` to `high`.

    Where any seed is NaN, so is the result: a mean over the rest would keep only the survivors.
    """
    seeds, values = values.sizes["seed"], values.astype(float)
    mean = values.mean("seed", skipna=False)
    spread = values.std("seed", ddof=1, skipna=False) if seeds > 1 else mean * np.nan
    half_width = stdtrit(seeds - 1, (1 + level) / 2) * spread / math.sqrt(seeds)
    return xarray.Dataset({"mean": mean, "low": mean - half_width, "high": mean + half_width})


def windowed(series: xarray.DataArray, window: int) -> xarray.DataArray:
    """Each run's means over consecutive windows along the last dimension, placed at their centres."""
    time = series.dims[-1]
    starts = np.arange(0, series.sizes[time], window)
    values = series.values
    known = ~np.isnan(values)
    sums = np.add.reduceat(np.where(known, values, 0), starts, axis=-1, dtype=float)
    counts = np.add.reduceat(known, starts, axis=-1, dtype=int)
    centres = np.add.reduceat(series[time].values, starts) / np.diff(starts, append=series.sizes[time])
    means = np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
    return series.isel({time: starts}).copy(data=means).assign_coords({time: centres})


def time_axis(results: xarray.Dataset) -> str:
    """The dimension in which the sweep's budget is counted."""
    return "episode" if "episode" in results.dims else "step"


def series_of(results: xarray.Dataset, quantity: str) -> xarray.DataArray:
    """`return`, `entropy` or `softmax_entropy` along the time axis."""
    if time_axis(results) == "episode":
        return results[f"episode_{quantity}"]
    return results["mean_return" if quantity == "return" else quantity]


def summary(results: xarray.Dataset) -> xarray.Dataset:
    """For each run: its mean return and entropies over the last tenth of the budget, and its exact return.

    If it was evaluated, its last estimated and true values too.
    All are NaN for a run that has diverged or is unfinished.
    """
    time = time_axis(results)
    last = {time: slice(-math.ceil(_LAST_SHARE * results.sizes[time]), None)}
    columns = {}
    for quantity in ("return", "entropy", "softmax_entropy"):
        tail = series_of(results, quantity).isel(last)
        columns[quantity] = windowed(tail, tail.sizes[time]).squeeze(time, drop=True)
    if "true_value" in results:
        columns |= {"value": results.final_mean_value, "true_value": results.final_true_value}
    return xarray.Dataset({**columns, "exact_return": results.final_exact_return}).where(results.finished)
