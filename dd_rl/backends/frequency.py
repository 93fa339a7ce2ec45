"""Labels that say how often a loop or a branch runs, where the compiled program does not show it.

`census.py` reads them. They change nothing that is computed. A label goes directly around one call of
`while_loop`, `fori_loop` or `cond`, and does not apply to the loops and branches within that.
"""

from contextlib import AbstractContextManager
from typing import Any

from dd_rl.deferred import jax


def every(steps: float) -> AbstractContextManager[Any]:
    """The loop's body, or the branch for True, runs once in so many `steps` of a run."""
    return jax.named_scope(f"every={float(steps)}")


def times(count: float) -> AbstractContextManager[Any]:
    """The loop's body, or the branch for True, runs `count` times on average whenever it is reached."""
    return jax.named_scope(f"times={float(count)}")
