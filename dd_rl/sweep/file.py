"""Reading a sweep file, and applying `--set` to it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import PydanticCustomError

from dd_rl.errors import InputError
from dd_rl.settings import spelled, squash
from dd_rl.sweep.tables import assigned, dotted

_BUDGETS = ("episodes", "steps")


def read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"is not valid TOML: {error}") from None


def parse_override(text: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. A value that is not TOML is a string whose quotes the shell took."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"--set {text}: should be KEY=VALUE, such as seeds=4")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        if value[0] in "[{\"'":
            raise InputError(f"--set {text}: {value} is not a valid TOML value") from None
        return key, {"true": True, "false": False}.get(value.lower(), value)


def _flat(table: Any) -> dict[str, Any]:
    try:
        return dotted(table) if isinstance(table, Mapping) else {}
    except PydanticCustomError as error:
        raise InputError(f"{(error.context or {})['key']}: {error}") from None


def overridden(table: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The table with each override in force, whichever part of the file would have set its key."""
    if any(squash(key) in _BUDGETS for key in overrides):
        table = {key: value for key, value in table.items() if squash(key) not in _BUDGETS}
    grid_key = spelled("grid", table) or "grid"
    for key, value in overrides.items():
        grid = _flat(table.get(grid_key))
        first, _, rest = key.replace('"', "").partition(".")
        if squash(first) == "grid" and rest:
            table = {**table, grid_key: {**grid, spelled(rest, grid) or rest: value}}
        elif swept := spelled(key, grid):
            table = {**table, grid_key: {**grid, swept: [value]}}
        else:
            _refuse_if_shadowed(table, key)
            table = assigned(table, key, value)
    return table


def _refuse_if_shadowed(table: dict[str, Any], key: str) -> None:
    for section in ("variant", "agent"):
        entries = table.get(spelled(section, table) or section)
        for entry in entries if isinstance(entries, list) else [entries]:
            if "." in key and spelled(key, _flat(entry)):
                raise InputError(
                    f"--set {key}: would not reach the [[{section}]] entries that set it themselves; "
                    f"use --set {section}.{key}=... or edit the file"
                )
