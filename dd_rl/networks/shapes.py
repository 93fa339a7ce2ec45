"""The `[network]` table, and the shapes of its layers with and without padding."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from dd_rl.errors import InputError
from dd_rl.settings import Flag, Settings, Whole, one_of, whole_number
from dd_rl.spaces import Box, Discrete, Spaces

MAX_WIDTH, MAX_DEPTH = 16_384, 64
ACTIVATIONS = ("relu", "tanh", "gelu", "elu", "silu", "leaky_relu", "sigmoid")

Width = Annotated[int, whole_number(1, MAX_WIDTH), Whole]
Widths = Annotated[tuple[Width, ...], Field(max_length=MAX_DEPTH)]


class Network(Settings):
    """Convolutions with the given `channels`, then dense layers of the `hidden` widths."""

    hidden: Widths = (64, 64)
    channels: Widths | None = None  # one layer of 16 for images, and otherwise none
    kernel_size: Width = 3
    activation: Annotated[str, one_of(*ACTIVATIONS)] = "relu"
    layer_norm: Flag = False

    def family(self) -> tuple[Any, ...]:
        """Equal for networks that can be padded to one shape."""
        return bool(self.hidden), len(self.channels or ()), self.kernel_size, self.activation, self.layer_norm

    def fitted(self, observation: Discrete | Box) -> "Network":
        """This network with its `channels` decided, and checked against the observations."""
        shape = observation.shape if isinstance(observation, Box) else ()
        channels = self.channels if self.channels is not None else (16,) if len(shape) == 3 else ()
        if channels and len(shape) not in (2, 3):
            raise InputError(
                "network.channels: convolutions need images, which this environment lacks; remove it"
            )
        if channels and len(channels) * (self.kernel_size - 1) >= min(shape[:2]):
            raise InputError(
                f"network.channels: these convolutions leave nothing of a {shape[0]}×{shape[1]} image; "
                "use fewer, or a smaller network.kernel_size"
            )
        return self.model_copy(update={"channels": channels})


@dataclass(frozen=True)
class Head:
    """A neural network: the sweep's trunk, then a linear layer of this size."""

    outputs: int
    per_action: bool = (
        False  # its first outputs belong to the discrete actions, and are -inf for missing ones
    )
    takes_action: bool = False  # it is called with (observation, continuous action)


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

    @staticmethod
    def of(network: Network, depth: int) -> "Extent":
        hidden = network.hidden
        return Extent(network.channels or (), hidden + hidden[-1:] * (depth - len(hidden)), len(hidden))


def has_layer(extent: Extent | None, layer: str) -> Any:
    """Whether the run's own network has this layer of the padded one."""
    kind, *number = layer.split("_")
    return int(number[0]) < extent.depth if extent and kind == "hidden" else True


def place_from_output(network: Network, extent: Extent | None, layer: str) -> Any:
    """1 for the output layer, 2 for the true layer before it, and so on. A norm goes with its layer."""
    kind, *number = layer.split("_")
    depth = extent.depth if extent else len(network.hidden)
    if kind == "conv":
        return 1 + depth + len(network.channels or ()) - int(number[0])
    return 1 + depth - int(number[0]) if kind == "hidden" else 1


def architecture_label(widths: Sequence[int]) -> str:
    return "x".join(map(str, widths)) or "none"


def envelope(networks: Iterable[Network]) -> Network:
    """The smallest network that holds each of `networks`, which are of one family."""
    members = list(networks)
    depth = max(len(member.hidden) for member in members)
    channels, widths, _ = zip(*(Extent.of(member, depth) for member in members), strict=True)
    widest = {"channels": channels, "hidden": widths}
    return members[0].model_copy(
        update={key: tuple(map(max, zip(*each, strict=True))) for key, each in widest.items()}
    )


def kernel_shapes(network: Network, extent: Extent, head: Head, spaces: Spaces) -> dict[str, tuple[Any, ...]]:
    """Each layer's kernel shape, from input to output: its inputs' shape, then its width."""
    inputs: tuple[Any, ...] = (spaces.observation.size + head.takes_action * spaces.action.size,)
    shapes = {}
    if network.channels and isinstance(spaces.observation, Box):
        height, width, channels = (*spaces.observation.shape, 1)[:3]
        side = network.kernel_size
        for index, filters in enumerate(extent.channels):
            shapes[f"conv_{index}"] = (side, side, channels, filters)
            height, width, channels = height - side + 1, width - side + 1, filters
        inputs = (height, width, channels)
    for index, units in enumerate(extent.widths):
        shapes[f"hidden_{index}"], inputs = (*inputs, units), (units,)
    return {**shapes, "output": (*inputs, head.outputs)}


def parameter_shapes(
    network: Network, heads: Mapping[str, Part], spaces: Spaces, extent: Extent | None = None
) -> dict[tuple[str, ...], tuple[Any, ...]]:
    """The shape of each parameter array, by (network, layer, array), or of the part that `extent` uses."""
    shapes: dict[tuple[str, ...], tuple[Any, ...]] = {}
    for name, head in heads.items():
        if isinstance(head, Vector):
            shapes[name, "values"] = (head.size,)
        elif isinstance(head, Table):
            shapes[name, "values"] = (spaces.observation.size, head.copies, spaces.action.size)
        else:
            used = extent or Extent.of(network, len(network.hidden))
            for layer, kernel in kernel_shapes(network, used, head, spaces).items():
                shapes[name, layer, "kernel"], shapes[name, layer, "bias"] = kernel, kernel[-1:]
                if network.layer_norm and layer != "output":
                    shapes[name, f"{layer}_norm", "scale"] = shapes[name, f"{layer}_norm", "bias"] = kernel[
                        -1:
                    ]
    return shapes


def parameter_count(network: Network, heads: Mapping[str, Part], spaces: Spaces) -> int:
    learned = {
        name: head for name, head in heads.items() if not (isinstance(head, Table) and head.is_counter)
    }
    return sum(map(math.prod, parameter_shapes(network, learned, spaces).values()))
