"""The networks that an agent asks for, and how much of a padded network a run uses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Head:
    """A neural network: the sweep's trunk, then a linear layer.

    Args:
        outputs: How many numbers it gives for each observation.
        per_action: Whether its first outputs belong to the discrete actions. They are -inf for missing ones.
        takes_action: Whether it is called with an observation and a continuous action.
        dueling: Whether the actions' outputs are a value plus their advantages, less the mean advantage.
        trunk_of: Another of the agent's networks, whose trunk this one uses in place of its own. If either
            takes an action, they share only the layers before the action enters, such as convolutions.
        trains_trunk: Whether gradients flow from this network into the layers that it so shares.
    """

    outputs: int
    per_action: bool = False
    takes_action: bool = False
    dueling: bool = False
    trunk_of: str | None = None
    trains_trunk: bool = False

    def __post_init__(self) -> None:
        if self.dueling and not self.per_action:
            raise ValueError("a dueling head has an output for each action; give it per_action=True")


@dataclass(frozen=True)
class Table:
    """Zeros at first. For a discrete observation it gives `[copies, action]`, and for none all states."""

    copies: int
    is_counter: bool = False  # bookkeeping, which does not count as parameters


@dataclass(frozen=True)
class Vector:
    """Learned numbers that depend on no input: zeros at first, and called with no argument."""

    size: int


Part = Head | Table | Vector


class Extent(NamedTuple):
    """How much of a padded network one run uses. Inside the program, these are traced arrays."""

    channels: Any
    widths: Any  # of the features after each padded layer, where missing layers pass them on
    depth: Any
    sides: Any  # by side, the extents of those that have settings of their own

    @staticmethod
    def stacked(extents: Sequence[Extent]) -> Extent:
        """Several runs' extents, as arrays with a first axis of runs."""
        *sizes, sides = zip(*extents, strict=True)
        arrays = [np.array(each, np.int32) for each in sizes]
        # An empty array among the inputs crashes the compiler of JAX 0.11.2.
        channels, widths, depth = (array if array.size else () for array in arrays)
        by_side = {side: Extent.stacked([each[side] for each in sides]) for side in sides[0]}
        return Extent(channels, widths, depth, by_side)


def architecture_label(widths: Sequence[int]) -> str:
    return "x".join(map(str, widths)) or "none"
