"""Merging the `[optimizer]` tables that apply to a run."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from dd_rl.agents import Agent
from dd_rl.optimizers import Optimizer
from dd_rl.optimizers.arguments import written
from dd_rl.settings import explain, spelled
from dd_rl.sweep.tables import assigned

_FOR_ANY_OPTIMIZER = ("name", "weight_decay", "max_grad_norm", "schedule")


def optimizer_table(shared: Optimizer, agent: Agent, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The agent's defaults, under the sweep's table, under the agent's own, under the changes.

    Args:
        shared: The sweep's table.
        agent: Whose optimiser it is.
        changes: Those of a variant and the grid, by their dotted keys.
    """
    table = _given(shared, agent)
    for key, value in changes.items():
        if key.startswith("optimizer."):
            table = assigned(table, key.removeprefix("optimizer."), value)
    defaults = dict(agent.table_defaults.get("optimizer", {}))
    if typed := spelled("name", table):
        try:
            chosen = Optimizer(name=table[typed])
        except ValidationError as error:
            raise explain(error, "optimizer") from None
        usual = Optimizer(name=defaults.get("name", "adam"))
        if chosen.name != usual.name:
            # The agent's arguments were chosen for its own optimiser: PPO's ε would ruin Adafactor.
            kept = [*_FOR_ANY_OPTIMIZER, *(["eps"] if chosen.is_basic and usual.is_basic else [])]
            defaults = {key: value for key, value in defaults.items() if key in kept}
    return {key: value for key, value in defaults.items() if not spelled(key, table)} | table


def resolved_for_any_name(shared: Optimizer, agent: Agent) -> dict[str, Any]:
    """The agent's resolved table, without the defaults that would be forced on an axis of other names."""
    given = _given(shared, agent)
    resolved = Optimizer(**optimizer_table(shared, agent, {})).resolved()
    return {key: value for key, value in resolved.items() if key in _FOR_ANY_OPTIMIZER or key in given}


def with_names(key: str, value: Any) -> Any:
    """A grid's or a variant's value, with the names of the functions in it if it sets the optimiser."""
    if not key.startswith("optimizer."):
        return value
    return [with_names(key, each) for each in value] if isinstance(value, list) else written(value)


def _given(shared: Optimizer, agent: Agent) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for layer in [shared, agent.optimizer] if agent.is_neural else []:
        if layer is not None:
            table |= {spelled(key, table) or key: value for key, value in layer.given().items()}
    return table
