"""Checking the values in an `[optimizer]` table: its functions, and their arguments."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from dd_rl.errors import InputError, suggestion
from dd_rl.identity import plain
from dd_rl.identity.values import is_placeholder, lasting_name
from dd_rl.optimizers import known
from dd_rl.plugins import import_object
from dd_rl.settings import spelled, squash, unset_by

REQUIRED = inspect.Parameter.empty
_REFERENCE = re.compile(r"[\w.-]+:(?!\d)\w+")
_DECAY_RATES = ("b1", "b2", "b3", "adam_b1", "adam_b2", "momentum", "decay", "rho")
_DTYPES = ("float32", "bfloat16", "float16")


def checked_name(value: Any) -> Any:
    """The `name` in its usual spelling. JAX is imported only if it is none of the basic four."""
    if basic := spelled(value, list(known.BASIC)):
        return basic
    if is_reference(value):
        return value
    if hasattr(value, "init") and hasattr(value, "update"):
        raise ValueError("should be a function that takes `learning_rate`, not the optimiser that it returns")
    if callable(value):
        return known.written_name(value) or value
    if is_placeholder(value):
        raise ValueError(
            f"{value} only stands for a function that cannot be imported; give the function itself"
        )
    if name := spelled(value, known.optax_optimizers()):
        return name
    usable = [name for name in known.optax_optimizers() if name not in known.REFUSED]
    raise ValueError(f"{value!r:.60} is unknown; {suggestion(str(value), [*usable, 'module:function'])}")


def checked_schedule(value: Any) -> Any:
    value = unset_by("none")(value)
    if value is None or callable(value) or is_reference(value):
        return value
    raise ValueError(f'should be "module:function", or "none", not {value!r:.60}')


class Signature(NamedTuple):
    defaults: Mapping[str, Any]  # of each argument but the learning rate, or `REQUIRED`
    takes_any: bool = False  # whether it has `**kwargs`

    @staticmethod
    def of(function: Callable[..., Any], title: str) -> "Signature":
        try:
            signature = inspect.signature(function)
            signature.bind_partial(learning_rate=1.0)
        except (TypeError, ValueError):
            raise InputError(f"optimizer.name: {title} should take the argument `learning_rate`") from None
        parameters = signature.parameters.values()
        named = (each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
        return Signature(
            {each.name: each.default for each in named if each.name != "learning_rate"},
            any(each.kind is each.VAR_KEYWORD for each in parameters),
        )

    def takes(self, key: str) -> bool:
        return self.takes_any or key in self.defaults


def is_plain(value: Any) -> bool:
    """Whether it is a number, a word or a list of them, as opposed to a function or a tree of masks."""
    if isinstance(value, tuple | list):
        return all(map(is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


def imported(key: str, value: Any) -> Any:
    """What `"module:name"` names, as the value of `key`. Any other value stands for itself."""
    try:
        return import_object(value) if is_reference(value) else value
    except InputError as error:
        raise InputError(f"optimizer.{key}: {error}") from error.__cause__


def written(value: Any) -> Any:
    """The value as JSON data. A function gets the name that finds it again, if it has one."""
    if not callable(value):
        return plain(value)
    module, _, name = lasting_name(value).partition(":")
    is_found = getattr(sys.modules.get(module), name, None) is value
    return known.written_name(value) or (f"{module}:{name}" if is_found else plain(value))


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and _REFERENCE.fullmatch(value) is not None


def like_default(value: Any, default: Any) -> Any:
    """The value in the type of the argument's default, where that is only another way to write it."""
    if isinstance(value, list):
        return tuple(like_default(each, None) for each in value)
    if isinstance(value, str) and squash(value) == "none" and not isinstance(default, str):
        return None  # TOML has no other way to say it
    if type(default) is float and type(value) is int:
        return float(value)
    if type(default) is int and type(value) is float and value.is_integer():
        return int(value)
    return value


def checked_for_optax(key: str, value: Any, default: Any) -> Any:
    """An argument of one of optax's optimisers. They would take `nesterov = "no"` for true, say."""
    if callable(value) or (is_reference(value) and (default is None or "mask" in key)):
        return value
    if value is None and (default is None or key == "clipping_threshold"):
        return value
    is_number = type(value) in (int, float)
    if key in _DECAY_RATES:
        _require(is_number and 0 <= value < 1, key, "a number that is at least 0 and less than 1", value)
        return float(value)
    if "dtype" in key:
        _require(value in _DTYPES, key, f"one of {', '.join(_DTYPES)}", value)
    elif "mask" in key:
        _require(isinstance(value, bool | Mapping), key, '"module:function"', value)
    elif type(default) is bool:
        _require(type(value) is bool, key, "true or false", value)
    elif type(default) is int:
        _require(type(value) is int and value >= 0, key, "a whole number that is at least 0", value)
    elif type(default) is float:
        _require(is_number and value >= 0, key, "a number that is at least 0", value)
    return value


def _require(holds: bool, key: str, expected: str, value: Any) -> None:
    if not holds:
        raise InputError(f"optimizer.{key}: should be {expected}, not {value!r:.60}")
