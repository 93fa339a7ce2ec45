"""Matrix products, and those of their gradients, in the forms that XLA compiles best for a CPU.

Its own code for a product takes neither factor transposed, and vectorises along the result's rows. Left to
itself, a backward pass would transpose every weight matrix.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from dd_rl.backends.devices import VECTOR

ARRANGED = "arranged_product"  # the scope of the plain products into which `vmap` turns ours
_FEW_COLUMNS = 6
_LARGE, _LONG = 1 << 14, 1 << 10  # numbers in a matrix, and along its longer side


def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """The product of the float32 matrices `left` and `right`."""
    return _bind(left, right, False, False)


def apart(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """`function(*arrays)`, in loops that are fused with nothing before or after it.

    Fused with a reshape, a loop finds each index by dividing, and is not vectorised. The CPU's compiler
    removes an `optimization_barrier` before it fuses.
    """
    return set_xla_metadata(jax.jit(function)(*arrays), inlineable="false")


def narrow_by_columns(array: jax.Array) -> jax.Array:
    """Store `array` by columns if it is narrow, as an output layer is, so that its loops vectorise."""
    return with_layout_constraint(array, Layout((1, 0))) if _is_narrow(array) else array


def _is_narrow(array: jax.Array) -> bool:
    return array.ndim == 2 and 1 < array.shape[1] <= _FEW_COLUMNS < len(array)


def _arranged(left: jax.Array, right: jax.Array, *, flips: tuple[bool, bool]) -> jax.Array:
    """The product of the factors, each transposed first if `flips` says so."""
    rows, inner = left.shape[::-1] if flips[0] else left.shape
    columns = right.shape[0] if flips[1] else right.shape[1]
    if inner == 1:
        return left.reshape(rows, 1) * right.reshape(1, columns)
    if rows == 1:  # go along the matrix as it is stored
        vector, matrix, flip = left.ravel(), right, flips[1]
        if _is_narrow(right):
            matrix, flip = right.T, not flip
        return (matrix @ vector if flip else vector @ matrix)[None]
    if columns <= _FEW_COLUMNS and not flips[0]:
        return jnp.stack([left @ column for column in (right if flips[1] else right.T)], axis=1)

    def cost(rows: int, columns: int, moved: int) -> int:
        """In vector instructions. Transposing moves one number at a time."""
        return rows * inner * (columns // VECTOR + (columns % VECTOR).bit_count()) + moved

    moved = flips[0] * left.size + flips[1] * right.size
    if cost(rows, columns, moved) <= cost(columns, rows, left.size + right.size - moved + rows * columns):
        return _flipped(left, flips[0]) @ _flipped(right, flips[1])
    return _flipped(_flipped(right, not flips[1]) @ _flipped(left, not flips[0]), True)


def _flipped(matrix: jax.Array, flip: bool) -> jax.Array:
    if not flip or 1 in matrix.shape:
        return matrix.T if flip else matrix
    if matrix.size < _LARGE or max(matrix.shape) < _LONG or len(matrix) % 4:
        return _transposed(matrix, (1, 0))
    # Four rows at a time, since a whole column would fall in one set of the cache.
    blocks = apart(partial(_transposed, axes=(0, 2, 1)), matrix.reshape(-1, 4, matrix.shape[1]))
    return apart(partial(_transposed, axes=(1, 0, 2)), blocks).reshape(matrix.shape[::-1])


def _transposed(array: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    """Rounding to float32 changes nothing, but stops XLA from folding the transposition into a product."""
    return jax.lax.reduce_precision(jax.lax.reduce_precision(array, 8, 23).transpose(axes), 8, 23)


def _bind(left: Any, right: Any, *flips: bool) -> jax.Array:
    return _PRODUCT.bind(left, right, flips=flips)


def _shape(left: Any, right: Any, *, flips: tuple[bool, bool]) -> Any:
    return left.update(shape=(left.shape[flips[0]], right.shape[not flips[1]]), weak_type=False)


def _by_left(cotangent: jax.Array, _: Any, right: jax.Array, *, flips: tuple[bool, bool]) -> jax.Array:
    return (
        _bind(right, cotangent, flips[1], True) if flips[0] else _bind(cotangent, right, False, not flips[1])
    )


def _by_right(cotangent: jax.Array, left: jax.Array, _: Any, *, flips: tuple[bool, bool]) -> jax.Array:
    return _bind(cotangent, left, True, flips[0]) if flips[1] else _bind(left, cotangent, not flips[0], False)


def _batched(factors: Any, axes: Any, *, flips: tuple[bool, bool]) -> tuple[jax.Array, int]:
    with jax.named_scope(ARRANGED):
        return jax.vmap(partial(_arranged, flips=flips), tuple(axes))(*factors), 0


# A primitive, since `custom_vjp` would forbid forward-mode derivatives.
_PRODUCT = Primitive("product")
_PRODUCT.def_impl(_arranged)
_PRODUCT.def_abstract_eval(_shape)
ad.defbilinear(_PRODUCT, _by_left, _by_right)
batching.primitive_batchers[_PRODUCT] = _batched
mlir.register_lowering(_PRODUCT, mlir.lower_fun(_arranged, multiple_results=False))
