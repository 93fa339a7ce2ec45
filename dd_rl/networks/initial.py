"""First parameters. Each draw depends on its place in the unpadded array alone."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from dd_rl import noise
from dd_rl.networks.shapes import Extent, Network, Part, has_layer, parameter_shapes
from dd_rl.spaces import Spaces


def initial_params(
    network: Network,
    heads: Mapping[str, Part],
    spaces: Spaces,
    extent: Extent | None,
    seed: jax.Array,
    step: jax.Array | int = 0,
) -> dict[str, Any]:
    """Weights and biases are uniform in ±1/√fan-in, layer norms are the identity, and all else is zero.

    Each `step` gives independent draws.
    """
    padded, true = parameter_shapes(network, heads, spaces), parameter_shapes(network, heads, spaces, extent)
    arrays, places = {}, {}
    for path, shape in padded.items():
        place, inside = _places(shape, true[path])
        inside &= has_layer(extent, path[1])
        size: Any = float(path[-1] == "scale")
        if kernel := true.get((*path[:-1], "kernel")):
            places[path], size = place.ravel(), jax.lax.rsqrt(jnp.float32(math.prod(kernel[:-1])))
        arrays[path] = jnp.where(inside, size, jnp.float32(0))
    if places:
        # One call for all arrays: each call to the generator is slow to compile.
        streams = jnp.concatenate([jnp.full(place.size, _stream(path)) for path, place in places.items()])
        words = noise.hashed(seed, streams, step, jnp.concatenate(list(places.values())))[0]
        stops = np.cumsum([place.size for place in places.values()])
        for path, draws in zip(places, jnp.split(2 * noise.uniform(words) - 1, stops[:-1]), strict=True):
            arrays[path] *= draws.reshape(padded[path])
    return unflatten_dict(arrays)


def without_padding(
    params: Mapping[str, Any],
    network: Network,
    heads: Mapping[str, Part],
    spaces: Spaces,
    extent: Extent | None,
) -> dict[str, Any]:
    """`params`, which may hold only some of the networks, with zeros wherever they are padded."""
    true = parameter_shapes(network, heads, spaces, extent)
    return unflatten_dict(
        {
            path: jnp.where(_places(array.shape, true[path])[1] & has_layer(extent, path[1]), array, 0)
            for path, array in flatten_dict(params).items()
        }
    )


def _stream(path: tuple[str, ...]) -> np.uint32:
    return np.uint32(noise.Stream.PARAMETERS + zlib.crc32("/".join(path).encode()) // 2)


def _places(padded: tuple[int, ...], true: tuple[Any, ...]) -> tuple[jax.Array, jax.Array]:
    """For each entry of a padded array: its flat index in the true array, and whether it has one."""
    place, inside = jnp.int32(0), jnp.bool_(True)
    for index, size in zip(jnp.indices(padded, sparse=True), true, strict=True):
        place, inside = place * size + index, inside & (index < size)
    return place, inside
