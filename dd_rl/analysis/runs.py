"""Each run's values, with those that diverged or are unfinished told apart."""

import xarray

from dd_rl.analysis.axes import TIME
from dd_rl.analysis.statistics import late_mean
from dd_rl.analysis.variables import variable_of
from dd_rl.analysis.wording import describe_missing


def unfinished(results: xarray.Dataset) -> xarray.DataArray:
    return ~(results.finished | results.diverged)


def missing_note(results: xarray.Dataset, if_diverged: str, if_unfinished: str) -> str:
    counts = results.diverged.size, int(results.diverged.sum()), int(unfinished(results).sum())
    return describe_missing(*counts, if_diverged, if_unfinished)


def outcome(results: xarray.Dataset, name: str) -> xarray.DataArray:
    """One number for each finished run, and NaN for the rest.

    A series gives its mean over the run's last tenth, and churn its longest lag.
    """
    values = variable_of(results, name)
    if "lag" in values.dims:
        values = values.sel(lag=values.lag.max(), drop=True)
    if any(each in values.dims for each in TIME):
        values = late_mean(values)
    return values.astype(float).where(results.finished)
