"""Training state on the disk: for each group, its networks by name, and all else as a row of bytes a run."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from numcodecs import Zstd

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
        flat = [np.ascontiguousarray(leaf).reshape(len(leaf), -1).view(np.uint8) for _, leaf in leaves]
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


def write(path: Path, groups: Iterable[Saved]) -> None:
    path.mkdir(parents=True)
    for index, group in enumerate(groups):
        networks = flatten_dict(group.networks)
        contents = json.dumps({"networks": list(networks), "layout": group.layout})
        np.savez(
            path / f"{index}.npz",
            *networks.values(),
            state=np.frombuffer(Zstd(level=1).encode(group.state), np.uint8),
            contents=np.frombuffer(contents.encode(), np.uint8),
            allow_pickle=False,
        )


def read(path: Path, group: int, with_state: bool = True) -> Saved:
    try:
        if (path / "networks").is_dir():
            from dd_rl.store import orbax_checkpoint

            return Saved(*orbax_checkpoint.read(path, group))
        with np.load(path / f"{group}.npz", allow_pickle=False) as stored:
            contents = json.loads(stored["contents"].tobytes())
            networks = {
                tuple(name): stored[f"arr_{index}"] for index, name in enumerate(contents["networks"])
            }
            state = np.frombuffer(Zstd().decode(stored["state"]) if with_state else b"", np.uint8)
        runs = len(next(iter(networks.values())))
        return Saved(unflatten_dict(networks), state.reshape(runs, state.size // runs), contents["layout"])
    except MemoryError:
        raise
    except Exception as error:  # the zip, Zstandard and Orbax readers raise many kinds
        raise InputError(
            f"the checkpoint {path} is damaged or missing; running the sweep again repairs a damaged one"
        ) from error
