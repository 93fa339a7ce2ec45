"""How a kind of device loops over the training step. Every form gives the same runs, but for rounding.

A GPU pays for each kernel that it launches, and the host must wait for it at each branch and at each turn of
a loop of unknown length. So it takes its iterations in *blocks* of a fixed length, with no branch in them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from dd_rl.deferred import jax, jnp

T = TypeVar("T")

_LONG_ITERATION = 100  # steps and updates. The host's wait after so many is not worth a second loop.


def expected(times: float) -> AbstractContextManager[Any]:
    """Label the loop or branch that is traced next, for whoever counts a compiled program's work.

    Args:
        times: A loop's usual number of turns, or the share of times that a branch is taken.
    """
    return jax.named_scope(f"expect={times:.6g}")


@dataclass(frozen=True)
class Loops:
    """The form of the loops. The defaults are plain loops, as suit a CPU.

    Args:
        lane_draws: How many random 32-bit numbers one run may hold at once.
        blocks: Whether to take iterations in blocks.
        unroll: How many small steps to write out in one turn of a loop.
        packed_size: Arrays of up to so many numbers are packed in one row, which one kernel can write.
    """

    lane_draws: int = 1 << 15
    blocks: bool = False
    unroll: int = 1
    packed_size: int = 0

    def block_length(self, longest: int, grain: int, parts: int) -> int:
        """The iterations in a block, or 0 for no blocks. What is left of a segment takes the plain loop.

        Args:
            longest: The most iterations in a segment.
            grain: Segments end at multiples of so many iterations.
            parts: The steps and updates in an iteration, which come one after the other.
        """
        if not self.blocks or parts >= _LONG_ITERATION or longest < 4:
            return 0
        fitting = max(length for length in range(1, longest + 1) if grain % length == 0)
        # Where no long block fits, the root balances the waits for blocks with those for what is left.
        return max(fitting, math.isqrt(longest))

    def scan(self, step: Callable[[T, Any], tuple[T, Any]], carry: T, inputs: Any, parts: int = 1) -> Any:
        """`jax.lax.scan(step, carry, inputs)`, where each `step` is made of so many `parts`."""
        length = len(jax.tree.leaves(inputs)[0])
        unroll = max(count for count in range(1, max(1, self.unroll // parts) + 1) if length % count == 0)
        if not self.packed_size or unroll == length:
            return jax.lax.scan(step, carry, inputs, unroll=unroll)

        def packed_step(packed: _Packed, own: Any) -> tuple[_Packed, Any]:
            new, outputs = step(self._unpack(packed, carry), own)
            return self._pack(new), outputs

        packed, outputs = jax.lax.scan(packed_step, self._pack(carry), inputs, unroll=unroll)
        return self._unpack(packed, carry), outputs

    def together(self, tree: T) -> T:
        """`tree`, with its small arrays computed by one kernel. No gradient may pass through it."""
        return self._unpack(self._pack(tree), tree) if self.packed_size else tree

    def _is_small(self, leaf: jax.Array) -> bool:
        return 0 < leaf.size <= self.packed_size and leaf.dtype in (bool, "float32", "int32", "uint32")

    def _pack(self, tree: Any) -> _Packed:
        leaves = [jnp.asarray(leaf) for leaf in jax.tree.leaves(tree)]
        row = jnp.concatenate([_as_bits(leaf).ravel() for leaf in leaves if self._is_small(leaf)])
        # Or XLA would undo the packing, and compute each array again wherever it is used.
        return jax.lax.optimization_barrier(row), [leaf for leaf in leaves if not self._is_small(leaf)]

    def _unpack(self, packed: _Packed, like: T) -> T:
        row, large, start = packed[0], iter(packed[1]), 0

        def next_leaf(leaf: Any) -> jax.Array:
            nonlocal start
            if not self._is_small(leaf := jnp.asarray(leaf)):
                return next(large)
            bits, start = row[start : start + leaf.size].reshape(leaf.shape), start + leaf.size
            return bits > 0 if leaf.dtype == bool else jax.lax.bitcast_convert_type(bits, leaf.dtype)

        return jax.tree.map(next_leaf, like)


_Packed = tuple["jax.Array", list["jax.Array"]]  # the row of the small arrays' bits, and the large arrays


def _as_bits(array: jax.Array) -> jax.Array:
    if array.dtype == bool:
        return array.astype(jnp.uint32)
    return jax.lax.bitcast_convert_type(array, jnp.uint32)
