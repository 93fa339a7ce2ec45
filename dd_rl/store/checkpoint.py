"""Training state on the disk: for each group, its networks by name, and all else as a row of bytes a run."""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from numcodecs import Zstd

from dd_rl.errors import InputError
from dd_rl.store.manifest import FORMAT_VERSION


def by_path(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


class Saved(NamedTuple):
    """One group's runs, which are on the first axis of each array."""

    networks: Any
    state: np.ndarray
    layout: list[str]
    format_version: int = FORMAT_VERSION

    @staticmethod
    def of(networks: Any, rest: Any, rows: np.ndarray) -> "Saved":
        """These rows of each array."""
        leaves = by_path(rest).items()
        flat = [np.ascontiguousarray(leaf).reshape(len(leaf), -1).view(np.uint8) for _, leaf in leaves]
        state = np.empty((len(rows), sum(each.shape[1] for each in flat)), np.uint8)
        for target, source in zip(_columns(state, [each.shape[1] for each in flat]), flat, strict=True):
            target[:] = source[rows]
        return Saved(
            jax.tree.map(lambda leaf: np.asarray(leaf)[rows], networks),
            state,
            [f"{path} {leaf.dtype} {list(leaf.shape[1:])}" for path, leaf in leaves],
        )

    def of_rows(self, rows: np.ndarray) -> "Saved":
        networks, state = jax.tree.map(lambda leaf: leaf[rows], (self.networks, self.state))
        return self._replace(networks=networks, state=state)

    def arrays(self) -> dict[str, np.ndarray]:
        """The state's arrays by their paths."""
        lines = [re.fullmatch(r"(.*) (\w+) (\[[\d, ]*\])", line) for line in self.layout]
        kinds = {line[1]: (np.dtype(line[2]), json.loads(line[3])) for line in lines if line}
        widths = [dtype.itemsize * math.prod(shape) for dtype, shape in kinds.values()]
        return {
            path: part.copy().view(dtype).reshape(len(part), *shape)
            for (path, (dtype, shape)), part in zip(kinds.items(), _columns(self.state, widths), strict=True)
        }


def _columns(state: np.ndarray, widths: list[int]) -> list[np.ndarray]:
    return np.split(state, np.cumsum(widths)[:-1], axis=1)


def write(path: Path, groups: Iterable[Saved]) -> None:
    path.mkdir(parents=True)
    for index, group in enumerate(groups):
        networks = flatten_dict(group.networks)
        contents = json.dumps(
            {"networks": list(networks), "layout": group.layout, "format_version": group.format_version}
        )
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

            return Saved(*orbax_checkpoint.read(path, group), format_version=1)
        with np.load(path / f"{group}.npz", allow_pickle=False) as stored:
            contents = json.loads(stored["contents"].tobytes())
            networks = {
                tuple(name): stored[f"arr_{index}"] for index, name in enumerate(contents["networks"])
            }
            state = np.frombuffer(Zstd().decode(stored["state"]) if with_state else b"", np.uint8)
        runs = len(next(iter(networks.values())))
        state = state.reshape(runs, state.size // runs)
        return Saved(unflatten_dict(networks), state, contents["layout"], contents.get("format_version", 2))
    except MemoryError:
        raise
    except Exception as error:  # the zip, Zstandard and Orbax readers raise many kinds
        raise InputError(
            f"the checkpoint {path} is damaged or missing; running the sweep again repairs a damaged one"
        ) from error
