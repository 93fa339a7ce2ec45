"""Writing to one block."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from dd_rl.errors import InputError
from dd_rl.store import files
from dd_rl.store.manifest import Block
from dd_rl.store.marker import LIVE_FILE, Marker

_PENDING_BYTES = 256 << 20


def checkpoint_path(folder: Path, number: int) -> Path:
    return folder / "checkpoints" / str(number)


def locked(root: Path, block: Block) -> BaseFileLock:
    """The block's lock, held. The system releases it if its holder dies."""
    lock = FileLock(block.folder(root) / "lock")
    try:
        lock.acquire(timeout=1)  # `dd-rl status` may hold it for a moment
    except Timeout:
        raise InputError(
            f"another process is training the sweep in {root}; wait for it, or stop it"
        ) from None
    return lock


class BlockWriter:
    """Holds the block's lock, and its new metrics until they are committed with a checkpoint."""

    def __init__(self, root: Path, block: Block, lengths: Mapping[str, int]) -> None:
        """`lengths` roughly foresees each dimension's, and only shapes the chunks."""
        self._lengths = lengths
        self._root, self._block, self._folder = root, block, block.folder(root)
        self._pending: dict[tuple[str, ...], list[list[np.ndarray]]] = defaultdict(list)
        self._pending_bytes = 0

    def __enter__(self) -> Self:
        self._lock = locked(self._root, self._block)
        self.marker = Marker.read(self._folder, len(self._block.runs))
        if not self.marker.notes.checkpoint and any(
            path.name.isdigit() and path.name != "1" for path in self.checkpoint_path().parent.glob("*")
        ):
            self._lock.release()
            raise InputError(f"{self._folder} has lost its progress file; copy it back, or use --fresh")
        self._remove_outdated()
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    @property
    def crowded(self) -> bool:
        """Whether so many metrics are waiting that they should be committed now."""
        return self._pending_bytes > _PENDING_BYTES

    def checkpoint_path(self) -> Path:
        return checkpoint_path(self._folder, self.marker.notes.checkpoint)

    def append(
        self, dimension: str, rows: np.ndarray, columns: np.ndarray, values: Mapping[str, np.ndarray]
    ) -> None:
        arrays = [rows.astype(np.int32), columns.astype(np.int32), *values.values()]
        self._pending[dimension, *values].append(arrays)
        self._pending_bytes += sum(array.nbytes for array in arrays)

    def announce(self) -> None:
        """Let `dd-rl status` see progress that is not committed yet."""
        self.marker.write(self._folder, LIVE_FILE)

    @contextmanager
    def commit(self) -> Iterator[Path]:
        """Write the metrics; let the caller save a checkpoint at the given path; then replace the marker."""
        from dd_rl.store import series  # Zarr is slow to import, and `dd-rl status` needs none of it

        started, notes = time.time(), self.marker.notes
        for (dimension, *names), parts in self._pending.items():
            rows, columns, *values = map(np.concatenate, zip(*parts, strict=True))
            shape = len(self.marker.steps), self._lengths[dimension]
            series.write(self._folder, dimension, shape, rows, columns, dict(zip(names, values, strict=True)))
            notes.series |= dict.fromkeys(names, dimension)
        self._pending.clear()
        self._pending_bytes = 0
        notes.checkpoint += 1
        yield self.checkpoint_path()
        # Some file systems round times down, or keep their own clock: a minute allows for both.
        files.flush(
            path
            for path in self._folder.rglob("*")
            if path.name != "lock" and path.stat().st_mtime > started - 60
        )
        notes.saved_at = time.time()
        self.marker.write(self._folder)
        self._remove_outdated()

    def _remove_outdated(self) -> None:
        (self._folder / LIVE_FILE).unlink(missing_ok=True)
        for path in self.checkpoint_path().parent.glob("*"):
            if path != self.checkpoint_path():
                shutil.rmtree(path, ignore_errors=True)
