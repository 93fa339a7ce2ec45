"""The matrix products of layers, in the forms that stay fast when many runs are batched."""

from typing import Any

import jax
import jax.numpy as jnp

from dd_rl.backends import backend

_MAX_ONE_HOT = 256  # below this, multiplying by one-hot rows beats a gather and its scatter


def of_states(states: jax.Array | None, kernel: jax.Array) -> jax.Array:
    """The product with one-hot states, given as indices, or as None for all states in order."""
    if states is None:
        return kernel
    if len(kernel) > _MAX_ONE_HOT:
        return kernel[states]
    return backend().product(jax.nn.one_hot(states, len(kernel)), kernel)


def with_bias(rows: jax.Array, bias: jax.Array) -> jax.Array:
    return rows + backend().repeated(bias, len(rows))


def convolved(
    images: jax.Array, kernel: jax.Array, strides: tuple[int, ...], bias: jax.Array | None = None
) -> jax.Array:
    """A convolution as a matrix product, which stays one under `vmap`. XLA's own would be grouped there.

    Args:
        images: `[row, height, width, channel]`, with any padding that they are to have.
        kernel: `[height, width, channel, output channel]`.
        strides: Down, and across.
        bias: For each output channel, if there is one.
    """
    patches = backend().patches(images, kernel.shape[:2], tuple(strides))
    rows = backend().product(patches, kernel.reshape(-1, kernel.shape[-1]))
    places = [(images.shape[axis + 1] - kernel.shape[axis]) // strides[axis] + 1 for axis in (0, 1)]
    return (rows if bias is None else with_bias(rows, bias)).reshape(len(images), *places, -1)


def flattened(x: jax.Array) -> jax.Array:
    """`[row, feature]`. An image is its own only patch, which the device knows how to cut."""
    return backend().patches(x, x.shape[1:3], x.shape[1:3]) if x.ndim == 4 else x.reshape(len(x), -1)


def look_up(table: jax.Array, states: Any) -> jax.Array:
    return table.at[states].get(mode="promise_in_bounds", wrap_negative_indices=False)


def look_up_outputs(table: jax.Array, states: jax.Array) -> jax.Array:
    """`look_up` in a network's outputs `[state, output]`, with a gradient that suits a small table."""
    by_product = len(table) <= _MAX_ONE_HOT and isinstance(states, jax.Array)
    return (_look_up_with_product if by_product else look_up)(table, states)


def _looked_up_tangent(tangent: jax.Array, outputs: jax.Array, _: Any, states: jax.Array) -> jax.Array:
    """A gather's own gradient is a scatter, which keeps a loop from becoming one kernel."""
    one_hot = jax.nn.one_hot(states.ravel(), len(tangent), dtype=tangent.dtype)
    return backend().product(one_hot, tangent).reshape(outputs.shape)


_look_up_with_product = jax.custom_jvp(look_up)
_look_up_with_product.defjvps(_looked_up_tangent, None)


def look_up_entries(table: jax.Array, index: tuple[jax.Array, ...]) -> jax.Array:
    """`table[index]`, with an index for each axis. A lone entry's gradient needs no scatter."""
    return (_look_up_entry if index[0].size == 1 else look_up)(table, index)


def _entry_tangent(tangent: jax.Array, entry: jax.Array, _: Any, index: tuple[jax.Array, ...]) -> jax.Array:
    place = jnp.ravel_multi_index(index, tangent.shape, mode="clip").reshape(())
    is_it = jnp.arange(tangent.size).reshape(tangent.shape) == place
    return jnp.where(is_it, tangent, 0).sum().reshape(entry.shape)


_look_up_entry = jax.custom_jvp(look_up)
_look_up_entry.defjvps(_entry_tangent, None)
