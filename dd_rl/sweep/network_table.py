"""Merging the `[network]` tables that apply to a run."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticCustomError

from dd_rl.agents import Agent
from dd_rl.networks.settings import BUILT_IN, SIDES, Network, as_table, keys_of
from dd_rl.settings import spelled
from dd_rl.sweep.tables import assigned


def network_table(
    shared: Network, agent: Agent, changes: Mapping[str, Any], usual: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """From the weakest: the agent's defaults, the environment's, the sweep's table, the agent's, the changes.

    Args:
        shared: The sweep's table.
        agent: Whose networks they are. Its defaults are for the built-in ones, unless they name another.
        changes: Those of a variant and the grid, by their dotted keys.
        usual: The environment's defaults for an MLP. Its windows go only with its channels.
    """
    changed: dict[str, Any] = {}
    for key, value in changes.items():
        if key.startswith("network."):
            changed = assigned(changed, key.removeprefix("network."), value)
    defaults = as_table(agent.table_defaults.get("network", {}))
    if "name" in defaults:
        return _overridden(_overridden(defaults, given_network(shared, agent)), changed)
    table = _overridden(given_network(shared, agent), changed)
    left_out = ("kernel_size", "stride") if spelled("channels", table) else ()
    defaults = {**defaults, **{key: value for key, value in usual.items() if key not in left_out}}
    return _overridden(defaults, table) if spelled(table.get("name", "mlp"), BUILT_IN) else table


def given_network(shared: Network, agent: Agent) -> dict[str, Any]:
    """What the sweep's table and the agent's own set, without any defaults."""
    if not agent.is_neural:
        return {}
    return shared.given() if agent.network is None else _overridden(shared.given(), agent.network.given())


def with_modules_name(sweep: Mapping[str, Any]) -> dict[str, Any]:
    """The sweep as written, with its module's name in each agent's own table, whose keys are its fields."""
    shared, key = as_table(sweep.get(spelled("network", sweep) or "")), spelled("agent", sweep)
    if key is None or not isinstance(shared, Mapping) or spelled(shared.get("name", "mlp"), BUILT_IN):
        return dict(sweep)

    def named(agent: Any) -> Any:
        if isinstance(agent, list | tuple):
            return list(map(named, agent))
        own = agent.get(spelled("network", agent)) if isinstance(agent, Mapping) else None
        if not isinstance(own, Mapping) or spelled("name", own):
            return agent
        return assigned(agent, "network.name", shared["name"])

    return {**sweep, key: named(sweep[key])}


def _overridden(weaker: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
    """Where `stronger` names another network, the settings that only the old one has are left behind."""
    table, stronger = dict(weaker), as_table(stronger)
    if table and "name" in stronger:
        with suppress(PydanticCustomError):  # a bad name is reported when the table is checked
            left_behind = set(keys_of(table.get("name", "mlp"))) - set(keys_of(stronger["name"]))
            table = {key: value for key, value in table.items() if key not in left_behind}
    for typed, value in stronger.items():
        key = spelled(typed, table) or typed
        if key in SIDES and isinstance(table.get(key), Mapping) and isinstance(as_table(value), Mapping):
            value = _overridden(table[key], value)
        table[key] = value
    return table
