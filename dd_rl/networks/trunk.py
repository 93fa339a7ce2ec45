"""The forward pass, with or without padding."""

from __future__ import annotations

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from dd_rl.networks.shapes import Head, Network, extended
from dd_rl.spaces import Discrete, Spaces

_MAX_ONE_HOT = 256  # below this, multiplying by one-hot rows beats a gather and its scatter


class Extent(NamedTuple):
    """How much of a padded network one run uses."""

    widths: jax.Array  # of the features after each padded layer
    depth: jax.Array

    @staticmethod
    def of(network: Network, padded: Network) -> tuple[tuple[int, ...], int]:
        return extended(network.hidden, len(padded.hidden)), len(network.hidden)


class StateLayer(nn.Module):
    """A dense layer on one-hot states, given as indices, or as None for all states in order."""

    states: int
    features: int

    @nn.compact
    def __call__(self, states: jax.Array | None) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.zeros, (self.states, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if states is None:
            return kernel + bias
        if self.states > _MAX_ONE_HOT:
            return kernel[states] + bias
        return jax.nn.one_hot(states, self.states) @ kernel + bias


class Trunk(nn.Module):
    """Hidden layers and an output layer, on inputs `[row, ...]`."""

    network: Network
    head: Head
    spaces: Spaces

    @nn.compact
    def __call__(self, x: jax.Array, extent: Extent | None) -> jax.Array:
        for index, width in enumerate(self.network.hidden):
            y = nn.relu(self._layer(index == 0, width, f"hidden_{index}")(x))
            if extent is not None:
                if index > 0:
                    passed_on = jnp.pad(x[:, :width], ((0, 0), (0, max(0, width - x.shape[1]))))
                    y = jnp.where(index < extent.depth, y, passed_on)
                y = jnp.where(jnp.arange(width) < extent.widths[index], y, 0)
            x = y
        return self._layer(not self.network.hidden, self.head.outputs, "output")(x)

    def _layer(self, first: bool, features: int, name: str) -> nn.Module:
        if first and isinstance(self.spaces.observation, Discrete):
            return StateLayer(self.spaces.observation.size, features, name=name)
        return nn.Dense(features, name=name)
