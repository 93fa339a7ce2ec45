"""Each architecture, described once, as steps. Shapes, first values, costs and places follow from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from dd_rl.networks.settings import Network
from dd_rl.networks.shapes import Extent, Head
from dd_rl.networks.steps import (
    Activation,
    AppendAction,
    Chain,
    Convolution,
    Dense,
    Mask,
    Norm,
    OneHot,
    Residual,
    Shape,
    Skippable,
    Step,
)
from dd_rl.spaces import Discrete, Spaces

_EXPANSION = 4  # how much wider a residual block is inside
_JOINING_WIDTH = 256  # of the layer in which an action meets the features of a user's module


class Trunk(NamedTuple):
    """One network, in three parts that follow each other."""

    encoder: list[Step]  # sees the observation alone, even in a network that takes an action
    hidden: list[Step]
    output: Dense

    @property
    def whole(self) -> Chain:
        return Chain([*self.encoder, *self.hidden, self.output])


# Makes the dense layer that comes next, from its name and its width.
FirstDense = Callable[[str, Any], Dense]


def trunk_of(network: Network, extent: Extent | None, head: Head, spaces: Spaces) -> Trunk:
    """The steps from observations `[row, ...]`, or from the indices of discrete ones, to a head's outputs.

    Args:
        network: The settings, without sides.
        extent: The run's true sizes, if `network` is padded.
        head: What the agent asks for.
        spaces: The environment's.
    """
    if extent is None:
        extent = Extent(network.channels or (), network.hidden, len(network.hidden), {})
    actions = spaces.action.size if head.takes_action else 0
    is_discrete = isinstance(spaces.observation, Discrete)
    shape = getattr(spaces.observation, "shape", ())

    encoder: list[Step] = []
    hidden: list[Step] = []
    features: Shape = (spaces.observation.size,)
    if network.module is not None and len(shape) > 1:
        encoder = [module := network.module.traced(shape)]
        features = (module.features,)
    elif network.channels:
        encoder, features = _convolutions(network, extent, (*shape, 1)[:3])
    else:
        if is_discrete and (actions or network.module is not None):
            hidden.append(OneHot(spaces.observation.size))
        if actions:
            hidden.append(AppendAction())
            features, actions = (spaces.observation.size + actions,), 0
        if network.module is not None:
            hidden.append(module := network.module.traced(features))
            features = (module.features,)
    reads_states = is_discrete and not hidden

    def first(name: str, units: Any) -> Dense:
        return Dense(name, features, units, reads_states=reads_states, actions=actions)

    if network.module is not None and actions:  # or the action's value could not depend on the state
        hidden = [first("joining", _JOINING_WIDTH), Activation("joining", "relu", _JOINING_WIDTH)]
        output = Dense("output", (_JOINING_WIDTH,), head.outputs + head.dueling)
    elif network.hidden:
        hidden += _BODIES[network.name](network, extent, first)
        output = Dense("output", (extent.widths[-1],), head.outputs + head.dueling)
    else:
        output = first("output", head.outputs + head.dueling)
    return Trunk(encoder, hidden, output)


def _activated(network: Network, layer: str, units: Any) -> list[Step]:
    norm = [Norm(f"{layer}_norm", units)] if network.layer_norm else []
    return [*norm, Activation(layer, network.activation, units)]


def _convolutions(network: Network, extent: Extent, image: Shape) -> tuple[list[Step], Shape]:
    """And the shape of their outputs."""
    steps: list[Step] = []
    for index, (kernel_size, stride) in enumerate(network.windows()):
        layer = Convolution(f"conv_{index}", image, extent.channels[index], kernel_size, stride)
        steps += [layer, *_activated(network, layer.name, layer.channels)]
        image = layer.outputs
    return steps, image


def _mlp(network: Network, extent: Extent, first: FirstDense) -> list[Step]:
    layer = first("hidden_0", extent.widths[0])
    steps = [layer, *_activated(network, layer.name, layer.units)]
    for index in range(1, len(network.hidden)):
        layer = Dense(f"hidden_{index}", (layer.units,), extent.widths[index])
        steps.append(Skippable([layer, *_activated(network, layer.name, layer.units)], index < extent.depth))
    return steps


def _residual(network: Network, extent: Extent, first: FirstDense) -> list[Step]:
    """SimBa (Lee and others, 2024): a linear embedding, pre-normalised blocks, and a last norm."""
    width = extent.widths[0]
    inner = _EXPANSION * width
    steps: list[Step] = [first("embedding", width)]
    for index in range(len(network.hidden)):
        name = f"block_{index}"
        block = [
            Norm(f"{name}_norm", width),
            Mask(width),
            Dense(f"{name}_in", (width,), inner),
            Activation(f"{name}_in", network.activation, inner),
            Dense(f"{name}_out", (inner,), width),
        ]
        steps.append(Skippable([Residual(block)], index < extent.depth))
    return [*steps, Norm("final_norm", width), Mask(width)]


_BODIES = {"mlp": _mlp, "residual": _residual}
