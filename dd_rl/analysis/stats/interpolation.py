"""The interpolation threshold: where a model first fits its data."""

import numpy as np
import xarray

from dd_rl.analysis.dataset.axes import in_order, is_capacity
from dd_rl.analysis.dataset.meanings import quantities
from dd_rl.analysis.dataset.states import exists, with_states
from dd_rl.analysis.stats.runs import scores
from dd_rl.errors import InputError

FIT_SHARE = 0.01


def threshold_places(
    results: xarray.Dataset, along: str, tolerance: float | None = None, over_time: bool = False
) -> xarray.DataArray:
    """The threshold's position on the axis, or -1 where there is none.

    Args:
        results: Results on fixed data, with the axis in order.
        along: The axis.
        tolerance: As for `interpolation_threshold`.
        over_time: Gives a position for each step, and not just for the end.
    """
    series = next(iter(quantities(results, lambda metric: metric.kind == "residual")), None)
    if series is None:
        raise InputError("the results have no residual, such as 'fit_error'; it needs a sweep on fixed data")
    # More capacity makes fitting easier, and more data makes it harder.
    hardest_first = {along: slice(None, None, 1 if is_capacity(results, along) else -1)}

    def residual(name: str) -> xarray.DataArray:
        errors = scores(results, name, higher_is_better=False)
        unknown = (errors.isnull() & exists(results)).any("seed")
        return errors.median("seed").where(~unknown).isel(hardest_first)

    hardest = residual(f"final_{series}").isel({along: 0}, drop=True)
    limit = FIT_SHARE * hardest.where(np.isfinite(hardest)) if tolerance is None else tolerance
    fits = residual(series if over_time else f"final_{series}") <= limit
    first = fits.reduce(np.argmax, along)
    places = np.arange(results.sizes[along])[hardest_first[along]]
    return first.copy(data=np.where(first > 0, places[first.values], -1))


def interpolation_threshold(
    results: xarray.Dataset, along: str, tolerance: float | None = None
) -> xarray.DataArray:
    """The least capacity, or the most data, at which the median run's last `fit_error` is within `tolerance`.

    By default that is a hundredth of the residual with the least capacity, or the most data.
    The result has a label of `along` for each cell of the other axes; NaN where all fit, or none does.

    Args:
        results: The results of a sweep on fixed data.
        along: An axis of capacity or of the amount of data.
        tolerance: The largest residual that counts as a fit.
    """
    results = in_order(with_states(results), along)
    places = threshold_places(results, along, tolerance)
    labels = np.array([*results[along].values.tolist(), np.nan], object)
    return (
        places.copy(data=np.asarray(labels[places.values], object))
        .rename("interpolation_threshold")
        .drop_attrs()
    )
