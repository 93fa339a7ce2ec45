"""The digests of users' classes in formats 1 and 2. Any change here would orphan those stores."""

import dataclasses
import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from dd_rl.plugins import file_digest


def class_digest(cls: type) -> str:
    """Of its module's file, or for a class in a script or notebook, of what it uses there."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if file and cls.__module__ != "__main__":
        return file_digest(file)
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
