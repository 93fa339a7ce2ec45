"""A user's flax module as settings: its class, and the values of its fields."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, StrictStr, TypeAdapter, ValidationError

from dd_rl.errors import InputError
from dd_rl.identity import identity, plain
from dd_rl.identity.values import is_placeholder, name_of
from dd_rl.plugins import import_class, import_object, users_code
from dd_rl.settings import Flag, Real, Whole, explain, mistake

# Fields with these annotations are checked as our own settings are. They may be text, so they go by name.
_CHECKS: dict[str, TypeAdapter[Any]] = {
    "int": TypeAdapter(Annotated[int, Field(strict=True), Whole]),
    "float": TypeAdapter(Real),
    "bool": TypeAdapter(Flag),
    "str": TypeAdapter(StrictStr),
}


class UsersModule(BaseModel):
    """Equal for the same class with the same fields, which may be unhashable."""

    model_config = ConfigDict(frozen=True)

    reference: str  # `module:Class`
    cls: Any  # None where results are read without the user's code
    given: dict[str, Any]  # the fields that this table sets
    inherited: dict[str, Any] = {}  # those that a side takes from the rest of the network

    _traces: dict[tuple[int, ...], Any] = PrivateAttr(default_factory=dict)

    @staticmethod
    def of(cls: type, table: Mapping[str, Any]) -> UsersModule:
        fields = settable_fields(cls)
        given = {name: _checked(fields[name], value) for name, value in table.items()}
        return UsersModule(reference=name_of(cls), cls=cls, given=given)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UsersModule) and identity(self) == identity(other)

    def __hash__(self) -> int:
        return hash(self.reference)

    @property
    def values(self) -> dict[str, Any]:
        return self.inherited | self.given

    def arguments(self) -> dict[str, Any]:
        """The `values` that are not the defaults themselves, with each `module:function` imported."""
        fields = settable_fields(self.cls)
        return {
            name: import_object(value) if _names_a_function(fields[name], value) else value
            for name, value in self.values.items()
            if value is not fields[name].default
        }

    def inheriting(self, other: UsersModule) -> UsersModule:
        """With the other's fields wherever this sets none, if they are of one class."""
        if other.cls is not self.cls:
            return self
        return UsersModule(reference=self.reference, cls=self.cls, given=self.given, inherited=other.values)

    def resolved_fields(self) -> dict[str, Any]:
        """As JSON data. A default that is code is left out, since its name may change with its library."""
        resolved = {}
        for name, field in settable_fields(self.cls).items():
            default = _default(field)
            value = self.values.get(name, default)
            if value is not default or not (callable(value) or value is dataclasses.MISSING):
                resolved[name] = plain(value)
        return resolved

    def title(self) -> str:
        """Its class, with the fields that are not at their defaults."""
        fields = settable_fields(self.cls)
        changed = [
            f"{name}={plain(value)!r:.40}"
            for name, value in self.values.items()
            if identity(value) != identity(_default(fields[name]))
        ]
        return f"{self.cls.__name__}({', '.join(changed)})"

    def traced(self, inputs: tuple[int, ...]) -> Any:
        """The module as a step of a trunk, for rows of the shape `inputs`. Each shape is traced once."""
        from dd_rl.networks.module_step import ModuleStep

        if inputs not in self._traces:
            self._traces[inputs] = ModuleStep.of(self._instance(), inputs)
        return self._traces[inputs]

    def _instance(self) -> Any:
        if self.cls is None:
            raise InputError(
                f"this policy's network is {self.reference}, and reading results never imports what they "
                "name; supply it with load_policy(..., sweep=FILE_OR_SWEEP)"
            )
        for name, field in settable_fields(self.cls).items():
            if name not in self.values and _default(field) is dataclasses.MISSING:
                raise InputError(f"network.{name}: is missing, and {self.cls.__name__} needs it; add it")
        with users_code(f"making the network {self.reference}"):
            return self.cls(**self.arguments())


def is_module(value: Any) -> bool:
    """Whether it is a flax linen module, or the class of one. There can be none before flax is imported."""
    cls = value if isinstance(value, type) else type(value)
    return "flax.linen" in sys.modules and issubclass(cls, sys.modules["flax.linen"].Module)


def module_class(name: str | type, reserved: Iterable[str]) -> type:
    """The class that `network.name` names. It may have no field with one of the `reserved` names."""
    cls = import_class(name) if isinstance(name, str) else name
    if not is_module(cls):
        raise mistake("name", f"{name_of(cls)!r} is not a subclass of flax.linen.Module")
    for key in reserved:
        if key in settable_fields(cls):
            raise mistake("name", f"{cls.__name__} has a field {key!r}, as [network] does; rename the field")
    return cls


def settable_fields(cls: type) -> dict[str, dataclasses.Field[Any]]:
    """All but the two that flax adds."""
    return {
        each.name: each
        for each in dataclasses.fields(cls)
        if each.init and each.name not in ("parent", "name")
    }


def field_values(module: Any) -> dict[str, Any]:
    return {name: getattr(module, name) for name in settable_fields(type(module))}


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _annotation(field: dataclasses.Field[Any]) -> str:
    return getattr(field.type, "__name__", str(field.type))


def _names_a_function(field: dataclasses.Field[Any], value: Any) -> bool:
    return isinstance(value, str) and (callable(field.default) or _annotation(field).startswith("Callable"))


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    if value is field.default or (is_placeholder(value) and value == plain(field.default)):
        return field.default
    if _annotation(field) in _CHECKS:
        try:
            return _CHECKS[_annotation(field)].validate_python(value)
        except ValidationError as error:
            raise mistake(field.name, str(explain(error))) from None
    if _names_a_function(field, value) and (":" not in value or is_placeholder(value)):
        raise mistake(field.name, f'should name a function, such as "jax.nn:relu", not {value!r:.60}')
    return _frozen(value)


def _frozen(value: Any) -> Any:
    """With tuples for lists, as flax keeps them."""
    return tuple(map(_frozen, value)) if type(value) in (list, tuple) else value
