"""Reading a sweep file, and applying `--set` to it."""

import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from dd_rl.errors import InputError, shown
from dd_rl.settings import explain, spelled, squash
from dd_rl.sweep.lists import INTERVENTIONS, PROBES, has_setting
from dd_rl.sweep.tables import assigned, dotted, without_detour

_BUDGETS = ("episodes", "steps", "updates")
_LISTS = {"interventions": INTERVENTIONS, "probes": PROBES}
_PASTED = {"\xa0": "non-breaking spaces", "“": "curly quotes"}  # which look right, and are not
MAX_BYTES, MAX_NESTING = 64 << 20, 32
_TOO_DEEP = f"nests lists, tables or dotted keys past the limit of {MAX_NESTING} levels"
_TOO_LONG = "holds a number with too many digits"


def read(path: Path) -> dict[str, Any]:
    """The table in the TOML file at `path`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"is past the limit of {MAX_BYTES >> 20} MiB; is it a sweep file?")
        text = path.read_text(encoding="utf-8-sig")
        table = _loads(text)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"\(at line (\d+)", str(error))
        lines = text.split("\n")
        line = f" in {lines[int(place[1]) - 1].strip()!r:.80}" if place else ""
        hints = [f"; replace its {name} with plain ones" for mark, name in _PASTED.items() if mark in text]
        raise InputError(f"is not valid TOML: {error}{line}{''.join(hints)}") from None
    _check_bounds(table)
    return table


def _loads(text: str) -> dict[str, Any]:
    """The parser lets two of Python's own limits through as other errors."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError:
        raise InputError(_TOO_LONG) from None


def _check_bounds(value: Any, key: str = "", depth: int = 0) -> None:
    """Refuse what is too deep to walk, or too long to print."""
    if depth > MAX_NESTING:
        raise InputError(f"{key:.60}: {_TOO_DEEP}")
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise InputError(f"{key}: {_TOO_LONG}")
    if isinstance(value, Mapping):
        for inner, each in value.items():
            _check_bounds(
                each, f"{key}.{inner}" if key else str(shown(inner)), depth + 1 + str(inner).count(".")
            )
    elif isinstance(value, list):
        for each in value:
            _check_bounds(each, key, depth + 1)


def parse_override(text: str) -> tuple[str, Any]:
    """Split the `text` KEY=VALUE. A value that is not TOML is a string whose quotes the shell took."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"--set {text}: should be KEY=VALUE, such as seeds=4")
    try:
        return key, _loads(f"value = {value}")["value"]
    except InputError as error:
        raise InputError(f"--set {key}: {error}") from None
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
    """The table with each override in force, whichever part of the file would have set its key.

    Args:
        table: A sweep file's.
        overrides: Values by dotted key.
    """
    _check_bounds(overrides)
    if any(squash(key) in _BUDGETS for key in overrides):
        table = {key: value for key, value in table.items() if squash(key) not in _BUDGETS}
    grid_key = spelled("grid", table) or "grid"
    # A table given for one of these replaces the entries. Any other sets its keys one by one.
    entries = {key: value for key, value in overrides.items() if squash(key) in ("agent", "env", *_LISTS)}
    others = _flat({key: value for key, value in overrides.items() if key not in entries})
    for key, value in (entries | others).items():
        grid = _flat(table.get(grid_key))
        first, _, rest = key.replace('"', "").partition(".")
        if squash(first) == "grid" and rest:
            table = {**table, grid_key: {**grid, _among(rest, grid) or rest: value}}
        elif swept := _among(key, grid):
            table = {**table, grid_key: {**grid, swept: [value]}}
        else:
            if any(_among(key, _flat(variant)) for variant in _entries(table, "variant")):
                raise InputError(
                    f"--set {key}: would not reach the variants that set it; use --set variant.{key}=..."
                )
            reaches_agents = "." in key or squash(key) == "interventions"
            if reaches_agents and any(spelled(key, _flat(agent)) for agent in _entries(table, "agent")):
                raise InputError(
                    f"--set {key}: would not reach the agents that set it; use --set agent.{key}=..."
                )
            if rest and (section := spelled(first, _LISTS)):
                table = _set_throughout(table, section, rest, value)
            else:
                table = assigned(table, key, value)
    return table


def _set_throughout(table: dict[str, Any], section: str, key: str, value: Any) -> dict[str, Any]:
    """Set `key` in each probe or intervention that has it, wherever in the file its list is."""
    kind = _LISTS[section]
    reached: list[Any] = []

    def changed(entries: Any) -> Any:
        members = kind.built(entries)
        reached.extend(each for each in members if has_setting(each, key))
        return kind.with_setting(members, key, value)

    def walk(item: Any, name: str = "", in_grid: bool = False) -> Any:
        if squash(name) == section:
            return [changed(each) for each in item] if in_grid and isinstance(item, list) else changed(item)
        if isinstance(item, Mapping):
            return {
                inner: walk(each, inner, in_grid or squash(name) == "grid") for inner, each in item.items()
            }
        return [walk(each) for each in item] if isinstance(item, list) else item

    try:
        table = walk(table)
    except ValidationError as error:
        raise explain(error, section) from None
    if not reached:
        raise InputError(f"--set {section}.{key}: none of the {section} has this setting")
    return table


def _among(key: str, keys: Iterable[str]) -> str | None:
    return next((each for each in keys if squash(without_detour(each)) == squash(without_detour(key))), None)


def _entries(table: dict[str, Any], section: str) -> list[Any]:
    entries = table.get(spelled(section, table) or section)
    return entries if isinstance(entries, list) else [entries]
