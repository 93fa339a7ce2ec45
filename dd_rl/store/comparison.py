"""Comparing stored settings with today's, and saying how they differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dd_rl.errors import InputError
from dd_rl.identity import identity
from dd_rl.settings import Settings
from dd_rl.store.manifest import Identities

_MAX_CHANGES = 5  # in one message


@dataclass(frozen=True)
class Description:
    """Today's sweep, as far as the store needs to know it."""

    sweep: Mapping[str, Any]  # resolved
    axes: Mapping[str, list[Any]]
    identities: Identities
    parts: Sequence[Settings]  # the objects behind `identities.tables`
    defaults: Mapping[str, Mapping[str, Any]]  # by a table's `name`, or else by its key; the sweep's under ""

    def filled(self, key: str, table: Mapping[str, Any]) -> dict[str, Any]:
        """The table with the default of each setting that it lacks, as one stored before that existed."""
        name = table.get("name")
        is_named = isinstance(name, str) and key not in ("network", "optimizer")
        return {**self.defaults.get(str(name) if is_named else key, {}), **table}


def refusal(root: Path, changes: Sequence[str]) -> InputError:
    return InputError(
        f"{root} holds a different sweep: {'; '.join(list(dict.fromkeys(changes))[:_MAX_CHANGES])}. "
        "Choose another folder with --out, or use --fresh to move these results aside"
    )


def axis_entries(sweep: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The entries along each axis but the seeds, in the order that numbers the runs."""
    envs = sweep["env"] if isinstance(sweep["env"], list) else [sweep["env"]]
    variants = {"variant": sweep["variant"]} if sweep["variant"] else {}
    grid = {f"grid.{key}": values for key, values in sweep["grid"].items()}
    return {"agent": sweep["agent"], "env": envs, **variants, **grid}


def differences(key: str, old: Any, new: Any) -> Iterator[str]:
    """Each place where two pieces of JSON data are not identical."""
    if identity(old) == identity(new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from differences(f"{key}.{name}", old.get(name), new.get(name))
        if all(identity(old.get(name)) == identity(new.get(name)) for name in {**old, **new}):
            yield f"{key} had the keys {', '.join(old)} and now has {', '.join(new)}"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and _is_long(old):
        for number, pair in enumerate(zip(old, new, strict=True), 1):
            yield from differences(f"{key}[{number}]", *pair)
    else:
        yield f"{key} was {brief(old)} and is now {brief(new)}"


def brief(value: Any) -> str:
    if isinstance(value, list) and _is_long(value):
        return f"a list of {len(value)}"
    return "unset" if value is None else f"{value!r:.60}"


def _is_long(values: list[Any]) -> bool:
    return len(repr(values[:40])) > 40 or any(isinstance(each, dict) for each in values)
