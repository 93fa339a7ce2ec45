"""What a dataset's variables stand for."""

from collections.abc import Iterable

import xarray

from dd_rl.analysis.dataset.axes import counts_updates
from dd_rl.errors import InputError, suggestion

PROBES = (
    "dormant_fraction",
    "effective_rank",
    "sharpness",
    "relative_sharpness",
    "weight_norm",
    "gradient_norm",
)
CHURN = (
    "greedy_churn",
    "value_churn",
    "greedy_value_churn",
    "policy_churn",
    "clip_violations",
    "critic_churn",
    "actor_churn",
)
GENERALIZATION = (
    "test_return",
    "train_return",
    "generalization_gap",
    "test_error",
    "train_error",
    "test_critic_error",
    "train_critic_error",
    "fit_error",
)
_ORDINARY = (
    "mean_return",
    "mean_reward",
    "entropy",
    "softmax_entropy",
    "loss",
    "mean_value",
    "eval_return",
    "true_value",
)


def along_budget(results: xarray.Dataset, quantity: str) -> str:
    """The name of the series of `return`, or of any other quantity, in the unit of the sweep's budget."""
    if f"episode_{quantity}" in results:
        return f"episode_{quantity}"
    return "mean_return" if quantity == "return" else quantity


def variable_of(results: xarray.Dataset, name: str) -> xarray.DataArray:
    if name not in results.data_vars:
        raise InputError(f"the results have no {name!r}; {suggestion(name, map(str, results.data_vars))}")
    return results[name]


def quantity_of(name: str) -> str:
    """What a variable measures, whenever it does so."""
    return name.removeprefix("final_").removeprefix("episode_")


def is_error(name: str) -> bool:
    return name.endswith("error")


def is_return(name: str) -> bool:
    """Whether it is a return, or the mean reward that stands for one where episodes never end."""
    return name.endswith("return") or quantity_of(name) == "mean_reward"


def prefers_higher(name: str, given: bool | None = None) -> bool:
    """Whether more of it is better, unless that is `given`."""
    if given is None and not (is_return(name) or name.endswith(("error", "loss", "entropy", "gap"))):
        raise InputError(f"say whether more {name} is better, with higher_is_better=True or False")
    return is_return(name) if given is None else given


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


def headline_series(results: xarray.Dataset) -> list[str]:
    """What a sweep is judged by: its held-out error and return, or else how its training went."""
    if held_out := measured(results, ["test_error", "test_critic_error", "test_return"]):
        return held_out
    if counts_updates(results):
        return measured(results, ["eval_return"]) or ["loss"]
    return [*reward_series(results), entropy_series(results)]


def shifted_returns(results: xarray.Dataset) -> list[str]:
    """The returns on further sets of held-out levels."""
    return [name for name in _further(results) if "test_return" in results and is_return(name)]


def other_series(results: xarray.Dataset) -> list[str]:
    """What an environment, an agent or a user's probe added, along the budget if it is stored so."""
    shifted = shifted_returns(results)
    return [along_budget(results, name) for name in _further(results) if name not in shifted]


def _further(results: xarray.Dataset) -> list[str]:
    known = {*_ORDINARY, *PROBES, *CHURN, *GENERALIZATION}
    return [str(name) for name, each in results.items() if "step" in each.dims and name not in known]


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


def with_own_entropy(results: xarray.Dataset) -> tuple[xarray.Dataset, str]:
    """The results with a series in which each kind of agent brings its own entropy, and its name."""
    softmax = has_softmax(results)
    if softmax.all() or not softmax.any():
        return results, entropy_series(results)
    name = along_budget(results, "entropy").replace("entropy", "either_entropy")
    return results.assign({name: entropy_by_agent(results)}), name


def headline_for_figures(results: xarray.Dataset) -> tuple[xarray.Dataset, list[str]]:
    """`headline_series` for one figure of all agents, where each kind of agent brings its own entropy."""
    names = headline_series(results)
    if quantity_of(names[-1]) == "entropy":
        results, names[-1] = with_own_entropy(results)
    return results, names


def series_for(part: xarray.Dataset, series: str) -> str:
    """A series of a whole sweep, or the entropy that suits this part of it better."""
    return entropy_series(part) if quantity_of(series) == "entropy" else series
