"""A tree's small arrays as one row of bits.

XLA gives a GPU a kernel for each shape of array that a step leaves behind, and often a copy too. A run has
a dozen counters, sums and states. Packed in one row, they take one kernel.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint


class Packed(NamedTuple):
    row: jax.Array
    large: list[jax.Array]  # the arrays that stay as they are


class Packing(NamedTuple):
    """How trees of one shape are packed."""

    structure: Any
    small: list[Any]  # for each leaf, its type if it goes in the row, and otherwise None

    @staticmethod
    def of(tree: Any, size: int) -> "Packing":
        """For trees like `tree`, whose arrays are small if they hold at most `size` numbers."""
        leaves, structure = jax.tree.flatten(tree)

        def is_small(leaf: Any) -> bool:
            return 0 < leaf.size <= size and leaf.dtype in (bool, jnp.float32, jnp.int32, jnp.uint32)

        return Packing(structure, [each if is_small(each) else None for each in map(jax.typeof, leaves)])

    def pack(self, tree: Any) -> Packed:
        leaves = list(zip(jax.tree.leaves(tree), self.small, strict=True))
        parts = [_as_bits(leaf).ravel() for leaf, like in leaves if like is not None]
        # Left to itself, XLA would pass the row's layout on to the others, and transpose a whole buffer.
        return Packed(_joined(parts), [_row_major(leaf) for leaf, like in leaves if like is None])

    def unpack(self, packed: Packed) -> Any:
        leaves, large, start = [], iter(packed.large), 0
        for like in self.small:
            if like is None:
                leaves.append(next(large))
                continue
            bits, start = packed.row[start : start + like.size].reshape(like.shape), start + like.size
            leaves.append(bits > 0 if like.dtype == bool else jax.lax.bitcast_convert_type(bits, like.dtype))
        return jax.tree.unflatten(self.structure, leaves)


def _row_major(array: jax.Array) -> jax.Array:
    return with_layout_constraint(array, Layout(major_to_minor=tuple(range(array.ndim))))


def _as_bits(array: jax.Array) -> jax.Array:
    if array.dtype == bool:
        return array.astype(jnp.uint32)
    return jax.lax.bitcast_convert_type(array, jnp.uint32)


@jax.custom_batching.custom_vmap
def _joined(parts: list[jax.Array]) -> jax.Array:
    # Without the barrier, XLA would undo the packing.
    return jax.lax.optimization_barrier(jnp.concatenate(parts))


@_joined.def_vmap
def _joined_for_lanes(lanes: int, batched: Any, parts: list[jax.Array]) -> tuple[jax.Array, bool]:
    """With the lanes innermost, so that neighbouring threads compute the same part, and do not take turns."""
    columns = [jnp.broadcast_to(part, (lanes, part.shape[-1])).T for part in parts]
    return jax.lax.optimization_barrier(_row_major(jnp.concatenate(columns))).T, True
