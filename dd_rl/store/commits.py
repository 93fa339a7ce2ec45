"""A block's last two commits: each a checkpoint, and a copy of the marker that went with it."""

import shutil
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dd_rl.errors import InputError
from dd_rl.store.marker import FILE, Marker


def checkpoint_path(folder: Path, number: int) -> Path:
    return folder / "checkpoints" / str(number)


def marker_copy_path(folder: Path, number: int) -> Path:
    return checkpoint_path(folder, number).with_suffix(".npz")


def previous_path(checkpoint: Path) -> Path:
    """The checkpoint before this one, which may not exist."""
    return checkpoint.with_name(str(int(checkpoint.name) - 1))


def checksums(checkpoint: Path, previous: Mapping[str, int]) -> dict[str, int]:
    """The CRC-32 of each file, by its path in the checkpoint.

    Args:
        checkpoint: Its folder.
        previous: Those of the checkpoint before. A file that the two share is not read again.
    """
    found = {}
    for path in filter(Path.is_file, checkpoint.rglob("*")):
        name = path.relative_to(checkpoint).as_posix()
        earlier = previous_path(checkpoint) / name
        is_shared = name in previous and earlier.exists() and earlier.samefile(path)
        found[name] = previous[name] if is_shared else _checksum(path)
    return found


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while part := file.read(1 << 20):
            checksum = zlib.crc32(part, checksum)
    return checksum


def is_intact(folder: Path, marker: Marker) -> bool:
    """Whether the marker's checkpoint is as it was written."""
    path, expected = checkpoint_path(folder, marker.notes.checkpoint), marker.notes.checksums
    try:
        found = {each.relative_to(path).as_posix(): each for each in path.rglob("*") if each.is_file()}
        return path.is_dir() and all(
            name in found and _checksum(found[name]) == checksum for name, checksum in expected.items()
        )
    except FileNotFoundError:  # a writer has just removed it
        return False


def _numbers(folder: Path) -> list[int]:
    """Of the commits on the disk, newest first."""
    stems = {path.stem for path in (folder / "checkpoints").glob("*")}
    return sorted(map(int, filter(str.isdecimal, stems)), reverse=True)


def _readable(path: Path) -> Marker | None:
    with suppress(InputError):
        return Marker.read(path)
    return None


def has_lost_marker(folder: Path) -> bool:
    return max(_numbers(folder), default=0) > 1 and not (folder / FILE).exists()


def is_damaged(folder: Path, going_on: bool) -> bool:
    """Whether the newest commit needs repair. Finished runs need a checkpoint only if `going_on`."""
    if marker := _readable(folder / FILE):
        kept = checkpoint_path(folder, marker.notes.checkpoint).exists()
        return (kept or going_on or not marker.finished.all()) and not is_intact(folder, marker)
    return (folder / FILE).exists() or has_lost_marker(folder)


def roll_back(folder: Path) -> bool:
    """Go back to the newest intact commit. Returns False if that is the start, before the only one."""
    numbers, current = _numbers(folder), _readable(folder / FILE)
    for number in numbers:
        if (marker := _readable(marker_copy_path(folder, number))) and is_intact(folder, marker):
            marker.write(folder / FILE)
            return True
    if numbers != [1] or (current and not current.notes.checksums):
        raise InputError(
            f"{folder} has no intact checkpoint to go on from; "
            "copy it back, or delete that folder to train its runs again"
        )
    (folder / FILE).unlink(missing_ok=True)
    return False


def remove_others(folder: Path, newest: int) -> None:
    kept = {
        path(folder, number)
        for path in (checkpoint_path, marker_copy_path)
        for number in (newest - 1, newest)
    }
    for path in set((folder / "checkpoints").glob("*")) - kept:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
