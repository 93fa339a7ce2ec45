"""The forward pass, with or without padding."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from dd_rl.backends.product import product, repeated
from dd_rl.networks.shapes import Extent, Head, Network
from dd_rl.spaces import Discrete, Spaces

MAX_ONE_HOT = 256  # below this, multiplying by one-hot rows beats a gather and its scatter


class Dense(nn.Module):
    """`multiply` takes the kernel as a matrix, and gives a row for each input."""

    @nn.compact
    def __call__(self, multiply: Callable[[jax.Array], jax.Array]) -> jax.Array:
        # `self.param` would trace an initialiser in each call; `Model` makes the parameters.
        kernel, bias = (self.variables["params"][name] for name in ("kernel", "bias"))
        rows = multiply(kernel.reshape(-1, len(bias)))
        return rows + repeated(bias, len(rows))


def _of_states(states: jax.Array | None, kernel: jax.Array) -> jax.Array:
    """The product with one-hot states, given as indices, or as None for all states in order."""
    if states is None:
        return kernel
    return (
        kernel[states] if len(kernel) > MAX_ONE_HOT else product(jax.nn.one_hot(states, len(kernel)), kernel)
    )


def _convolved(layer: Dense, images: jax.Array, side: int) -> jax.Array:
    """A convolution as a matrix product, which stays one under `vmap`. XLA's own would be grouped there."""
    height, width = (size - side + 1 for size in images.shape[1:3])
    strips = jnp.stack([images[:, :, x : x + width] for x in range(side)], axis=3)
    patches = jnp.stack([strips[:, y : y + height] for y in range(side)], axis=3)
    rows = patches.reshape(len(images) * height * width, -1)
    return layer(partial(jnp.matmul, rows)).reshape(len(images), height, width, -1)


class Trunk(nn.Module):
    """Convolutions, hidden layers and an output layer, on inputs `[row, ...]`."""

    network: Network
    head: Head
    spaces: Spaces

    @nn.compact
    def __call__(self, x: jax.Array, extent: Extent | None) -> jax.Array:
        for index in range(len(self.network.channels or ())):
            y = _convolved(Dense(name=f"conv_{index}"), x, self.network.kernel_size)
            x = self._activate(y, f"conv_{index}", extent and extent.channels[index])
        for index, width in enumerate(self.network.hidden):
            y = self._layer(x, f"hidden_{index}", first=index == 0)
            y = self._activate(y, f"hidden_{index}", extent and extent.widths[index])
            if extent and index > 0:
                passed_on = jnp.pad(x[:, :width], ((0, 0), (0, max(0, width - x.shape[1]))))
                y = jnp.where(index < extent.depth, y, passed_on)
            x = y
        self.sow("features", "last", x)
        return self._layer(x, "output", first=not self.network.hidden)

    @nn.nowrap
    def _layer(self, x: jax.Array, name: str, first: bool) -> jax.Array:
        if first and isinstance(self.spaces.observation, Discrete) and not self.head.takes_action:
            return Dense(name=name)(partial(_of_states, x))
        # An image's features are too many to transpose.
        return Dense(name=name)(partial(jnp.matmul if x.ndim > 2 else product, x.reshape(len(x), -1)))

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
