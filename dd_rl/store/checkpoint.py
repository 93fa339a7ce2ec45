"""Training state in Orbax checkpoints. No other module uses Orbax.

For each group, `networks` holds the parameters by name and `state` holds all else as one row of bytes
for each run. Orbax spends about 2 ms on every array, and a state has dozens.
"""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp

from dd_rl.errors import InputError

# A replay buffer has no more rows than the budget can fill, so it lengthens when the budget is raised.
_BUFFER = ".actor.memory"


def _describe(path: Any, dtype: Any, shape: Iterable[int]) -> str:
    return f"{jax.tree_util.keystr(path)} {dtype} {list(shape)}"


class Saved(NamedTuple):
    """One group's runs, which are on the first axis of each array."""

    networks: Any
    state: np.ndarray
    layout: list[str]

    @staticmethod
    def of(networks: Any, rest: Any, rows: np.ndarray) -> "Saved":
        """These rows of each array."""
        leaves = jax.tree.leaves_with_path(rest)
        flat = [np.asarray(leaf).reshape(len(leaf), -1).view(np.uint8) for _, leaf in leaves]
        state = np.empty((len(rows), sum(each.shape[1] for each in flat)), np.uint8)
        for target, source in zip(_columns(state, [each.shape[1] for each in flat]), flat, strict=True):
            target[:] = source[rows]
        return Saved(
            jax.tree.map(lambda leaf: np.asarray(leaf)[rows], networks),
            state,
            [_describe(path, leaf.dtype, leaf.shape[1:]) for path, leaf in leaves],
        )

    def of_rows(self, rows: np.ndarray) -> "Saved":
        return Saved(*jax.tree.map(lambda leaf: leaf[rows], self[:2]), self.layout)  # type: ignore[call-arg]

    def rest(self, shapes: Any) -> Any | None:
        """The state as a tree like `shapes`, which describes one run's; None if it is another kind."""
        leaves, structure = jax.tree.flatten_with_path(shapes)
        if len(leaves) != len(self.layout):
            return None
        stored = []
        for (path, leaf), line in zip(leaves, self.layout, strict=True):
            shape = list(leaf.shape)
            if line.startswith(f"{_BUFFER} ") and shape:
                shape[0] = min(shape[0], json.loads(line[line.index("[") :])[0])
            if line != _describe(path, leaf.dtype, shape):
                return None
            stored.append(math.prod(shape) * leaf.dtype.itemsize)
        arrays = []
        for part, (_, leaf) in zip(_columns(self.state, stored), leaves, strict=True):
            array = np.zeros((len(part), *leaf.shape), leaf.dtype)
            array.reshape(len(part), -1).view(np.uint8)[:, : part.shape[1]] = part
            arrays.append(array)
        return jax.tree.unflatten(structure, arrays)


def _columns(state: np.ndarray, widths: list[int]) -> list[np.ndarray]:
    return np.split(state, np.cumsum(widths)[:-1], axis=1)


def _alone() -> ocp.Context:
    """Under `jax.distributed`, Orbax would wait for the other processes, which save other blocks."""
    context, me = ocp.Context(), jax.process_index()
    context.multiprocessing.primary_host, context.multiprocessing.active_processes = me, {me}
    context.multiprocessing.barrier_sync_key_prefix = f"dd_rl_{me}"
    return context


def write(path: Path, groups: Iterable[Saved]) -> None:
    named = {f"group_{index}": group for index, group in enumerate(groups)}
    items = {
        item: {name: getattr(group, item) for name, group in named.items()} for item in Saved._fields[:2]
    }
    layouts: Any = [group.layout for group in named.values()]
    with _alone():
        ocp.save_checkpointables(path, items, custom_metadata={"layouts": layouts})


def read(path: Path) -> list[Saved]:
    with _reading(path):
        layouts = ocp.checkpointables_metadata(path).custom_metadata["layouts"]
        stored = ocp.load_checkpointables(path)
        return [
            Saved(stored["networks"][f"group_{index}"], np.asarray(stored["state"][f"group_{index}"]), layout)
            for index, layout in enumerate(layouts)
        ]


def read_networks(path: Path, group: int) -> Any:
    with _reading(path):
        return ocp.load(path, checkpointable_name="networks")[f"group_{group}"]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with _alone():
            yield
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise InputError(f"the checkpoint {path} is damaged or missing") from error
