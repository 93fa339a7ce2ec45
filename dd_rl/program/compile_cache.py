"""JAX's cache of compiled programs: where it is, and repairing what a killed process left in it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax._src.compilation_cache import decompress_executable
from jax.experimental.compilation_cache import compilation_cache

from dd_rl.store.access import file_lock

_CACHE_BYTES = 2 << 30
_UNREADABLE = "Error reading persistent compilation cache entry"
# An entry's file ends in the first. If the cache's size is limited, the time of its last use has the second.
_ENTRY, _LAST_USE = "-cache", "-atime"


@contextmanager
def compile_cache() -> Iterator[None]:
    """Keep compiled programs in a folder private to the user, unless JAX has been given one."""
    if (given := jax.config.values["jax_compilation_cache_dir"]) is not None:
        with _repairing(Path(given)):
            yield
        return
    folder = platformdirs.user_cache_path("dd-rl")
    if not _is_usable(folder):
        yield
        return
    size = jax.config.values["jax_compilation_cache_max_size"]
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    compilation_cache.reset_cache()
    try:
        with _repairing(folder):
            yield
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
        jax.config.update("jax_compilation_cache_max_size", size)
        compilation_cache.reset_cache()


def _is_usable(folder: Path) -> bool:
    """A cluster's node may have a home that is read-only, or has no locks."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(TimeoutError), file_lock(folder / ".lockfile", timeout=0):
            pass
    except OSError:
        return False
    return True


@contextmanager
def _repairing(folder: Path) -> Iterator[None]:
    """JAX writes an entry in place, and never replaces one that it cannot read.

    It warns, and compiles. If the entry is removed at that warning, JAX then stores the new program.
    """
    if jax.config.values["jax_compilation_cache_max_size"] != -1:
        # While any entry lacks this file, JAX stores nothing.
        for entry in folder.glob(f"*{_ENTRY}"):
            if not (last_use := entry.with_name(entry.name.removesuffix(_ENTRY) + _LAST_USE)).exists():
                with suppress(OSError):
                    last_use.touch()
    show = warnings.showwarning

    def repair_or_show(message: Warning | str, *where: Any, **options: Any) -> None:
        repaired = False
        if str(message).startswith(_UNREADABLE):
            repaired = _remove_damaged(folder, program=str(message).split("'")[1])
        if not repaired:
            show(message, *where, **options)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _UNREADABLE)
        warnings.showwarning = repair_or_show
        yield


def _remove_damaged(folder: Path, program: str) -> bool:
    """The warning names the program, but not which of its entries. Returns whether any was removed."""
    removed = False
    for entry in folder.glob(f"{program}-*{_ENTRY}"):
        with suppress(OSError):  # another process has removed it, or the folder is read-only
            if not _is_whole(entry.read_bytes()):
                entry.unlink()
                removed = True
    return removed


def _is_whole(content: bytes) -> bool:
    try:
        return bool(decompress_executable(content))
    except Exception:  # JAX uses one of three libraries, each with its own error
        return False
