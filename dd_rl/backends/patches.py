"""The patches of images that a convolution multiplies, and their gradient, as gathers of whole rows.

A CPU copies those with vector instructions. Stacking slices takes two passes, and their gradient pads one
number at a time.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from dd_rl.backends.product import apart


class _Windows(NamedTuple):
    image: tuple[int, ...]  # height, width and channels
    sides: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def places(self) -> tuple[int, ...]:
        return tuple((self.image[axis] - self.sides[axis]) // self.strides[axis] + 1 for axis in (0, 1))

    @property
    def patches(self) -> tuple[int, ...]:
        return *self.places, *self.sides, self.image[2]

    def result(self, array: Any, transposed: bool) -> tuple[int, ...]:
        """The shape of the patches of the images `array`; or, if `transposed`, the other way round."""
        rows, places = array.shape[0], math.prod(self.places)
        return (rows // places, *self.image) if transposed else (rows * places, math.prod(self.patches[2:]))


def patches(images: jax.Array, sides: tuple[int, ...], strides: tuple[int, ...]) -> jax.Array:
    """As `Backend.patches`."""
    return _PATCHES.bind(images, windows=_Windows(images.shape[1:], sides, strides), transposed=False)


def _runs(arrays: jax.Array, starts: np.ndarray, length: int) -> jax.Array:
    """`[array, start, length]`: the stretches of each of the flat `arrays` that begin at `starts`."""
    # Every run has an index of its own, or XLA would gather them in another order and then transpose.
    indices = jnp.stack(jnp.broadcast_arrays(jnp.arange(len(arrays))[:, None], np.int32(starts.ravel())), -1)
    axes = jax.lax.GatherDimensionNumbers(offset_dims=(2,), collapsed_slice_dims=(0,), start_index_map=(0, 1))
    return jax.lax.gather(arrays, indices, axes, (1, length), mode="promise_in_bounds")


def _cut(images: jax.Array, windows: _Windows) -> jax.Array:
    (_, width, channels), sides, strides = windows
    down, across, line = np.indices((*windows.places, sides[0]))
    starts = ((down * strides[0] + line) * width + across * strides[1]) * channels
    return _runs(images, starts, sides[1] * channels)


def _added_up(patches: jax.Array, windows: _Windows) -> jax.Array:
    """For each pixel, the sum over the patches that hold it."""
    image, sides, strides = windows
    pixels, total = np.indices(image[:2]), jnp.zeros((), patches.dtype)
    steps = np.reshape(strides, (2, 1, 1))
    for earlier in np.ndindex(*(-(-side // stride) for side, stride in zip(sides, strides, strict=True))):
        place = pixels // steps - np.reshape(earlier, (2, 1, 1))
        index = np.concatenate([place, pixels - place * steps])
        holds = ((index >= 0) & (index < np.reshape(windows.patches[:4], (4, 1, 1)))).all(0)
        starts = np.ravel_multi_index(tuple(index), windows.patches[:4], mode="clip") * image[2]
        total += jnp.where(holds.reshape(-1, 1), _runs(patches, starts, image[2]), 0)
    return total


def _reshaped(array: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return apart(lambda same: same.reshape(shape), array)


def _computed(array: jax.Array, *, windows: _Windows, transposed: bool) -> jax.Array:
    shape = windows.result(array, transposed)
    if windows.sides != windows.image[:2]:
        flat = _reshaped(array, (shape[0] if transposed else len(array), -1))
        array = apart(partial(_added_up if transposed else _cut, windows=windows), flat)
    return _reshaped(array, shape)


def _shape(array: Any, *, windows: _Windows, transposed: bool) -> Any:
    return array.update(shape=windows.result(array, transposed))


def _transposed(cotangent: Any, _: Any, *, windows: _Windows, transposed: bool) -> list[jax.Array]:
    return [_PATCHES.bind(ad.instantiate_zeros(cotangent), windows=windows, transposed=not transposed)]


def _batched(arrays: Any, axes: Any, **options: Any) -> tuple[jax.Array, int]:
    array = jnp.moveaxis(arrays[0], axes[0], 0)
    result = _PATCHES.bind(array.reshape(-1, *array.shape[2:]), **options)
    return result.reshape(len(array), -1, *result.shape[1:]), 0


# A primitive, since `custom_vjp` would forbid forward-mode derivatives.
_PATCHES = Primitive("patches")
_PATCHES.def_impl(_computed)
_PATCHES.def_abstract_eval(_shape)
ad.deflinear2(_PATCHES, _transposed)
batching.primitive_batchers[_PATCHES] = _batched
mlir.register_lowering(_PATCHES, mlir.lower_fun(_computed, multiple_results=False))
