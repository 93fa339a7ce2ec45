"""How axes, labels, variables and numbers read in figures, tables and verdicts."""

import math
from collections.abc import Mapping
from typing import Any

import xarray

from dd_rl.analysis.dataset.axes import TIME, Ladder, counts_updates, is_capacity, lists_widths
from dd_rl.analysis.dataset.meanings import metric_of, variable_of
from dd_rl.analysis.dataset.states import seed_counts
from dd_rl.analysis.dataset.variables import (
    is_entropy,
)

_AGENTS = {
    "a2c": "A2C",
    "td3": "TD3",
    "ppo": "PPO",
    "dqn": "DQN",
    "double_dqn": "Double DQN",
    "sac": "SAC",
    "q_learning": "Q-learning",
    "double_q": "Double Q",
    "sarsa": "SARSA",
    "double_sarsa": "Double SARSA",
}
_AXES = {"hidden": "Hidden layers", "episode": "Episode", "step": "Environment step", "lag": "Lag (updates)"}
_NOUNS = {"levels": "number of levels", "transitions": "number of transitions", "buffer_size": "buffer size"}
_SEEDS_FOR_A_BOOTSTRAP = 10
_SELF_EXPLAINING = ("agent", "env", "variant")


def quantity_label(results: xarray.Dataset, name: str) -> str:
    """A variable's title, with its units."""
    metric = metric_of(results, name)
    return f"{metric.title} ({metric.units})" if metric.units else metric.title


def quantity_name(results: xarray.Dataset, name: str) -> str:
    """Its title alone, and without saying which entropy."""
    return "Entropy" if is_entropy(name) else metric_of(results, name).title


def outcome_label(results: xarray.Dataset, name: str) -> str:
    """The label of a variable as one number for each run."""
    dimensions, label = variable_of(results, name).dims, quantity_label(results, name)
    if "lag" in dimensions:
        label += f", lag {int(results.lag.max())}"
    return f"{label}, last tenth" if any(each in dimensions for each in TIME) else label


def axis_label(results: xarray.Dataset, axis: str) -> str:
    return "Update" if axis == "step" and counts_updates(results) else _AXES.get(axis, axis)


def axis_noun(results: xarray.Dataset, axis: str) -> str:
    """What an axis is called within a sentence."""
    if axis in ("hidden", "channels") and is_capacity(results, axis):
        return "network size" if axis == "hidden" else "convolution size"
    return _NOUNS.get(axis, axis)


def describe_ladder(ladder: Ladder) -> str:
    """Such as `width, with 2 layers`; or nothing, for a whole axis."""
    if ladder.varies == "width":
        return f"width, with {counted(int(ladder.fixed or 0), 'layer')}"
    return f"depth, at width {ladder.fixed}" if ladder.varies else ""


def in_a_sentence(title: str) -> str:
    """A title without its capital, unless its first word is an abbreviation."""
    return title[:1].lower() + title[1:] if title[1:2].islower() else title


def display_name(axis: str, label: Any) -> str:
    if axis == "agent":
        return _AGENTS.get(str(label), str(label))
    return str(label).replace("x", "×") if lists_widths(axis) else str(label)


def describe_labels(labels: Mapping[str, Any]) -> str:
    """Such as `DQN, gamma = 0.9`."""
    return ", ".join(
        display_name(axis, label) if axis in _SELF_EXPLAINING else f"{axis} = {display_name(axis, label)}"
        for axis, label in labels.items()
    )


def number(value: float) -> str:
    """Three significant digits, or a whole number in full up to a million."""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value + 0.0:.3g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def bootstrap_caveat(seeds: int) -> str:
    return "With so few seeds, these intervals are too narrow." if 1 < seeds < _SEEDS_FOR_A_BOOTSTRAP else ""


def describe_seeds(results: xarray.Dataset) -> str:
    """Such as `8 seeds`, or `4 to 8 seeds` where cells differ."""
    fewest, most = seed_counts(results)
    return counted(most, "seed") if fewest == most else f"{fewest:,} to {most:,} seeds"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
