"""A stored sweep, as a file that runs it again."""

from typing import Any

import tomlkit

from dd_rl import agents
from dd_rl.identity.values import is_placeholder


def _without_unset(value: Any) -> Any:
    """TOML has no null, so a setting is unset by leaving it out."""
    if isinstance(value, dict):
        return {key: _without_unset(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_unset(each) for each in value]
    return value


def _needs_python(value: Any) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or is_placeholder(value) or any(map(_needs_python, children))


def _unsets_a_default(agent: dict[str, Any]) -> bool:
    """As with PPO and no gradient clipping, where leaving the setting out would bring the default back."""
    tables = agents.BUILT_IN[agent["name"]].table_defaults if agent["name"] in agents.BUILT_IN else {}
    return any((agent.get(table) or {}).get(key, 0) is None for table in tables for key in tables[table])


def sweep_file(sweep: dict[str, Any]) -> str | None:
    """None if TOML cannot say it: only Python can give an object, or sweep over an unset value."""
    table = {key: value for key, value in _without_unset(sweep).items() if value not in ([], {})}
    if _needs_python(table) or any(None in each.values() for each in sweep.get("variant", ())):
        return None
    if any(map(_unsets_a_default, sweep.get("agent", ()))):
        return None
    if table["seeds"] == list(range(len(table["seeds"]))):
        table["seeds"] = len(table["seeds"])
    return tomlkit.dumps(table)
