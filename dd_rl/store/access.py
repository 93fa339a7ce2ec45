"""Locking and writing a results folder, and saying why the system does not allow it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock

from dd_rl.errors import InputError, SavingError

FOLDER_LOCK = ".lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_RIGHT = (errno.EACCES, errno.EPERM, errno.EROFS)
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def file_lock(path: Path, timeout: float = -1) -> BaseFileLock:
    """A lock that the system releases if its holder dies. Taking it fails where there is no such lock.

    Args:
        path: The lock's file.
        timeout: The seconds to wait for another holder, or -1 for no limit.
    """
    return FileLock(path, timeout=timeout, fallback_to_soft=False)


@contextmanager
def saving(root: Path) -> Iterator[None]:
    """Explain a write that failed for want of room, of permission or of locks.

    Args:
        root: The results folder.
    """
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise SavingError(
                f"cannot save to {root}: {error.strerror}. What was saved before is whole; "
                "make room, and run the sweep again to resume"
            ) from error
        if error.errno in _NO_RIGHT:
            raise InputError(
                f"cannot write to {root}: {error.strerror}; make it writable, "
                "or copy it to where you can write and name the copy with --out"
            ) from None
        if error.errno in _NO_LOCKS:
            raise InputError(
                f"cannot lock files in {root}: {error.strerror}. Without locks, two processes could "
                "overwrite each other's results; choose a folder on another file system with --out, "
                "or have this one mounted with flock"
            ) from None
        raise


def moved(root: Path) -> InputError:
    """The error for a folder that is no longer where its training began.

    Args:
        root: Where it was.
    """
    return InputError(
        f"{root} was moved or deleted during training, so the work since its last save is lost; "
        "to resume, run the sweep with --out set to the folder's new place"
    )
