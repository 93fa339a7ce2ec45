"""Choosing among a dataset's variables: the engine's own by name, and all others by their meaning."""

from collections.abc import Iterable

import xarray

from dd_rl.analysis.dataset.axes import counts_updates
from dd_rl.analysis.dataset.meanings import metric_of, quantities, with_meaning
from dd_rl.metric import Metric, quantity_of

_EITHER_ENTROPY = Metric("Entropy", units="nats; value agents' of softmax", better="lower", noisy=True)


def along_budget(results: xarray.Dataset, quantity: str) -> str:
    """The name of the series of `return`, or of any other quantity, in the unit of the sweep's budget."""
    if f"episode_{quantity}" in results:
        return f"episode_{quantity}"
    return "mean_return" if quantity == "return" else quantity


def measured(results: xarray.Dataset, names: Iterable[str]) -> list[str]:
    """Those of the variables that some run has a value of."""

    def has_values(name: str) -> bool:
        # A last value saves reading the whole series.
        return any(each in results and results[each].notnull().any() for each in (f"final_{name}", name))

    return [name for name in names if has_values(name)]


def reward_series(results: xarray.Dataset) -> list[str]:
    """The return in training; and the mean reward if some run has no return, having ended no episode."""
    returns = along_budget(results, "return")
    if "final_mean_reward" not in results or "final_mean_return" not in results:
        return [returns]
    endless = results.final_mean_reward.notnull() & results.final_mean_return.isnull()
    if not (endless & (results.diverged != 1)).any():
        return [returns]
    return [*measured(results, [returns]), "mean_reward"]


def lagged_series(results: xarray.Dataset) -> list[str]:
    """Those that were measured at several lags, as churn is."""
    found = quantities(results, lambda metric: True)
    return [name for name in found if name in results and {"step", "lag"} <= set(results[name].dims)]


def series_in(results: xarray.Dataset, figure: str | None) -> list[str]:
    """The series along steps that belong in a figure; or with None, those that have one each."""
    found = quantities(results, lambda metric: metric.figure == figure)
    return [
        name for name in found if name in results and {"step", "lag"} & set(results[name].dims) == {"step"}
    ]


def headlines(results: xarray.Dataset) -> list[str]:
    """The quantities that were declared to judge a sweep by, with the errors first."""
    lagged = lagged_series(results)
    found = [name for name in quantities(results, lambda metric: metric.headline) if name not in lagged]
    errors = quantities(results, lambda metric: metric.kind == "error")
    return sorted(found, key=lambda name: name not in errors)


def residual_of(results: xarray.Dataset) -> str | None:
    """The error on a fixed data set, if it was measured."""
    return next(iter(measured(results, quantities(results, lambda metric: metric.kind == "residual"))), None)


def headline_series(results: xarray.Dataset) -> list[str]:
    """What a sweep is judged by: its headlines, such as held-out error, or else how its training went."""
    if declared := measured(results, headlines(results)):
        return declared
    if counts_updates(results):
        return measured(results, ["eval_return"]) or ["loss"]
    return [*reward_series(results), entropy_series(results)]


def shifted_returns(results: xarray.Dataset) -> list[str]:
    """The returns on further sets of held-out levels."""
    metrics = {name: metric_of(results, name) for name in series_in(results, "generalization")}
    in_training = {metric.training for metric in metrics.values()}
    return [
        name
        for name, metric in metrics.items()
        if metric.kind == "return" and not metric.headline and name not in in_training
    ]


def has_softmax(results: xarray.Dataset) -> xarray.DataArray:
    """For each agent, whether it acts ε-greedily: its entropy only follows ε, so we show its softmax's."""
    finals = results.final_softmax_entropy
    return finals.notnull().any([each for each in finals.dims if each != "agent"])


def entropy_series(results: xarray.Dataset) -> str:
    """The entropy of these agents, if they are of one kind. A mixture needs `with_own_entropy`."""
    return along_budget(results, "softmax_entropy" if has_softmax(results).all() else "entropy")


def entropy_by_agent(results: xarray.Dataset) -> xarray.DataArray:
    own, plain = (results[along_budget(results, each)] for each in ("softmax_entropy", "entropy"))
    return own.where(has_softmax(results), plain)


def is_entropy(name: str) -> bool:
    """Whether it is one of the policy's entropies, between which the kind of agent decides."""
    return quantity_of(name) in ("entropy", "softmax_entropy", "either_entropy")


def with_own_entropy(results: xarray.Dataset) -> tuple[xarray.Dataset, str]:
    """The results with a series in which each kind of agent brings its own entropy, and its name."""
    softmax = has_softmax(results)
    if softmax.all() or not softmax.any():
        return results, entropy_series(results)
    name = along_budget(results, "entropy").replace("entropy", "either_entropy")
    return results.assign({name: with_meaning(entropy_by_agent(results), name, _EITHER_ENTROPY)}), name


def headline_for_figures(results: xarray.Dataset) -> tuple[xarray.Dataset, list[str]]:
    """`headline_series` for one figure of all agents, where each kind of agent brings its own entropy."""
    names = headline_series(results)
    if quantity_of(names[-1]) == "entropy":
        results, names[-1] = with_own_entropy(results)
    return results, names


def series_for(part: xarray.Dataset, series: str) -> str:
    """A series of a whole sweep, or the entropy that suits this part of it better."""
    return entropy_series(part) if quantity_of(series) == "entropy" else series
