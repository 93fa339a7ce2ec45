"""What each variable means, as its attributes say."""

from collections.abc import Callable
from dataclasses import replace

import xarray

from dd_rl.errors import InputError, suggestion
from dd_rl.metric import Metric, quantity_of

# For a dataset from elsewhere, by how a variable's name ends.
_BY_ENDING = {
    "return": Metric(better="higher", kind="return"),
    "error": Metric(scale="log", better="lower", kind="error"),
    "loss": Metric(better="lower", heavy_tailed=True),
    "entropy": Metric(better="lower", noisy=True),
    "gap": Metric(better="lower"),
}
_NOT_MEASURED = ("total_steps", "parameters", "finished", "diverged")


def variable_of(results: xarray.Dataset, name: str) -> xarray.DataArray:
    if name not in results.data_vars:
        raise InputError(f"the results have no {name!r}; {suggestion(name, map(str, results.data_vars))}")
    return results[name]


def metric_of(results: xarray.Dataset, name: str) -> Metric:
    """A variable's meaning. All that `dd_rl.load` gives have theirs, even if it is just a title.

    Args:
        results: Results, or a dataset from elsewhere, in which only the name can say.
        name: The variable.
    """
    attributes = results.variables[name].attrs if name in results.variables else {}
    metric = Metric.from_attributes(name, attributes)
    return _from_name(quantity_of(name)) if metric is None else metric


def _from_name(quantity: str) -> Metric:
    if quantity in _NOT_MEASURED:
        return Metric(quantity)
    from dd_rl.probes.declarations import built_in_metrics  # all the plug-ins, which results seldom need

    if quantity in built_in_metrics():
        return built_in_metrics()[quantity]
    metric = next((each for ending, each in _BY_ENDING.items() if quantity.endswith(ending)), Metric())
    return replace(metric, title=quantity)


def with_meaning(values: xarray.DataArray, name: str, metric: Metric) -> xarray.DataArray:
    """Values that were computed here, ready to become the variable `name`."""
    values = values.copy(deep=False)
    values.attrs = metric.attributes(name)
    return values


def quantities(results: xarray.Dataset, wanted: Callable[[Metric], object]) -> list[str]:
    """The quantities whose meaning is `wanted`, in their order, named without `final_`."""
    metrics = {quantity_of(str(name)): metric_of(results, str(name)) for name in results}
    return sorted((name for name in metrics if wanted(metrics[name])), key=lambda name: metrics[name].order)


def prefers_higher(results: xarray.Dataset, name: str, given: bool | None = None) -> bool:
    """Whether more of a variable is better, unless that is `given`."""
    if given is not None:
        return given
    variable_of(results, name)
    better = metric_of(results, name).better
    if better is None:
        raise InputError(
            f"say whether more {name} is better, with higher_is_better=True or False, or declare it in a "
            "dd_rl.Metric"
        )
    return better == "higher"
