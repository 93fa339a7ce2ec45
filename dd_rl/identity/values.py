"""The exact identity of a setting's value, and that value as JSON data."""

import dataclasses
import enum
import hashlib
import math
import re
from collections.abc import Hashable, Mapping, Set
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from dd_rl.identity.origins import is_library, package_of

_SCALARS = (bool, int, float, str, type(None))


def is_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") and hasattr(value, "dtype")


def _as_numpy(array: Any) -> np.ndarray:
    if str(array.dtype).startswith("key<"):  # one of JAX's typed random keys, so JAX is imported already
        import jax

        array = jax.random.key_data(array)
    return np.asarray(array)


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content if isinstance(content, bytes) else ascii(content).encode()).hexdigest()[:32]


def array_digest(value: Any) -> str:
    array = _as_numpy(value)
    content = repr(array.tolist()) if array.dtype.hasobject else array.tobytes()
    return digest(f"{array.dtype} {array.shape} {digest(content)}")


def name_of(value: Any) -> str:
    """`module:name` for a class or a function, and its class's for any other object."""
    named = value if isinstance(getattr(value, "__qualname__", None), str) else type(value)
    return f"{getattr(named, '__module__', None)}:{named.__qualname__}"


def lasting_name(value: Any) -> str:
    """As `name_of`, but `package:name` for what is a library's, since an upgrade may move things about.

    A library's closure goes by the function that made it, and a partial by the function inside it.
    """
    if isinstance(value, partial):
        return lasting_name(value.func)
    named = value if isinstance(getattr(value, "__name__", None), str) else type(value)
    module = getattr(named, "__module__", None) or type(value).__module__
    if not is_library(module):
        return name_of(value)
    return f"{package_of(module)}:{factory_of(getattr(named, '__qualname__', '')) or named.__name__}"


def factory_of(qualified_name: str) -> str | None:
    """The function in which the one with this name was defined, if any."""
    factory, inside, _ = qualified_name.partition(".<locals>")
    return factory if inside else None


def placeholder(value: Any) -> str:
    return f"<{lasting_name(value)}>"


def is_placeholder(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"<[\w.]+:\S+>", value) is not None


def plain(value: Any) -> Any:
    """The value as JSON data that is the same in every process.

    Args:
        value: Anything. Arrays become lists, with every number. A class becomes its `module:name`.
            Whatever else JSON cannot hold, such as a function, becomes the placeholder `<module:name>`,
            or `<package:name>` if it is a library's.
    """
    if type(value) in _SCALARS:
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, BaseModel):
        return plain(value.resolved() if hasattr(value, "resolved") else value.model_dump())
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    if isinstance(value, Set):
        return sorted(map(plain, value), key=repr)
    if is_array(value):
        array = _as_numpy(value)
        return array.tolist() if array.dtype.kind in "biuf" and array.itemsize <= 8 else _items(array)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "__next__"):  # pydantic would use it up
        return placeholder(value)
    return name_of(value) if isinstance(value, type) else to_jsonable_python(value, fallback=placeholder)


def _items(array: np.ndarray) -> Any:
    """For the types whose `tolist` gives more than Python's own numbers."""
    return array.astype(float).tolist() if array.dtype.kind == "f" else plain(array.tolist())


class _Itself:
    """Equal only for the very same object, which it keeps alive so that no other takes its `id`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and other.value is self.value


def identity(value: Any) -> Hashable:
    """A key that is equal for two values only if they are the same setting.

    Python's `==` cannot serve, since `True == 1 == 1.0`, and nor can `repr`, which abbreviates arrays.

    Args:
        value: Anything. Lists equal tuples, and a table's order does not count. An object that is
            not data, such as an environment or a function, equals only itself.
    """
    if type(value) in _SCALARS:
        return type(value).__name__, "nan" if isinstance(value, float) and math.isnan(value) else value
    if isinstance(value, bytes | complex | range | PurePath):
        return type(value).__name__, value
    if isinstance(value, np.generic) and type(value.item()) in _SCALARS:
        return identity(value.item())
    if type(value) in (list, tuple):
        return list, tuple(map(identity, value))
    if type(value) is dict:
        return dict, frozenset((identity(key), identity(each)) for key, each in value.items())
    if type(value) in (set, frozenset):
        return set, frozenset(map(identity, value))
    if isinstance(value, BaseModel):
        return type(value), identity(dict(value))
    if is_array(value):
        return np.ndarray, array_digest(value)
    if isinstance(value, tuple):
        return _Itself(type(value)), identity(list(value))
    is_frozen = getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False)
    if is_frozen and hasattr(value, "__dict__"):
        return _Itself(type(value)), identity(vars(value))
    return _Itself(value)
