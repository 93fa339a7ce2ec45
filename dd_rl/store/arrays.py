"""A group's training state as the store sees it: arrays by name, with the runs on their first axis."""

from typing import Any, Protocol

import numpy as np

from dd_rl.deferred import jax

Name = tuple[str, ...]
Arrays = dict[Name, np.ndarray]

NETWORKS = ("params", "normalizer")  # the parts that `load_policy` needs
BUFFER = ("experience", "buffer")  # a ring [run, row, word], in which step t is row t mod its length
STEPS = ("progress", "steps")


class Array(Protocol):
    """A NumPy array, or something that hands over a part of one at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, key: tuple[slice, ...], /) -> np.ndarray: ...


def by_name(tree: Any) -> dict[Name, Any]:
    """The leaves in JAX's order. A name has a key, field or index for each level, and no types.

    Args:
        tree: Any pytree.
    """
    return {
        tuple(jax.tree_util.keystr((key,), simple=True) for key in path): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
