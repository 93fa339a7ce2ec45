"""Hidden units, and the weights that lead into and out of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from dd_rl.networks.steps import Layer, resized

Masks = dict[str, dict[str, jax.Array]]  # by layer and array. Each broadcasts to its array.


@dataclass(frozen=True)
class Units:
    """The units of one hidden layer, or the channels of one convolution.

    Args:
        outputs: `[row, unit]`. A convolution has a row for each place in each image.
        real: `[unit]`, false for padding.
        layers: The layer that holds the weights into them, and all that follow it.
        params: Their network's.
    """

    outputs: jax.Array
    real: jax.Array
    layers: Sequence[Layer]
    params: Mapping[str, Any]

    def incoming(self, flags: jax.Array) -> Masks:
        """The weights, biases and norms that make the units for which `flags [unit]` is true."""
        masks = {}
        for index, layer in enumerate(self.layers):
            if index > 0 and layer.has_weights:
                break
            masks[layer.name] = dict.fromkeys(layer.shapes, flags & self.real)
        return masks

    def outgoing(self, flags: jax.Array) -> Masks:
        """The weights that read the units for which `flags [unit]` is true."""
        masks, unread = {}, flags & self.real
        # Which layer comes next depends on the run's depth.
        for layer in (each for each in self.layers[1:] if each.has_weights):
            inputs = self.params[layer.name]["kernel"].shape[-2]
            masks[layer.name] = {"kernel": resized(unread & layer.present, inputs)[:, None]}
            if layer.present is True:
                break
            unread &= jnp.logical_not(layer.present)
        return masks
