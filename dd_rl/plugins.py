"""The user's own classes: importing them, and noticing when their code changes."""

import dataclasses
import dis
import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from dd_rl.devices import use_all_cores
from dd_rl.errors import InputError

# The file may change after its import, and what runs is the code that was imported.
_digests_when_met: dict[Any, str] = {}
_LIBRARIES = {"abc", "builtins", "dd_rl", "flax", "gymnax", "pydantic", "typing"}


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
    """The class named by `module:Class`, from the module's file as it is now."""
    module, _, name = reference.partition(":")
    use_all_cores()  # the module may start JAX
    with users_code(f"importing {reference!r} from the sweep file's folder or the Python path"):
        if _is_stale(module):
            del sys.modules[module]
        # Cached bytecode goes by size and whole seconds, and so can miss a quick edit.
        writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            found = getattr(importlib.import_module(module), name)
        finally:
            sys.dont_write_bytecode = writes
    if not isinstance(found, type):
        raise InputError(f"{reference!r} is not a class")
    _digest(found)
    return found


def _is_stale(name: str) -> bool:
    """Whether the imported module has been edited since, or is now shadowed by another folder's."""
    module = sys.modules.get(name)
    if module is None or module not in _digests_when_met:
        return False
    current = None if "." in name else PathFinder.find_spec(name)
    file = current.origin if current and current.origin else module.__file__
    return file != module.__file__ or _file_digest(file) != _digests_when_met[module]


def _file_digest(file: Any) -> str:
    return hashlib.sha256(Path(file).read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def source_digests(cls: type) -> dict[str, str]:
    """A digest for each of the user's classes among `cls` and its bases."""
    cls = cls if isinstance(cls, type) else type(cls)
    own = [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in _LIBRARIES]
    return {f"{base.__module__}:{base.__qualname__}": _digest(base) for base in own}


def _digest(cls: type) -> str:
    # A script or notebook also holds unrelated code, so there only what the class uses counts.
    module = sys.modules.get(cls.__module__)
    if module and cls.__module__ != "__main__" and getattr(module, "__file__", None):
        if module not in _digests_when_met:
            _digests_when_met[module] = _file_digest(module.__file__)
        return _digests_when_met[module]
    return hashlib.sha256(repr(list(_behaviour(cls, cls.__module__, set()))).encode()).hexdigest()


def _behaviour(item: Any, module: str, seen: set[int]) -> Iterator[Any]:
    """The bytecode and constants of `item`, and of what it refers to in its own module."""
    parts: list[Any] = []
    if isinstance(item, bool | int | float | str | bytes | None):
        yield item
    elif isinstance(item, tuple | list):
        parts = list(item)
    elif isinstance(item, dict):
        parts = list(item.items())
    elif isinstance(item, set | frozenset):
        yield sorted(map(repr, item))
    elif isinstance(item, CodeType):
        yield item.co_code, item.co_names
        parts = list(item.co_consts)
    elif isinstance(item, property):
        parts = [item.fget]
    elif hasattr(item, "__array__") and not isinstance(item, type):
        yield np.asarray(item).tobytes()
    elif getattr(item, "__module__", None) == module and id(item) not in seen:
        seen.add(id(item))
        function = inspect.unwrap(item)
        if isinstance(item, type):
            members = vars(item).items()
            parts = [
                value for name, value in members if name == "__init__" or not name.startswith(("__", "_abc"))
            ]
        elif isinstance(function, FunctionType):
            used = [function.__globals__.get(name) for name in _names(function.__code__)]
            enclosed = list(inspect.getclosurevars(function).nonlocals.values())
            parts = [function.__code__, function.__defaults__, *used, *enclosed]
        else:
            parts = [type(item), getattr(item, "__dict__", None)]
    elif isinstance(item, SimpleNamespace) or (dataclasses.is_dataclass(item) and not isinstance(item, type)):
        parts = [getattr(item, "__dict__", None)]
    for part in parts:
        yield from _behaviour(part, module, seen)


def _names(code: CodeType) -> list[str]:
    """The global names that the code reads, also in its inner functions."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return own + [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)]
