"""The `[network]` table, and the shapes of its layers with and without padding."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from dd_rl.settings import Settings, Whole, whole_number
from dd_rl.spaces import Spaces

MAX_WIDTH, MAX_DEPTH = 16_384, 64

Width = Annotated[int, whole_number(1, MAX_WIDTH), Whole]


class Network(Settings):
    hidden: Annotated[tuple[Width, ...], Field(max_length=MAX_DEPTH)] = (64, 64)

    def family(self) -> tuple[Any, ...]:
        """Equal for networks that can be padded to one shape."""
        return (bool(self.hidden),)


def architecture_label(hidden: Sequence[int]) -> str:
    return "x".join(map(str, hidden)) or "linear"


def extended(hidden: Sequence[int], depth: int) -> tuple[int, ...]:
    """The width of the features after each of `depth` layers, where missing layers pass them on."""
    return (*hidden, *tuple(hidden[-1:]) * (depth - len(hidden)))


def envelope(networks: Iterable[Network]) -> Network:
    """The smallest network that holds each of `networks`, which are of one family."""
    members = list(networks)
    depth = max(len(member.hidden) for member in members)
    layers = zip(*(extended(member.hidden, depth) for member in members), strict=True)
    return members[0].model_copy(update={"hidden": tuple(max(layer) for layer in layers)})


@dataclass(frozen=True)
class Head:
    """One of an agent's networks: the sweep's trunk, then a linear layer of this size."""

    outputs: int


def kernel_shapes(hidden: Sequence[Any], head: Head, spaces: Spaces) -> dict[str, tuple[Any, ...]]:
    """Each layer's kernel shape, from input to output. The widths may be traced."""
    names = [*(f"hidden_{index}" for index in range(len(hidden))), "output"]
    sizes = [spaces.observation.size, *hidden, head.outputs]
    return {name: (sizes[index], sizes[index + 1]) for index, name in enumerate(names)}


def parameter_shapes(
    network: Network, heads: Mapping[str, Head], spaces: Spaces
) -> dict[tuple[str, ...], tuple[int, ...]]:
    """The shape of each parameter array, by (network, layer, array)."""
    return {
        (name, layer, array): shape
        for name, head in heads.items()
        for layer, kernel in kernel_shapes(network.hidden, head, spaces).items()
        for array, shape in (("kernel", kernel), ("bias", kernel[-1:]))
    }


def parameter_count(network: Network, heads: Mapping[str, Head], spaces: Spaces) -> int:
    return sum(map(math.prod, parameter_shapes(network, heads, spaces).values()))
