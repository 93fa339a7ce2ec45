"""The base of every table in a sweep file, and the types of their values."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from dd_rl.errors import InputError, shown, suggestion
from dd_rl.identity import identity, plain
from dd_rl.other_names import key_advice
from dd_rl.other_names import squash as squash

MAX_STEPS = 2_000_000_000  # the clock is a 32-bit integer
_SECTIONS = ("Agent", "Network", "Optimizer", "Sweep")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _whole(value: Any) -> Any:
    value = _plain(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def whole_number(low: int, high: int) -> Any:
    """Constraints for an integer that may be typed as `1e5`, but not as `1.5`, `true` or `"7"`."""
    return Field(strict=True, ge=low, le=high)


Whole = BeforeValidator(_whole)
Count = Annotated[int, whole_number(1, MAX_STEPS), Whole]
CountOrZero = Annotated[int, whole_number(0, MAX_STEPS), Whole]
Real = Annotated[float, Field(strict=True, allow_inf_nan=False), BeforeValidator(_plain)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
Flag = Annotated[bool, Field(strict=True), BeforeValidator(_plain)]
Label = Annotated[str, Field(min_length=1)]


def divide_up(number: Any, divisor: int) -> Any:
    return -(-number // divisor)


def is_constant(setting: Any, value: float) -> bool:
    """Whether a float setting is this value in every run of the program, rather than traced."""
    return isinstance(setting, int | float) and setting == value


def unset_by(word: str) -> Callable[[Any], Any]:
    """For a setting whose default has a name, since TOML has no None."""
    return lambda value: None if isinstance(value, str) and squash(value) == word else value


def spelled(word: Any, known: Iterable[str]) -> str | None:
    """The known name that `word` is another spelling of, if any."""
    names = list(known)
    return (
        word if word in names else next((name for name in names if squash(name) == squash(str(word))), None)
    )


def mistake(key: str, message: str) -> PydanticCustomError:
    """An error for a validator to raise about one key of its table."""
    return PydanticCustomError("mistake", "{message}", {"key": shown(key), "message": message})


def one_of(*names: str) -> BeforeValidator:
    def check(word: Any) -> str:
        if name := spelled(word, names):
            return name
        raise ValueError(f"{word!r} is unknown; {suggestion(str(word), names)}")

    return BeforeValidator(check)


def respell_keys(
    table: Mapping[str, Any], known: Iterable[str], owner: str, section: str | None = None
) -> dict[str, Any]:
    """The table with each key in its known spelling.

    Args:
        table: As the user wrote it.
        known: The keys that it may have.
        owner: What to call it in the message about any other key.
        section: Which table of a sweep it is, such as "agent", so that the message can point to another.
    """
    names = list(known)
    result: dict[str, Any] = {}
    for key, value in table.items():
        name = spelled(key, names)
        if name is None:
            raise mistake(key, f"{owner} has no such key; {key_advice(str(key), names, section)}")
        if name in result:
            raise mistake(key, f"repeats {name!r} in another spelling; keep one")
        result[name] = value
    return result


def explain(error: ValidationError, where: str = "") -> InputError:
    """Reword pydantic's first complaint as `dotted.key: what is wrong`."""
    first = error.errors()[0]
    path = [where, *first["loc"], first.get("ctx", {}).get("key", "")]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path if part != "")
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] == "missing":
        message = "is missing; add it"
    elif first["type"] == "model_type":
        message = f"should be a table, not {first['input']!r:.60}"
    elif first["type"] == "too_long":
        message = f"may have at most {first['ctx']['max_length']:,} entries"
    elif first["type"] in ("int_type", "float_type") and isinstance(first["input"], str):
        kind = "integer, such as 100 or 1e5" if first["type"] == "int_type" else "number, such as 0.5 or 3e-4"
        message = f"should be a valid {kind}, not the text {first['input']!r:.60}"
    elif first["type"] not in ("mistake", "value_error"):
        message = f"{message.removeprefix('Input ').replace('tuple', 'list')}, not {first['input']!r:.60}"
    return InputError(f"{key.removeprefix('.')}: {message}" if key else message)


class Settings(BaseModel):
    """A frozen table of settings.

    Float settings are batched: inside the compiled program they are traced scalars, so runs that
    differ only in them share one compilation. Every other setting is a constant of the program.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    constants: ClassVar[frozenset[str]] = frozenset()  # floats that shape the program, and so are not batched

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and cls.model_config["extra"] == "forbid":
            sections = (base.__name__.lower() for base in cls.__mro__ if base.__name__ in _SECTIONS)
            return respell_keys(table, cls.model_fields, cls.__name__, next(sections, None))
        return table

    def given(self) -> dict[str, Any]:
        """The settings that were written out, as opposed to left at their defaults."""
        return {
            name: value.given() if isinstance(value, Settings) else value
            for name, value in self
            if name in self.model_fields_set
        }

    def resolved(self) -> dict[str, Any]:
        """Every setting, as plain JSON data."""
        settings = plain(self.model_dump(warnings=False))
        for name, value in self:
            if isinstance(value, Settings) and name in settings:
                settings[name] = value.resolved()
        return {name: self._as_declared(name, value) for name, value in settings.items()}

    def resolved_defaults(self) -> dict[str, Any]:
        """Each setting that has a default, as `resolved` would give that."""
        return {
            name: self._as_declared(
                name, plain(field.get_default(call_default_factory=True, validated_data=dict(self)))
            )
            for name, field in type(self).model_fields.items()
            if not field.is_required()
        }

    def _as_declared(self, name: str, value: Any) -> Any:
        """pydantic turns a given 1 into 1.0 for a float setting, but not a default of 1."""
        field = type(self).model_fields.get(name)
        is_float = field is not None and field.annotation in (float, float | None)
        return float(value) if is_float and type(value) is int else value

    def displaced_by(self, key: str) -> str | None:
        """The setting that is another way to give `key`, and that gives way if an axis sets `key`."""
        return None

    def numbers(self) -> dict[str, float]:
        """The batched settings."""
        return {
            name: value for name, value in self if isinstance(value, float) and name not in self.constants
        }

    def with_numbers(self, numbers: Mapping[str, Any]) -> Self:
        return self.model_copy(update=numbers)

    def structure(self) -> tuple[Any, ...]:
        """Equal for two tables exactly when one compiled program serves both."""
        batched = self.numbers()
        constants = {key: value for key, value in self if key not in batched and key != "label"}
        return type(self), tuple(batched), identity(constants)


class Named(Settings):
    """Settings that a sweep file picks by `name`, and that results show under `label`."""

    label: Label | None = None

    def kind(self) -> str:
        """The `name` that picks this in a sweep file."""
        cls = type(self)
        return cls.__name__ if cls.__module__.startswith("dd_rl.") else f"{cls.__module__}:{cls.__qualname__}"

    def _name_among(self, built_in: Mapping[str, type]) -> str | None:
        return next((name for name, cls in built_in.items() if cls is type(self)), None)

    def title(self) -> str:
        return self.label or self.kind().rpartition(":")[2]

    def resolved(self) -> dict[str, Any]:
        return {"name": self.kind(), **super().resolved()}

    def source(self) -> Any:
        """The class whose code decides how this behaves, or the user's ready-made object."""
        return type(self)
