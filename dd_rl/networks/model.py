"""An agent's networks together: their first parameters, and the functions that the agent calls."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict

from dd_rl import noise
from dd_rl.networks.shapes import Head, Network, kernel_shapes, parameter_shapes
from dd_rl.networks.trunk import Extent, Trunk
from dd_rl.spaces import Box, Spaces

Params = dict[str, Any]


@dataclass(frozen=True)
class Model:
    """A run's networks, padded to `network` if `extent` is given.

    Functions are made from a *view* of the parameters. That is the parameters themselves or, if
    `tabulated`, each network's outputs for every state, so that a call is only a lookup.
    """

    network: Network
    heads: Mapping[str, Head]
    spaces: Spaces
    extent: Extent | None = None
    tabulated: bool = False

    def initial_params(self, seed: jax.Array, clock: jax.Array | int = 0) -> Params:
        """Uniform in ±1/√fan-in. Each draw depends on its place in the unpadded array alone."""
        shapes = parameter_shapes(self.network, self.heads, self.spaces)
        hidden = self.network.hidden if self.extent is None else list(self.extent.widths)
        places, bounds = [], []
        for (name, layer, _), shape in shapes.items():
            kernel = kernel_shapes(hidden, self.heads[name], self.spaces)[layer]
            place, inside = _places(shape, kernel[-len(shape) :])
            if self.extent is not None and layer != "output":
                inside &= int(layer.rpartition("_")[2]) < self.extent.depth
            places.append(place.ravel())
            bounds.append(jnp.where(inside, jax.lax.rsqrt(jnp.float32(math.prod(kernel[:-1]))), 0))
        streams = [jnp.full(math.prod(shape), _stream(path)) for path, shape in shapes.items()]
        # One call for all arrays: each call to the generator is slow to compile.
        words = noise.hashed(seed, jnp.concatenate(streams), clock, jnp.concatenate(places))[0]
        draws = jnp.split(2 * noise.uniform(words) - 1, np.cumsum([place.size for place in places])[:-1])
        arrays = [draw.reshape(bound.shape) * bound for draw, bound in zip(draws, bounds, strict=True)]
        return unflatten_dict(dict(zip(shapes, arrays, strict=True)))

    def view(self, params: Params) -> Params:
        return {name: self._rows(name, params, None) for name in self.heads} if self.tabulated else params

    def functions(self, view: Params) -> dict[str, Callable[..., jax.Array]]:
        """For each network, a function from observations with any leading axes to outputs."""
        if self.tabulated:
            return {name: partial(_table_rows, view[name]) for name in self.heads}
        return {name: partial(self._apply, name, view) for name in self.heads}

    def _apply(self, name: str, params: Params, observations: jax.Array) -> jax.Array:
        space = self.spaces.observation
        if isinstance(space, Box):
            leading, rows = (
                observations.shape[: observations.ndim - len(space.shape)],
                observations.reshape(-1, space.size),
            )
        else:
            leading, rows = observations.shape, observations.ravel()
        return self._rows(name, params, rows).reshape(*leading, -1)

    def _rows(self, name: str, params: Params, rows: jax.Array | None) -> Any:
        trunk = Trunk(self.network, self.heads[name], self.spaces)
        return trunk.apply({"params": params[name]}, rows, self.extent)


def _table_rows(table: jax.Array, states: jax.Array) -> jax.Array:
    return table.at[states].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _stream(path: tuple[str, ...]) -> np.uint32:
    return np.uint32(noise.Stream.PARAMETERS + zlib.crc32("/".join(path).encode()) // 2)


def _places(padded: tuple[int, ...], true: tuple[Any, ...]) -> tuple[jax.Array, jax.Array]:
    """For each entry of a padded array: its flat index in the true array, and whether it has one."""
    place, inside = jnp.int32(0), jnp.bool_(True)
    for index, size in zip(jnp.indices(padded, sparse=True), true, strict=True):
        place, inside = place * size + index, inside & (index < size)
    return place, inside
