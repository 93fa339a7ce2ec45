"""Claiming a folder for a sweep and changing its plan, without ever harming what is in it."""

import itertools
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dd_rl.errors import InputError
from dd_rl.store import files, manifest
from dd_rl.store.access import FOLDER_LOCK, file_lock, saving
from dd_rl.store.block import locked
from dd_rl.store.manifest import Block, Manifest

JOBS = "jobs"  # where `dd-rl submit` keeps its scripts and logs
_HARMLESS = {FOLDER_LOCK, JOBS, manifest.FILE + files.PARTIAL, ".DS_Store"}


class Replanned(Exception):
    """Another worker changed the manifest first, so the plan must be made again from that."""


def stored_manifest(root: Path) -> Manifest | None:
    """The folder's manifest, or None if the folder is free to use."""
    try:
        # Listed first: another worker may be about to write the manifest, and then more.
        foreign = root.exists() and (not root.is_dir() or {path.name for path in root.iterdir()} - _HARMLESS)
        if (root / manifest.FILE).is_file():
            return Manifest.read(root)
    except OSError as error:
        raise InputError(f"cannot read {root}: {error.strerror}; choose another folder") from None
    if foreign:
        problem = "holds files that are not dd-rl results" if root.is_dir() else "is a file"
        raise InputError(f"{root} {problem}; choose a new or empty folder with --out")
    return None


def create(root: Path) -> None:
    """Make the folder if it is new, and refuse one in which files cannot be written or locked."""
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write to {root}: {error.strerror}; choose another folder with --out"
        ) from None
    with saving(root), file_lock(root / FOLDER_LOCK):
        pass


@contextmanager
def changing(root: Path, stored: Manifest | None, blocks: Iterable[Block]) -> Iterator[None]:
    """The sole right to change the folder, if it still holds `stored` and nobody is training `blocks`.

    A writer who takes a block's lock from now on waits for the folder's, and then sees the change.
    """
    create(root)
    with saving(root), file_lock(root / FOLDER_LOCK):
        now = stored_manifest(root)
        if not (now.same_as(stored) if now else stored is None):
            raise Replanned
        refuse_if_training(root, blocks)
        _remove_unlisted(root)
        try:
            yield
        finally:
            _remove_unlisted(root)


def refuse_if_training(root: Path, blocks: Iterable[Block]) -> None:
    for block in blocks:
        if block.folder(root).exists():
            with locked(root, block):
                pass


def _remove_unlisted(root: Path) -> None:
    """Blocks that were divided, and the parts of a division that was cut short."""
    if folders := list(root.glob("blocks/*/lock")):
        names = {block.name for block in Manifest.read(root).blocks}
        for folder in (lock.parent for lock in folders if lock.parent.name not in names):
            # Renamed first, so that no reader finds it half gone and takes it for damaged.
            shutil.rmtree(folder.rename(folder.with_suffix(".gone")), ignore_errors=True)


def move_aside(root: Path, stored: Manifest) -> Path:
    """Rename the folder, and return its new path."""
    names = (root.with_name(f"{root.name}.old-{number}") for number in itertools.count(1))
    aside = next(name for name in names if not name.exists())
    with changing(root, stored, stored.blocks):
        root.rename(aside)
    return aside
