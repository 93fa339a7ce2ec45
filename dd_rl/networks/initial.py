"""First parameters. Each draw depends on its place in the unpadded array alone."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.scipy.special import ndtr, ndtri

from dd_rl import noise
from dd_rl.backends import backend
from dd_rl.networks.architecture import Architecture
from dd_rl.networks.steps import Layer, Shape

Path = tuple[str, ...]

_CUT = 2.0  # where flax's `lecun_normal` truncates, in standard deviations
_SPREAD_AFTER_CUT = math.sqrt(
    1 - _CUT * math.sqrt(2 / math.pi) * math.exp(-(_CUT**2) / 2) / math.erf(_CUT / math.sqrt(2))
)


def initial_params(architecture: Architecture, seed: jax.Array, step: jax.Array | int) -> dict[str, Any]:
    """Weights are drawn as `network.init` says, norms are the identity, and all else is zero.

    A user's module draws its own. Each `step` gives independent draws.
    """
    padded, layers = replace(architecture, extent=None).shapes(), _layers(architecture)
    arrays = {path: jnp.full(shape, path[-1] == "scale", jnp.float32) for path, shape in padded.items()}
    slots = {}
    for path, shape in padded.items():
        if path[:2] in layers and layers[path[:2]].gain is not None:
            init, true = architecture.settings(path[0]).init, layers[path[:2]].shapes[path[2]]
            if init == "uniform" or path[2] != "bias":
                slots[path] = _places(
                    *((_tall(shape), _tall(true)) if init == "orthogonal" else (shape, true))
                )
    for path, draws in _uniform_draws(
        {path: places for path, (places, _) in slots.items()}, seed, step
    ).items():
        init, layer = architecture.settings(path[0]).init, layers[path[:2]]
        if init == "orthogonal":
            matrix = jnp.where(slots[path][1], ndtri(draws), 0)
            arrays[path] = jnp.float32(layer.gain) * _orthogonal(matrix, padded[path], layer.shapes[path[2]])
        else:
            fan_in = sum(math.prod(shape[:-1]) for name, shape in layer.shapes.items() if name != "bias")
            unscaled = 2 * draws - 1 if init == "uniform" else _truncated_normal(draws)
            arrays[path] = jax.lax.rsqrt(jnp.float32(fan_in)) * unscaled
    params = without_padding(architecture, unflatten_dict(arrays))
    for name in architecture.neural():
        key = noise.key(jnp.stack(noise.hashed(seed, _stream((name,)), step, 0)))
        drawn = architecture.trunk(name).whole.own_first_values(key)
        params[name] |= {layer: own for layer, own in drawn.items() if layer in params[name]}
    return params


def without_padding(architecture: Architecture, params: Mapping[str, Any]) -> dict[str, Any]:
    """`params`, which may hold only some of the networks and layers, with zeros wherever they are padded."""
    layers, arrays = _layers(architecture), flatten_dict(params)
    for path, array in arrays.items():
        if architecture.extent is not None and path[:2] in layers:
            layer = layers[path[:2]]
            arrays[path] = jnp.where(_places(array.shape, layer.shapes[path[2]])[1] & layer.present, array, 0)
    return unflatten_dict(arrays)


def _layers(architecture: Architecture) -> dict[Path, Layer]:
    return {
        (name, layer.name): layer for name in architecture.neural() for layer in architecture.layers(name)
    }


def _uniform_draws(slots: Mapping[Path, jax.Array], seed: jax.Array, step: Any) -> dict[Path, jax.Array]:
    """A number from 0 to 1 for each slot. All come from one call, since each is slow to compile."""
    if not slots:
        return {}
    streams = jnp.concatenate([jnp.full(own.size, _stream(path)) for path, own in slots.items()])
    bits = noise.hashed(seed, streams, step, jnp.concatenate([own.ravel() for own in slots.values()]))[0]
    draws = jnp.split(noise.uniform(bits), np.cumsum([own.size for own in slots.values()])[:-1])
    return {path: own.reshape(slots[path].shape) for path, own in zip(slots, draws, strict=True)}


def _stream(path: Path) -> np.uint32:
    return np.uint32(noise.Stream.PARAMETERS + zlib.crc32("/".join(path).encode()) // 2)


def _places(padded: Shape, true: Shape) -> tuple[jax.Array, jax.Array]:
    """For each entry of a padded array: its flat index in the true array, and whether it has one."""
    place, inside = jnp.int32(0), jnp.bool_(True)
    for index, size in zip(jnp.indices(padded, sparse=True), true, strict=True):
        place, inside = place * size + index, inside & (index < size)
    return place, inside


def _truncated_normal(uniform: jax.Array) -> jax.Array:
    """With a variance of 1."""
    tail = ndtr(-_CUT)
    return ndtri(tail + uniform * (1 - 2 * tail)) / _SPREAD_AFTER_CUT


def _tall(shape: Shape) -> Shape:
    """That of the kernel as a matrix, transposed if it has more columns than rows."""
    sides = math.prod(shape[:-1]), shape[-1]
    if all(isinstance(side, int) for side in sides):
        return max(sides), min(sides)
    return jnp.maximum(*sides), jnp.minimum(*sides)


def _orthogonal(normal: jax.Array, padded: Shape, true: Shape) -> jax.Array:
    """A kernel whose columns, or else rows, are orthonormal.

    Args:
        normal: A tall matrix of normal draws. Zeros below and beside them do not change their part of Q.
        padded: The kernel's shape.
        true: The part of it that counts.
    """
    q, r = backend().batchable(lambda matrix: tuple(jnp.linalg.qr(matrix)))(normal)
    q *= jnp.sign(jnp.diagonal(r))
    row, column = jnp.divmod(_places(padded, true)[0], true[-1])
    is_tall = math.prod(true[:-1]) >= true[-1]
    return q[jnp.where(is_tall, row, column), jnp.where(is_tall, column, row)]
