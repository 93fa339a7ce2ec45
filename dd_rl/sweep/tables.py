"""Nested tables and dotted keys."""

import re
from collections.abc import Mapping
from typing import Any

from dd_rl.networks.settings import as_table
from dd_rl.settings import Named, Settings, mistake, spelled, squash

MAX_KEYS = 200  # each is compared with the others' spellings
_NETWORK_TABLE = re.compile(r"(^|\.)network(\.actor|\.critic)?$")  # for which a flax module may stand


def dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten a nested `table`, so that `a.b = 1` and `"a.b" = 1` read the same. Keys follow `prefix`."""
    result: dict[str, Any] = {}
    for key, value in table.items():
        if _NETWORK_TABLE.search(squash(f"{prefix}{key}")):
            value = as_table(value)
        if isinstance(value, Settings):
            value = {**({"name": value.kind()} if isinstance(value, Named) else {}), **value.given()}
        leaves = dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        for path, leaf in leaves.items():
            if spelled(path, result):
                raise mistake(path, "is set twice; keep one")
            if len(result) == MAX_KEYS:
                raise mistake(path, f"is past the limit of {MAX_KEYS} keys in a table")
            result[path] = leaf
    return result


def without_detour(key: str) -> str:
    """In a grid or a variant, the `key` agent.network.hidden is network.hidden."""
    first, _, rest = key.partition(".")
    second = rest.partition(".")[0]
    if squash(first) == "agent" and squash(second) in ("network", "optimizer", "interventions"):
        return rest
    return key


def assigned(table: Any, path: str, value: Any) -> Any:
    """A copy of `table` with the dotted `path` set to `value`. A list of tables has it set in each."""
    if isinstance(table, list):
        return [assigned(entry, path, value) for entry in table]
    table = table if isinstance(table, Mapping) else {}
    first, _, rest = path.partition(".")
    key = spelled(first, table) or first
    return {**table, key: assigned(table.get(key), rest, value) if rest else value}
