"""The measurements between which a run ended no episode."""

import numpy as np
import pandas
import xarray

from dd_rl.analysis.dataset.meanings import variable_of
from dd_rl.analysis.dataset.states import with_states


def fill_gaps(results: xarray.Dataset) -> xarray.Dataset:
    """The results with a `mean_return` at every step that a run has reached, so that means keep every seed.

    Where a run ended no episode since the last measurement, it keeps its latest value. Until its first
    episode ends, it has its first value. It stays NaN once it has diverged or ended, at the steps that it has
    yet to reach, and throughout if it has ended no episode at all.

    Args:
        results: Results, or a selection of their runs. Select steps afterwards. They are not changed.
    """
    return results.assign(mean_return=values_of(results, "mean_return"))


def values_of(results: xarray.Dataset, name: str) -> xarray.DataArray:
    """A variable as all statistics read it, which is with the gaps of `mean_return` filled."""
    values = variable_of(results, name)
    if name != "mean_return" or "step" not in values.dims:
        return values
    stored = values.transpose(..., "step").compute()
    known = stored.notnull()
    if known.all():
        return values
    # xarray's own `ffill` needs a further package.
    runs = pandas.DataFrame(stored.values.reshape(-1, stored.shape[-1]).T, copy=False)
    filled = stored.copy(data=runs.ffill().bfill().to_numpy().T.reshape(stored.shape))
    until_last = known.copy(data=np.logical_or.accumulate(known.values[..., ::-1], -1)[..., ::-1])
    return filled.where(until_last | _reached(results)).transpose(*values.dims, ...)


def _reached(results: xarray.Dataset) -> xarray.DataArray:
    """Whether each run was still training at each step."""
    if "total_steps" not in results:
        return with_states(results).finished.reindex_like(results, fill_value=False)
    reached = results.total_steps >= results.step
    if "diverged" in results and "entropy" in results and (results.diverged == 1).any():
        # A run counts the steps of the rollout in which it diverged, but measures nothing there.
        reached &= (results.diverged != 1) | results.entropy.notnull()
    return reached
