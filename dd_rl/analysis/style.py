"""The one style of all figures."""

from typing import Any

import matplotlib
import numpy as np
import xarray

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.6,
    "axes.axisbelow": True,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,  # journals refuse the default Type 3 fonts
    "text.parse_math": False,  # a `$` in a user's label is a dollar sign
}
_OKABE_ITO = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]


CAPACITY = ("hidden", "channels")
_AXIS_LABELS = {
    "entropy": "Policy entropy (nats)",
    "softmax_entropy": "Entropy of softmax(Q / τ) (nats)",
    "return": "Return",
    "left": "Share of episodes that go left",
    "bet_value": "Mean value of the bets ($)",
}
_AGENTS = {
    "a2c": "A2C",
    "ppo": "PPO",
    "dqn": "DQN",
    "double_dqn": "Double DQN",
    "sac": "SAC",
    "q_learning": "Q-learning",
    "double_q": "Double Q",
    "sarsa": "SARSA",
    "double_sarsa": "Double SARSA",
}


def axis_label(quantity: str) -> str:
    return _AXIS_LABELS.get(quantity, quantity)


def display_name(dimension: str, label: Any) -> str:
    if dimension == "agent":
        return _AGENTS.get(str(label), str(label))
    return str(label).replace("x", "×") if dimension in CAPACITY else str(label)


def colours(results: xarray.Dataset, dimension: str) -> dict[int, Any]:
    """A colour-blind-safe colour for each position on an axis, in the order for a legend.

    Capacity and numbers get an ordered scale, on which more is darker.
    """
    labels = results[dimension].values
    if dimension in CAPACITY:
        size = results.parameters.mean([each for each in results.parameters.dims if each != dimension]).values
    elif labels.dtype.kind in "if":
        size = labels
    elif len(labels) <= len(_OKABE_ITO):
        return dict(enumerate(_OKABE_ITO[: len(labels)]))
    else:
        size = np.arange(len(labels))
    scale = matplotlib.colormaps["viridis"](np.linspace(0, 0.93, len(labels))[::-1])
    return dict(zip(np.argsort(size, kind="stable").tolist(), scale, strict=True))
