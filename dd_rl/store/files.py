"""Writes that a crash cannot leave half done."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

PARTIAL = ".partial"
_FLUSHES_AT_ONCE = 16


def flush(paths: Iterable[Path]) -> None:
    """Force files, and the entries of folders, onto the disk."""
    # Together, since a file system then commits its journal once for several.
    with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as pool:
        list(pool.map(_flush_one, paths))


def _flush_one(path: Path) -> None:
    if os.name == "posix" or path.is_file():  # Windows cannot open a folder
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Replacements:
    """New contents for files. Whenever the power fails, each file is whole, as it was or as it will be."""

    def __init__(self) -> None:
        self._paths: dict[Path, Path] = {}

    def add(self, path: Path, content: bytes) -> None:
        """Write `content` beside `path`, which stays as it is for now."""
        partial = path.with_name(path.name + PARTIAL)
        partial.write_bytes(content)
        self._paths[partial] = path

    def apply(self, flushed: bool = True) -> None:
        """Rename them all into place. Unless they are `flushed` first, a power cut may leave them empty."""
        flush(self._paths if flushed else ())
        for partial, path in self._paths.items():
            partial.replace(path)


def replace(path: Path, content: bytes, durably: bool = True) -> None:
    replacements = Replacements()
    replacements.add(path, content)
    replacements.apply(flushed=durably)
    flush([path.parent] * durably)


def size(folder: Path) -> int:
    """The bytes in a folder's files, which a writer may be removing. Hard links count once."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = Path(parent, name).stat()
                sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())
