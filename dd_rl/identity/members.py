"""Taking classes and objects apart, into the members that can affect a run."""

import copyreg
import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticUndefined

from dd_rl.identity.origins import BUILT_IN, is_library, package_of
from dd_rl.identity.references import Item
from dd_rl.identity.values import is_array, name_of

UNSET = object()  # a name or key that has no value
NUMBERS = (bool, int, float, complex, type(None))
# Bases that give a class no code which reads its members.
_INERT = {"ABC", "BaseModel", "Generic", "Namespace", "SimpleNamespace", "_AttributeHolder", "object"}
_BOOKKEEPING = {"_abc_impl", "model_config", "_is_protocol"}


def library_bases(cls: type) -> list[type]:
    return [base for base in cls.__mro__ if is_library(base.__module__) and base.__name__ not in _INERT]


def has_unknown_readers(cls: type) -> bool:
    """Whether it builds on a library of which we cannot say what members it uses."""
    return any(package_of(base.__module__) not in BUILT_IN for base in library_bases(cls))


def is_record(value: Any) -> bool:
    """Whether only the user's code reads the members of this class or object, as of parsed arguments."""
    cls = value if isinstance(value, type) else type(value)
    if library_bases(cls) or hasattr(cls, "_flax_dataclass"):
        return False
    return "jax" not in sys.modules or sys.modules["jax"].tree_util.all_leaves([value])


def unwrapped(member: Any) -> Any:
    """The function inside a property, a decorator or `jax.jit`."""
    if isinstance(member, property | cached_property):
        member = member.fget if isinstance(member, property) else member.func
    return inspect.unwrap(member) if callable(member) or isinstance(member, classmethod) else member


def is_users_function(value: Any) -> bool:
    if not isinstance(value, FunctionType):
        return False
    # Dataclasses and named tuples generate methods, and each version of Python does so differently.
    module = value.__globals__.get("__name__", "__main__")
    generated = value.__code__.co_qualname.startswith("__create_fn__") or module.startswith("namedtuple_")
    return not generated and not is_library(module)


def class_members(cls: type) -> dict[str, Any]:
    """What the class itself defines: methods, class attributes and the defaults of fields."""
    members = {
        name: member
        for name, member in vars(cls).items()
        if (not name.startswith("__") or is_users_function(unwrapped(member)))
        and not name.startswith("__annotate")
        and name not in _BOOKKEEPING
        and type(member).__name__ not in ("member_descriptor", "_tuplegetter")
    }
    declared = inspect.get_annotations(cls)
    fields: dict[str, Any] = {}
    if dataclasses.is_dataclass(cls):
        fields = {field.name: field for field in dataclasses.fields(cls) if field.name in declared}
    elif issubclass(cls, BaseModel):
        fields = {name: field for name, field in cls.model_fields.items() if name in declared}
        inherited = {name for base in cls.__bases__ for name in getattr(base, "__private_attributes__", ())}
        private = cls.__private_attributes__.items()
        fields |= {name: field for name, field in private if name in declared or name not in inherited}
    for name, field in fields.items():
        defaults = field.default_factory, field.default
        missing = None, dataclasses.MISSING, PydanticUndefined
        members[name] = next((each for each in defaults if not any(each is no for no in missing)), None)
    return members


def hooks(cls: type) -> set[str]:
    """The members that a library may use without the user's code naming them."""
    names = {name for base in library_bases(cls) for name in dir(base)}
    if issubclass(cls, BaseModel):
        decorators = cls.__pydantic_decorators__
        names |= {"model_post_init", *decorators.field_validators, *decorators.model_validators}
    return names


def only_describes(cls: type, name: str) -> bool:
    """Whether the member is a plug-in's `metrics`, which says how results read and cannot change them."""
    return name == "metrics" and any(
        package_of(base.__module__) == "dd_rl" and name in vars(base) for base in cls.__mro__
    )


def attributes(value: Any) -> dict[str, Any]:
    """An object's attributes, less those that it only caches."""
    cls = type(value)
    if isinstance(value, BaseModel):
        return {**dict(value), **({} if is_library(cls.__module__) else value.__pydantic_private__ or {})}
    found = dict(getattr(value, "__dict__", {}))
    for base in cls.__mro__:
        for name, member in vars(base).items():
            if isinstance(member, cached_property):
                found.pop(name, None)
            elif "__slots__" in vars(base) and inspect.ismemberdescriptor(member):
                with suppress(AttributeError):
                    found[name] = member.__get__(value)
    if dataclasses.is_dataclass(value) and has_unknown_readers(cls):  # a flax module also has a serial number
        found = {field.name: found.get(field.name) for field in dataclasses.fields(value)}
    return {name: each for name, each in found.items() if isinstance(name, str) and not name.startswith("__")}


def library_state(value: Any) -> dict[str, Any]:
    """What a library's object holds. Its own pickling knows best what is state, and what is plumbing."""
    if dataclasses.is_dataclass(value) or isinstance(value, BaseModel):
        return attributes(value)
    reduce: Callable[..., Any] = copyreg.dispatch_table.get(type(value), lambda each: each.__reduce_ex__(4))  # type: ignore[attr-defined]
    try:
        reduced = reduce(value)
    except Exception:
        return attributes(value)
    if isinstance(reduced, str):
        return {"name": reduced}
    _, arguments, state, items, pairs = [*reduced, None, None, None][:5]
    if isinstance(state, dict) and state.keys() == getattr(value, "__dict__", {}).keys():
        found = attributes(value)
    else:
        found = {"state": state}
    return {**found, "arguments": (arguments, list(items or ()), list(pairs or ()))}


def enclosed_values(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            yield name, cell.cell_contents


def default_values(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return {**dict(positional), **(function.__kwdefaults__ or {})}


def held_by(function: Any) -> dict[str, Any]:
    """The values from which a library's function was built, as `optax.linear_schedule`'s result is."""
    held: dict[str, Any] = {}
    if isinstance(function, FunctionType):
        held = dict(enclosed_values(function))
    elif hasattr(function, "__wrapped__"):
        held = attributes(function)
    elif not isinstance(owner := getattr(function, "__self__", None), ModuleType | None):
        held = {"self": owner}
    inner = unwrapped(function)
    if inner is function:
        return held
    if isinstance(inner, FunctionType) and not is_users_function(inner):
        return {}
    # Such as `vmap`'s axes. A decorator also holds file names and line numbers, which do not count.
    return {name: each for name, each in held.items() if _is_option(each)}


def _is_option(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_option, value))
    return type(value) in NUMBERS or isinstance(value, FunctionType)


def take(owner: Any, step: str | Item) -> tuple[Any] | None:
    """The attribute or item, or None where what matters is the owner as a whole."""
    try:
        if isinstance(step, Item):
            if isinstance(owner, Mapping):
                return (owner[step.key] if step.key in owner else UNSET,)  # noqa: SIM401
            return (owner[step.key],) if type(owner) in (list, tuple) else None
        if is_array(owner) or (callable(owner) and is_library(name_of(owner).partition(":")[0])):
            return None
        inner = getattr(owner, step)
    except Exception:
        return None
    is_method = callable(inner) and getattr(inner, "__self__", None) is owner
    return None if is_method and not isinstance(owner, ModuleType) else (inner,)
