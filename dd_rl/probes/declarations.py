"""The meanings of the variables that every run measures, and collecting those that plug-ins declare."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from dd_rl import envs, probes
from dd_rl.agents import Agent
from dd_rl.errors import InputError
from dd_rl.metric import Metric
from dd_rl.plugins import users_code

# `learning_curves` and `overestimation`, which have no place for a plug-in's variables.
_CLOSED_FIGURES = ("training", "values")
ENGINE = {
    "return": Metric("Return", better="higher", kind="return", noisy=True),
    "length": Metric("Episode length", units="steps", noisy=True),
    "mean_return": Metric("Return", better="higher", kind="return", figure="training", noisy=True),
    "entropy": Metric("Policy entropy", units="nats", better="lower", figure="training", noisy=True),
    "softmax_entropy": Metric(
        "Entropy of softmax(Q / τ)", units="nats", better="lower", figure="training", noisy=True
    ),
    "loss": Metric("Loss", better="lower", kind="loss", figure="training", noisy=True, heavy_tailed=True),
    "mean_value": Metric("Estimated value", figure="values"),
    "true_value": Metric("True value", figure="values"),
    "eval_return": Metric("Return of the greedy policy", better="higher", kind="return", figure="values"),
    "restarted_episodes": Metric("Episodes that could not be replayed on resuming", figure="training"),
    "exact_return": Metric("Exact return", better="higher", kind="return", order=0, summary=True),
}
# A plug-in may measure its own under this name.
_REWARD = {
    "mean_reward": Metric(
        "Mean reward of a step", better="higher", kind="return", figure="training", noisy=True
    )
}
_FIXED_DATA = {
    "fit_error": Metric(
        "Residual on the data set",
        scale="log",
        better="lower",
        kind="residual",
        figure="generalization",
        order=10,
        summary=True,
    )
}


def collect_metrics(
    parts: Iterable[Agent | envs.Environment], measuring: Iterable[probes.Probe], fixed_data: bool
) -> dict[str, Metric]:
    """All that is declared for a sweep, by name. Nothing is traced, so some may never be measured.

    Args:
        parts: Its agents and environments.
        measuring: Its probes.
        fixed_data: Whether it trains on a fixed data set.
    """
    own = ENGINE | _FIXED_DATA if fixed_data else ENGINE
    found: dict[str, Metric] = {}
    sources = [*((part, False) for part in parts), *((probe, probe.gives_way) for probe in measuring)]
    for part, gives_way in {id(source[0]): source for source in sources}.values():
        for name, metric in _declared_by(part).items():
            if name in own:
                raise InputError(f"{part.kind()} declares {name!r}, which dd-rl measures itself; remove it")
            if metric.figure in _CLOSED_FIGURES:
                raise InputError(
                    f"{part.kind()} puts {name!r} in the figure {metric.figure!r}, which shows only dd-rl's "
                    "own variables; name another, such as 'probes'"
                )
            first = found.setdefault(name, metric)
            if not gives_way and (first.better, first.scale) != (metric.better, metric.scale):
                raise InputError(
                    f"{part.kind()} declares {name!r} with another scale or direction than it has elsewhere "
                    "in the sweep; make them agree, or rename one"
                )
    return own | _REWARD | found


def _declared_by(part: Any) -> Mapping[str, Metric]:
    if "metrics" in type(part).model_fields:
        declared = part.metrics
        if isinstance(declared, Mapping) and any(isinstance(each, Metric) for each in declared.values()):
            raise InputError(f"{part.kind()} has `metrics` as a setting; remove its type annotation")
        return {}
    with users_code(f"reading the metrics of {part.kind()}"):
        declared = part.metrics() if callable(part.metrics) else part.metrics
    if not isinstance(declared, Mapping) or not all(
        isinstance(name, str) and isinstance(metric, Metric) for name, metric in declared.items()
    ):
        raise InputError(
            f"{part.kind()}.metrics should map the names of variables to dd_rl.Metric, and is "
            f"{declared!r:.60}; correct it, or rename it if it is something else"
        )
    return declared


@cache
def built_in_metrics() -> Mapping[str, Metric]:
    """The meaning of every variable that dd-rl's own code can measure, by name."""
    found = ENGINE | _REWARD | _FIXED_DATA
    classes: list[Any] = [*probes.BUILT_IN.values(), *envs.BUILT_IN.values()]
    for cls in classes:
        found |= cls.metrics
    return found
