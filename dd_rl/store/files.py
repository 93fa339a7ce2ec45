"""Writes that a crash cannot leave half done."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PARTIAL = ".partial"


def flush(paths: Iterable[Path]) -> None:
    """Force files, and the entries of folders, onto the disk."""
    for path in paths:
        if os.name == "posix" or path.is_file():  # Windows cannot open a folder
            descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def replace(path: Path, content: bytes, durably: bool = True) -> None:
    partial = path.with_name(path.name + PARTIAL)
    partial.write_bytes(content)
    flush([partial] * durably)
    partial.replace(path)
    flush([path.parent] * durably)


def size(folder: Path) -> int:
    """The bytes in a folder's files, which a writer may be removing."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total
