"""The runs that advance in step with one another under `vmap`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from dd_rl.backends.loops import expected

T = TypeVar("T")
_AXIS = "lanes"


def select(condition: jax.Array, new: T, old: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)


@dataclass(frozen=True)
class Lanes:
    """Reductions over the lanes give unbatched values, so loops and branches on them stay real ones.

    One lane runs without `vmap`, which leaves XLA plain matrix products and in-place writes.
    """

    count: int

    def map(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.count > 1:
            return jax.vmap(function, axis_name=_AXIS)(*arguments)
        result = function(*jax.tree.map(lambda leaf: leaf[0], arguments))
        return jax.tree.map(lambda leaf: leaf[None], result)

    def least(self, value: jax.Array) -> jax.Array:
        return jax.lax.pmin(value, _AXIS) if self.count > 1 else value

    def any(self, condition: jax.Array) -> jax.Array:
        return jax.lax.pmax(condition.astype(jnp.int32), _AXIS) > 0 if self.count > 1 else condition

    def keep(self, condition: jax.Array, new: T, old: T) -> T:
        """`select`, for callers that know `condition` to hold in at least one lane."""
        return select(condition, new, old) if self.count > 1 else new

    def when(self, condition: jax.Array, compute: Callable[[], T], old: T, share: float = 1.0) -> T:
        """`compute()` in the lanes where `condition` holds, at no cost if it holds in none.

        `share` is how often it usually holds, which only labels the branch.
        """
        anywhere = self.any(condition)
        with expected(share):
            return jax.lax.cond(anywhere, lambda: self.keep(condition, compute(), old), lambda: old)

    def every(self, period: int, count: jax.Array | None, compute: Callable[[], T], old: T) -> T:
        """`compute()` where `count` is a multiple of `period`. A period of 1 needs no count and no branch."""
        if period == 1:
            return compute()
        assert count is not None
        return self.when(count % period == 0, compute, old, 1 / period)
