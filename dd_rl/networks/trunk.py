"""The forward pass, with or without padding."""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from dd_rl.networks.shapes import Extent, Head, Network
from dd_rl.spaces import Discrete, Spaces

_MAX_ONE_HOT = 256  # below this, multiplying by one-hot rows beats a gather and its scatter
_ZEROS = nn.initializers.zeros  # never drawn from: `Model` makes the parameters


class StateLayer(nn.Module):
    """A dense layer on one-hot states, given as indices, or as None for all states in order."""

    states: int
    features: int

    @nn.compact
    def __call__(self, states: jax.Array | None) -> jax.Array:
        kernel = self.param("kernel", _ZEROS, (self.states, self.features))
        bias = self.param("bias", _ZEROS, (self.features,))
        if states is None:
            return kernel + bias
        if self.states > _MAX_ONE_HOT:
            return kernel[states] + bias
        return jax.nn.one_hot(states, self.states) @ kernel + bias


def _dense(x: jax.Array, features: int, name: str, axes: int) -> jax.Array:
    """A dense layer over the last `axes` axes of `x`, as one plain matrix product."""
    inputs = math.prod(x.shape[-axes:])

    def product(x: jax.Array, kernel: jax.Array, *_: object, **__: object) -> jax.Array:
        return (x.reshape(-1, inputs) @ kernel.reshape(inputs, features)).reshape(*x.shape[:-axes], features)

    return nn.DenseGeneral(
        features, tuple(range(-axes, 0)), kernel_init=_ZEROS, dot_general=product, name=name
    )(x)


def _patches(images: jax.Array, side: int) -> jax.Array:
    """Every `side` × `side` window: `[row, y, x, side, side, channel]`.

    A convolution is then a matrix product, which stays one under `vmap`. XLA's own would become a
    grouped convolution there.
    """
    height, width = (size - side + 1 for size in images.shape[1:3])
    strips = jnp.stack([images[:, :, x : x + width] for x in range(side)], axis=3)
    return jnp.stack([strips[:, y : y + height] for y in range(side)], axis=3)


class Trunk(nn.Module):
    """Convolutions, hidden layers and an output layer, on inputs `[row, ...]`."""

    network: Network
    head: Head
    spaces: Spaces

    @nn.compact
    def __call__(self, x: jax.Array, extent: Extent | None) -> jax.Array:
        for index, channels in enumerate(self.network.channels or ()):
            y = _dense(_patches(x, self.network.kernel_size), channels, f"conv_{index}", axes=3)
            x = self._activate(y, f"conv_{index}", extent and extent.channels[index])
        for index, width in enumerate(self.network.hidden):
            y = self._layer(x, width, f"hidden_{index}", first=index == 0)
            y = self._activate(y, f"hidden_{index}", extent and extent.widths[index])
            if extent and index > 0:
                passed_on = jnp.pad(x[:, :width], ((0, 0), (0, max(0, width - x.shape[1]))))
                y = jnp.where(index < extent.depth, y, passed_on)
            x = y
        self.sow("features", "last", x)
        return self._layer(x, self.head.outputs, "output", first=not self.network.hidden)

    @nn.nowrap
    def _layer(self, x: jax.Array, features: int, name: str, first: bool) -> jax.Array:
        if first and isinstance(self.spaces.observation, Discrete) and not self.head.takes_action:
            return StateLayer(self.spaces.observation.size, features, name=name)(x)
        return _dense(x, features, name, axes=x.ndim - 1)

    @nn.nowrap
    def _activate(self, x: jax.Array, layer: str, true_width: jax.Array | None) -> jax.Array:
        mask = None if true_width is None else jnp.arange(x.shape[-1]) < true_width
        if self.network.layer_norm:
            x = nn.LayerNorm(use_fast_variance=False, name=f"{layer}_norm")(x, mask=mask)
        activation = getattr(nn, self.network.activation)
        x = (partial(activation, approximate=False) if activation is nn.gelu else activation)(x)
        x = x if mask is None else jnp.where(mask, x, 0)
        self.sow("activity", f"{layer}_units", (x, jnp.ones(x.shape[-1], bool) if mask is None else mask))
        return x
