"""Finding and building the environment that a name stands for."""

import dataclasses
import inspect
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any

from dd_rl.deferred import deferring, gymnasium
from dd_rl.envs.dm_control import TASKS
from dd_rl.errors import suggestion
from dd_rl.plugins import import_class
from dd_rl.settings import mistake, spelled

_NEED_DOWNLOADS = {"MNISTBandit-bsuite"}
_METHODS = ("reset", "step", "observation_space", "action_space")


@cache
def gymnax() -> ModuleType:
    # It takes a second to import these, and uses them only to draw an environment or convert a space.
    with deferring("gymnax", ["matplotlib.pyplot", "matplotlib.colors", "seaborn", "gymnasium.spaces"]):
        import gymnax

    return gymnax


def gymnax_ids() -> list[str]:
    return [name for name in gymnax().registered_envs if name not in _NEED_DOWNLOADS]


def origin_of(name: Any) -> Any:
    """The gymnax id, the class, or the user's ready-made instance that `name` stands for."""
    from dd_rl.envs import BUILT_IN

    if not isinstance(name, str):
        # A wrapper's class lacks the methods that its instances forward.
        if not callable(getattr(name, "step", None)) and not hasattr(name, "__getattr__"):
            raise mistake("name", f"{name!r:.60} is not an environment of gymnax's form")
        return name
    if ":" in name:
        return origin_of(import_class(name))
    known = spelled(name, gymnax().registered_envs)
    if known is None:
        names = [*BUILT_IN, *gymnax().registered_envs, *TASKS, *gymnasium.registry]
        raise mistake("name", f"{name!r} is unknown; {suggestion(name, names)}")
    if known in _NEED_DOWNLOADS:
        raise mistake("name", f"{known} downloads its data, and is not supported")
    return known


def build(origin: Any, arguments: Mapping[str, Any]) -> Any:
    if isinstance(origin, str):
        return gymnax().make(origin, **arguments)[0]
    return origin(**arguments) if isinstance(origin, type) else origin


def require_methods(env: Any) -> None:
    if lacking := [name for name in _METHODS if not callable(getattr(env, name, None))]:
        raise mistake(
            "name",
            f"{type(env).__name__} lacks the method {lacking[0]}; subclass gymnax's Environment",
        )


def _as_annotated(default: Any, annotation: Any) -> Any:
    """A real parameter is often given a whole-number default."""
    return float(default) if type(default) is int and annotation in (float, "float") else default


def constructor_defaults(origin: Any) -> dict[str, Any]:
    cls = type(build(origin, {})) if isinstance(origin, str) else origin
    if not isinstance(cls, type):
        return {}
    return {
        each.name: _as_annotated(each.default, each.annotation)
        for each in inspect.signature(cls).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def parameter_defaults(params: Any) -> dict[str, Any]:
    """The fields of an environment's parameters. Parameters that are no dataclass have none to set."""
    fields = dataclasses.fields(params) if dataclasses.is_dataclass(params) else ()
    return {field.name: _as_annotated(getattr(params, field.name), field.type) for field in fields}
