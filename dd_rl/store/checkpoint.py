"""A block's training state on the disk: one Orbax checkpoint for the replay buffers, and one for the rest."""

import importlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dd_rl.errors import InputError
from dd_rl.settings import divide_up
from dd_rl.store import migrations
from dd_rl.store.arrays import BUFFER, STEPS, Array, Arrays, Name

STATE, BUFFERS = "state", "buffers"
_CHUNK_BYTES = 8 << 20  # unless one run's share is larger
# A large buffer's rows are cut into slices, so that a save can pass over those that no run has written to.
_LARGE_BYTES, _MIN_SLICE_BYTES, _MAX_SLICES = 4 << 20, 1 << 19, 64


def import_orbax() -> Any:
    """The module that uses Orbax. Importing it takes some tenths of a second, so do it when time is spare."""
    return importlib.import_module("dd_rl.store.trees")


def write(path: Path, groups: Sequence[Mapping[Name, Array]], previous: Path | None = None) -> None:
    """Write a checkpoint, holding only a few chunks of it in memory.

    Args:
        path: Its folder, which must be new.
        groups: Each group's arrays.
        previous: The checkpoint that these runs went on from. The two share what is unchanged in buffers.
    """
    trees, state, buffers = import_orbax(), {}, {}
    earlier = None if previous is None else Checkpoint(previous)
    for index, arrays in enumerate(groups):
        for name, array in arrays.items():
            if name != BUFFER:
                state[_key(index), *name] = trees.Chunked(array, _chunk_shape(array))
                continue
            slices = _slices(array)
            chunk_shape, unchanged = _chunk_shape(array, slices), {}
            if earlier is not None and slices > 1:
                with suppress(InputError):  # if it is damaged, this one stands alone
                    steps = arrays[STEPS][(slice(None),)]
                    unchanged = earlier.unchanged_chunks(index, array.shape, chunk_shape, steps)
            buffers[_key(index), *name] = trees.Chunked(array, chunk_shape, unchanged)
    path.mkdir(parents=True)
    trees.write(path / STATE, state, packed=True)
    if buffers:
        trees.write(path / BUFFERS, buffers, packed=False)


class Checkpoint:
    """A checkpoint of any version, for reading.

    Args:
        path: Its folder.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        # An old group can only be read whole, and a division asks for the same one again and again.
        self._old_group = lru_cache(1)(migrations.read_group)

    def group(self, index: int, rows: Any = slice(None), only: tuple[str, ...] | None = None) -> Arrays:
        """One group's arrays.

        Args:
            index: The group's place in its block.
            rows: Which of its runs, as an index along the first axis.
            only: The top-level names to read, or None for all.
        """
        with self._reading():
            stored: Mapping[Name, Any] | None = self._old_group(self._path, index, only)
            if stored is None:
                stored = self._groups[_key(index)]
            return {name: array[rows] for name, array in stored.items() if only is None or name[0] in only}

    def unchanged_chunks(
        self, index: int, shape: tuple[int, ...], chunk_shape: tuple[int, ...], steps: np.ndarray
    ) -> dict[tuple[int, ...], Path]:
        """The files of a group's buffer that still hold its rows, by their places in the grid of chunks.

        Args:
            index: The group's place in its block.
            shape: The buffer's now. If it has lengthened, nothing is shared.
            chunk_shape: That of its chunks now.
            steps: How far each run has come now.
        """
        with self._reading():
            if not (self._path / BUFFERS).is_dir():
                return {}
            stored = self._groups[_key(index)]
            if stored[BUFFER].layout != (shape, chunk_shape):
                return {}
            before = stored[STEPS][:]
        if not before.any():  # the group had not begun, and what was stored for it is zeros
            return {}
        written = _written_slices(before, steps, shape[1], chunk_shape[1])
        in_chunk = np.logical_or.reduceat(written, np.arange(0, shape[0], chunk_shape[0]))
        places = [(*place, *[0] * (len(shape) - 2)) for place in np.argwhere(~in_chunk).tolist()]
        return {place: stored[BUFFER].chunk_file(place) for place in places}

    @cached_property
    def _groups(self) -> dict[str, dict[Name, Any]]:
        trees, groups = import_orbax(), dict[str, dict[Name, Any]]()
        arrays = trees.read(self._path / STATE)
        if (self._path / BUFFERS).is_dir():
            arrays |= trees.read(self._path / BUFFERS)
        for name, array in arrays.items():
            groups.setdefault(name[0], {})[name[1:]] = array
        return groups

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # the readers of Orbax, TensorStore and zip files raise many kinds
            raise InputError(
                f"the checkpoint {self._path} is damaged or missing; "
                "running the sweep again repairs a damaged one"
            ) from error


def _key(index: int) -> str:
    return f"group_{index}"


def _slices(buffer: Array) -> int:
    size = math.prod(buffer.shape) * buffer.dtype.itemsize
    return 1 if size < _LARGE_BYTES else min(_MAX_SLICES, size // _MIN_SLICE_BYTES)


def _chunk_shape(array: Array, slices: int = 1) -> tuple[int, ...]:
    """Some runs, and one of `slices` parts of the second axis."""
    runs, *rest = (max(1, size) for size in array.shape)
    if slices > 1:
        rest[0] = divide_up(rest[0], slices)
    chunks = divide_up(runs * math.prod(rest) * array.dtype.itemsize, _CHUNK_BYTES)
    return divide_up(runs, chunks), *rest


def _written_slices(before: np.ndarray, now: np.ndarray, length: int, height: int) -> np.ndarray:
    """For each run and each slice of `height` rows, whether it has any step from `before` to `now`."""
    starts = np.arange(0, length, height)
    first, count = (before % length)[:, None], (now - before)[:, None]
    # The steps either begin inside the slice, or come round to its first row.
    begin_inside = (starts <= first) & (first < starts + height)
    return (begin_inside & (count > 0)) | ((starts - first) % length < count)
