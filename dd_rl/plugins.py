"""The user's own classes: importing them, and reporting their errors."""

import hashlib
import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from dd_rl.errors import InputError
from dd_rl.identity.origins import is_library

# The user's modules that sweeps have imported, each with its file and that file's digest at the time.
_imported: dict[str, tuple[str, str]] = {}


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Look for modules in `folder` before the Python path."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Report an exception from code that is not ours as bad input, with the line that raised it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        ours = str(Path(__file__).parent)
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith((ours, "<frozen", sys.prefix, sys.base_prefix))
        ]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        reason = str(error).partition("\n")[0]
        raise InputError(f"{doing} failed: {type(error).__name__}: {reason}{place}") from error


def import_class(reference: str) -> type:
    """The class named by `module:Class`."""
    found = import_object(reference)
    if not isinstance(found, type):
        raise InputError(f"{reference!r} is not a class")
    return found


def import_object(reference: str) -> Any:
    """What `module:name` names, from the files of that module and its helpers as they are now."""
    module, _, name = reference.partition(":")
    with users_code(f"importing {reference!r} from the sweep file's folder or the Python path"):
        _forget_stale_modules()
        before = set(sys.modules)
        # Cached bytecode goes by size and whole seconds, and so can miss a quick edit.
        writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            found = getattr(importlib.import_module(module), name)
        finally:
            sys.dont_write_bytecode = writes
            _remember({module, *(sys.modules.keys() - before)})
    return found


def _remember(names: set[str]) -> None:
    for name in names - _imported.keys() - {"__main__"}:
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if file and not is_library(name):
            _imported[name] = file, file_digest(file)


def _forget_stale_modules() -> None:
    """All go if one is stale, since the others may hold what they imported from it."""
    if any(_is_stale(name, *each) for name, each in _imported.items()):
        for name in _imported:
            sys.modules.pop(name, None)
        _imported.clear()


def _is_stale(name: str, file: str, digest: str) -> bool:
    """Whether the module has been edited since its import, or is now shadowed by another folder's."""
    current = None if "." in name else PathFinder.find_spec(name)
    if current and current.origin and current.origin != file:
        return True
    return Path(file).is_file() and file_digest(file) != digest


def file_digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes().replace(b"\r\n", b"\n")).hexdigest()
