"""Writing to one block."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from filelock import Timeout

from dd_rl.errors import InputError
from dd_rl.store import commits, files
from dd_rl.store.access import FOLDER_LOCK, file_lock, moved, saving
from dd_rl.store.manifest import Block, Manifest
from dd_rl.store.marker import FILE, LIVE_FILE, Marker

PENDING_BYTES = 64 << 20
_ANNOUNCE_SECONDS = 0.5


@contextmanager
def locked(root: Path, block: Block) -> Iterator[None]:
    """Hold the block's lock. The system releases it if its holder dies."""
    lock = file_lock(block.folder(root) / "lock", timeout=1)  # `dd-rl status` may hold it for a moment
    try:
        with saving(root):
            lock.acquire()
    except Timeout:
        raise InputError(
            f"another process is training the sweep in {root}; wait for it, or stop it"
        ) from None
    try:
        yield
    finally:
        lock.release()


class BlockWriter:
    """Holds the block's lock, and its new metrics until they are committed with a checkpoint."""

    def __init__(self, root: Path, block: Block, lengths: Mapping[str, int]) -> None:
        """`lengths` roughly foresees each dimension's, and only shapes the chunks."""
        self._lengths = lengths
        self._root, self._block, self._folder = root, block, block.folder(root)
        self._pending: dict[tuple[str, ...], list[list[np.ndarray]]] = defaultdict(list)
        self._pending_bytes = 0
        self._announced = -float("inf")

    def __enter__(self) -> Self:
        if not self._root.is_dir():  # taking the lock would make it anew
            raise moved(self._root)
        with ExitStack() as held:
            held.enter_context(saving(self._root))
            held.enter_context(locked(self._root, self._block))
            self._lock_file = (self._folder / "lock").stat()
            self.marker = Marker.read(self._folder / FILE) or Marker.empty(len(self._block.runs))
            self._remove_leftovers()
            held.callback(self._remove_leftovers)
            self._held = held.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._held.__exit__(kind, error, traceback)  # type: ignore[arg-type]
        if isinstance(error, OSError | InputError):
            self._refuse_if_moved()  # which would be its cause

    def _is_in_place(self) -> bool:
        """Whether the block's path still leads to the lock that we hold."""
        try:
            return os.path.samestat(self._lock_file, (self._folder / "lock").stat())
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _refuse_if_moved(self) -> None:
        if not self._is_in_place():
            raise moved(self._root) from None

    def refuse_if_replanned(self, planned: Manifest) -> None:
        """A block's lock keeps the plan as it is, but another process may be changing it already."""
        with file_lock(self._root / FOLDER_LOCK):
            Manifest.read(self._root).refuse_if_taken_over(self._root, planned, self._block)

    @property
    def crowded(self) -> bool:
        """Whether so many metrics are waiting that they should be committed now."""
        return self._pending_bytes > PENDING_BYTES

    def checkpoint_path(self) -> Path:
        return commits.checkpoint_path(self._folder, self.marker.notes.checkpoint)

    def append(
        self, dimension: str, rows: np.ndarray, columns: np.ndarray, values: Mapping[str, np.ndarray]
    ) -> None:
        arrays = [rows.astype(np.int32), columns.astype(np.int32), *values.values()]
        self._pending[dimension, *values].append(arrays)
        self._pending_bytes += sum(array.nbytes for array in arrays)

    def announce(self) -> None:
        """Let `dd-rl status` see progress that is not committed yet."""
        if time.monotonic() - self._announced >= _ANNOUNCE_SECONDS:
            self._announced = time.monotonic()
            self._refuse_if_moved()
            self.marker.write(self._folder / LIVE_FILE)

    def write_pending(self) -> None:
        """Readers ignore these metrics until the next commit."""
        from dd_rl.store import series  # Zarr is slow to import, and `dd-rl status` needs none of it

        self._refuse_if_moved()  # Zarr would make the folder anew
        for dimension, *names in list(self._pending):
            parts = zip(*self._pending.pop((dimension, *names)), strict=True)
            rows, columns, *values = map(np.concatenate, parts)
            shape, named = (len(self.marker.steps), self._lengths[dimension]), zip(names, values, strict=True)
            series.write(self._folder, self.marker.notes, dimension, shape, rows, columns, dict(named))
        self._pending_bytes = 0

    @contextmanager
    def commit(self) -> Iterator[Path]:
        """Write the metrics; let the caller save a checkpoint at the given path; then replace the marker."""
        notes, started = self.marker.notes, time.perf_counter()
        self.write_pending()
        self._refuse_if_moved()
        notes.checkpoint += 1
        yield self.checkpoint_path()
        notes.checksums = commits.checksums(self.checkpoint_path(), notes.checksums)
        # Some file systems round times down, or keep their own clock: a minute allows for both.
        files.flush(
            path
            for path in self._folder.rglob("*")
            if path.name != "lock" and path.stat().st_mtime > notes.saved_at - 60
        )
        if notes.checkpoint == 1:  # the entries that lead to the block
            files.flush([self._folder, self._folder.parent, self._root])
        self._refuse_if_moved()
        notes.saved_at, seconds = time.time(), time.perf_counter() - started
        notes.saving_seconds += seconds
        notes.run_seconds += seconds
        self.marker.write(commits.marker_copy_path(self._folder, notes.checkpoint))
        self.marker.write(self._folder / FILE)
        self._remove_leftovers()

    def _remove_leftovers(self) -> None:
        if not self._is_in_place():  # whatever is at its path now is not ours
            return
        # The marker on the disk decides: a commit may have failed on either side of replacing it.
        committed = Marker.read(self._folder / FILE)
        commits.remove_others(self._folder, committed.notes.checkpoint if committed else 0)
        for path in [self._folder / LIVE_FILE, *self._folder.rglob(f"*{files.PARTIAL}")]:
            path.unlink(missing_ok=True)
