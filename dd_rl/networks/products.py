"""The matrix products of layers, in the forms that stay fast when many runs are batched."""

from typing import Any

import jax
import jax.numpy as jnp

from dd_rl.backends import backend

_MAX_ONE_HOT = 256  # below this, multiplying by one-hot rows beats a gather and its scatter


def of_rows(rows: Any, kernel: jax.Array, of_images: bool = False) -> jax.Array:
    """`rows @ kernel`. The features `of_images` are too many for `product`, which may transpose them."""
    return rows @ kernel if of_images else backend().product(rows, kernel)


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

    def windows(array: jax.Array, axis: int) -> jax.Array:
        side, stride = kernel.shape[axis - 1], strides[axis - 1]
        reach = array.shape[axis] - side + 1
        return jnp.stack([jax.lax.slice_in_dim(array, at, at + reach, stride, axis) for at in range(side)], 3)

    patches = windows(windows(images, 2), 1)
    matrix = kernel.reshape(-1, kernel.shape[-1])
    rows = patches.reshape(-1, len(matrix)) @ matrix
    return (rows if bias is None else with_bias(rows, bias)).reshape(*patches.shape[:3], -1)


def look_up(table: jax.Array, states: jax.Array) -> jax.Array:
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
