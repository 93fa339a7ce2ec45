"""A stored sweep, as a file that runs it again."""

from typing import Any

import tomlkit


def _without_unset(value: Any) -> Any:
    """TOML has no null, so a setting is unset by leaving it out."""
    if isinstance(value, dict):
        return {key: _without_unset(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_unset(each) for each in value]
    return value


def _has_null(value: Any) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_has_null, children))


def sweep_file(sweep: dict[str, Any]) -> str | None:
    """None if TOML cannot say it: only Python can sweep over an unset value."""
    table = {key: value for key, value in _without_unset(sweep).items() if value not in ([], {})}
    if _has_null(table) or any(None in each.values() for each in sweep.get("variant", ())):
        return None
    if table["seeds"] == list(range(len(table["seeds"]))):
        table["seeds"] = len(table["seeds"])
    return tomlkit.dumps(table)
