"""How a kind of device loops over the training step. Every form gives the same runs, but for rounding.

A GPU pays for each kernel that it launches, and the host must wait for it at each turn of a loop of unknown
length, and at some branches. So it takes its iterations in *blocks* of a fixed length, with no branch between
them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from dd_rl.deferred import jax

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

    def writes_out(self, steps: int) -> bool:
        """Whether a loop of so many `steps` is written out whole, so that they can share kernels."""
        return 1 < steps <= self.unroll

    def scan(self, step: Callable[[T, Any], tuple[T, Any]], carry: T, inputs: Any, size: int = 1) -> Any:
        """`jax.lax.scan(step, carry, inputs)`.

        Args:
            step: One turn. No gradient may pass through it.
            carry: As before the first.
            inputs: Along a first axis.
            size: How many small steps a turn is worth, since large ones gain little from being written out.
        """
        length = len(jax.tree.leaves(inputs)[0])
        unroll = max(count for count in range(1, max(1, self.unroll // size) + 1) if length % count == 0)
        if not self.packed_size or unroll == length:
            return jax.lax.scan(step, carry, inputs, unroll=unroll)
        from dd_rl.backends.packing import Packing  # which imports JAX

        packing = Packing.of(carry, self.packed_size)

        def turn(packed: Any, own: Any) -> tuple[Any, Any]:
            new, outputs = jax.lax.scan(step, packing.unpack(packed), own, unroll=True)
            return packing.pack(new), outputs

        by_turn = jax.tree.map(lambda leaf: leaf.reshape(length // unroll, unroll, *leaf.shape[1:]), inputs)
        packed, outputs = jax.lax.scan(turn, packing.pack(carry), by_turn)
        return packing.unpack(packed), jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), outputs)

    def once(self, tree: T) -> T:
        """`tree`, computed here, and not again within each kernel that reads it."""
        return jax.lax.optimization_barrier(tree)

    def together(self, tree: T) -> T:
        """`tree`, with its small arrays computed by one kernel. No gradient may pass through it."""
        if not self.packed_size:
            return tree
        from dd_rl.backends.packing import Packing

        packing = Packing.of(tree, self.packed_size)
        return packing.unpack(packing.pack(tree))
