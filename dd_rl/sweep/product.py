"""The product of a sweep's axes: the settings of each cell, and the labels that results carry."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from dd_rl import agents
from dd_rl.agents import Agent
from dd_rl.envs import Environment
from dd_rl.errors import InputError, suggestion
from dd_rl.experience import Data
from dd_rl.interventions import Intervention
from dd_rl.networks import Network
from dd_rl.optimizers import Optimizer
from dd_rl.plugins import users_code
from dd_rl.probes.plasticity import with_norms
from dd_rl.settings import MAX_STEPS, Named, explain, spelled, squash
from dd_rl.store.manifest import RESERVED_NAMES
from dd_rl.sweep.entries import agent_from, env_from
from dd_rl.sweep.labels import distinct, intervention_labels, value_label
from dd_rl.sweep.lists import INTERVENTIONS, has_setting
from dd_rl.sweep.setup import Setup
from dd_rl.sweep.tables import assigned, without_detour

if TYPE_CHECKING:
    from dd_rl.sweep.schema import Sweep

MAX_ROWS = 10_000_000  # collected, or learned from, in one iteration
_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "agent": agent_from,
    "env": env_from,
    "network": Network.model_validate,
    "optimizer": Optimizer.model_validate,
    "data": Data.model_validate,
}
# An axis may not take the name of another dimension, or of a variable.
_TAKEN = {*RESERVED_NAMES, "entropy", "loss"}


def checked_key(key: str) -> str:
    """A dotted key for a grid or a variant, in its usual spelling."""
    first, _, rest = without_detour(key).partition(".")
    table = spelled(first, [*_BUILDERS, "interventions"])
    if table == "interventions" and not rest:
        return table
    if table is None or not rest:
        usual = [f"agent.{name}" for cls in agents.BUILT_IN.values() for name in cls.model_fields]
        usual += [f"network.{name}" for name in Network.model_fields]
        usual += [f"optimizer.{name}" for name in Optimizer.model_fields]
        usual += [f"data.{name}" for name in Data.model_fields]
        hint = next((f"did you mean {each!r}?" for each in usual if each.endswith(f".{key}")), None)
        hint = hint or suggestion(
            key, [*(f"{table}.{rest or 'KEY'}" for table in _BUILDERS), "interventions"]
        )
        raise InputError(f"{key}: is not the dotted key of a setting that can vary; {hint}")
    if table == "interventions" and squash(rest) in ("name", "label"):
        raise InputError(
            f'{key}: cannot vary here; write lists, such as interventions = [{{name = "chain"}}]'
        )
    if (table, squash(rest)) == ("agent", "name") or squash(rest) == "label":
        raise InputError(f"{key}: cannot vary here; write one [[{table}]] entry for each instead")
    return f"{table}.{rest}"


def expand(sweep: Sweep) -> tuple[dict[str, list[Any]], list[Setup]]:
    """The axes' labels, with `seed` last, and a setup for each cell of the others in row-major order."""
    variants = [variant.changes() for variant in sweep.variant] or [{}]
    points = [
        dict(zip(sweep.grid, values, strict=True)) for values in itertools.product(*sweep.grid.values())
    ]
    built: dict[str, Any] = {}
    setups = [
        _setup(sweep, agent, env, {**variant, **point}, built)
        for agent, env, variant, point in itertools.product(sweep.agents, sweep.envs, variants, points)
    ]
    for key in {key for variant in variants for key in variant if key.startswith("interventions.")}:
        _having(key, setups)
    axes: dict[str, list[Any]] = {"agent": _titles("agent", sweep.agents)}
    if not isinstance(sweep.env, Environment):
        axes["env"] = _titles("env", sweep.envs)
    if sweep.variant:
        axes["variant"] = distinct("variant.label", [variant.label for variant in sweep.variant])
    endings = [squash(key.rpartition(".")[2]) for key in sweep.grid]
    spacing, taken = len(points), _TAKEN | ({"lag"} if setups[0].lags else set())
    for key, values in sweep.grid.items():
        spacing //= len(values)
        table, _, name = key.partition(".")
        parts = [getattr(setups[index * spacing], table) for index in range(len(values))]
        if not name:
            axes[table] = distinct(f"grid.{key}", intervention_labels(parts))
            continue
        if table == "interventions":
            parts = [
                _having(
                    key, (each for cell, each in enumerate(setups) if cell // spacing % len(values) == index)
                )
                for index in range(len(values))
            ]
        tables = [part.resolved() for part in parts]
        name = spelled(name, tables[0]) or name
        # A default that has a name, such as "all", resolves to None.
        labels = [
            value_label(name, typed if each[name] is None else each[name])
            for each, typed in zip(tables, values, strict=True)
        ]
        if len({type(label) for label in labels}) > 1:
            labels = [str(label) for label in labels]
        clashes = name in taken or endings.count(squash(name)) > 1
        axes[f"{table}.{name}" if clashes else name] = distinct(f"grid.{key}", labels)
    return {**axes, "seed": list(sweep.seeds)}, setups


def merged_table(sweep: Sweep, agent: Agent, table: str) -> dict[str, Any]:
    """An agent's `network` or `optimizer`: its defaults, under the sweep's table, under its own."""
    layers = [getattr(sweep, table), getattr(agent, table)] if agent.is_neural else []
    return {
        **agent.table_defaults.get(table, {}),
        **{key: value for layer in layers if layer for key, value in layer.given().items()},
    }


def interventions_of(sweep: Sweep, agent: Agent, changes: Mapping[str, Any] = {}) -> tuple[Intervention, ...]:
    """The list in `changes`, else the agent's, else the sweep's; with any settings in `changes`."""
    own = changes.get("interventions", agent.interventions)
    if own is None:
        own = sweep.interventions if agent.is_neural else ()
    try:
        chosen = INTERVENTIONS.built(own)
        for key, value in changes.items():
            table, _, name = key.partition(".")
            if table == "interventions" and name:
                chosen = INTERVENTIONS.with_setting(chosen, name, value)
    except ValidationError as error:
        raise explain(error, "interventions") from None
    if chosen and not agent.is_neural:
        raise InputError(
            f"interventions: {agent.kind()} is tabular, and takes none; give it a sweep of its own"
        )
    return chosen


def _having(key: str, setups: Iterable[Setup]) -> Intervention:
    """The first intervention with the setting `interventions.NAME`."""
    for each in (each for setup in setups for each in setup.interventions):
        if has_setting(each, key.partition(".")[2]):
            return each
    raise InputError(f"{key}: none of the interventions has this setting")


def _setup(
    sweep: Sweep, agent: Agent, env: Environment, changes: Mapping[str, Any], built: dict[str, Any]
) -> Setup:
    """One cell, in which `changes` from its variant and the grid override everything else."""
    tables = {"agent": {"name": type(agent), **agent.given()}, "env": {"name": type(env), **env.given()}}
    interventions = interventions_of(sweep, agent, changes)
    tables["agent"].pop("interventions", None)
    for table in ("network", "optimizer"):
        own = tables["agent"].pop(table, None)
        if not agent.is_neural and (own or any(key.startswith(f"{table}.") for key in changes)):
            raise InputError(f"{table}: {agent.kind()} is tabular, and has none; give it a sweep of its own")
        tables[table] = merged_table(sweep, agent, table)
    if sweep.updates or sweep.data:
        tables["data"] = sweep.data.given() if sweep.data else {}
    for key, value in changes.items():
        if not key.startswith("interventions"):
            tables = assigned(tables, key, value)
    if "data" in tables and not sweep.updates:
        raise InputError(
            "data: a fixed data set needs the budget `updates`, in place of `steps` or `episodes`"
        )
    parts = {}
    for table, settings in tables.items():
        # Many cells share each table, and a gymnax environment is slow to build.
        identity = repr((table, settings, id(settings.get("name"))))
        if identity not in built:
            try:
                built[identity] = _BUILDERS[table](settings)
            except ValidationError as error:
                raise explain(error, table) from None
        parts[table] = built[identity]
    agent, env = parts["agent"], parts["env"]
    spaces = env.spaces()
    if not agent.can_act(spaces):
        able = ", ".join(name for name, cls in agents.BUILT_IN.items() if cls.can_act(spaces))
        raise InputError(f"agent.name: {agent.kind()} cannot act in {env.kind()}; agents that can: {able}")
    most_steps = sweep.last_step or (sweep.episodes or 0) * env.time_limit()
    network = parts["network"].fitted(spaces.observation)
    setup = Setup(
        agent,
        env,
        network,
        parts["optimizer"],
        with_norms(sweep.probes),
        interventions,
        sweep.evaluate,
        sweep.probe_every,
        most_steps,
        parts.get("data"),
    )
    with users_code(f"setting up {agent.kind()}"):
        experience, heads = setup.experience, setup.heads()
    if max(experience.stride, experience.updates * setup.update_rows) > MAX_ROWS:
        raise InputError(
            f"agent: a rollout, and the updates after it, may each have at most {MAX_ROWS:,} rows"
        )
    if sweep.episodes and most_steps + experience.num_envs * env.time_limit() > MAX_STEPS:
        raise InputError(
            f"episodes: {sweep.episodes:,} episodes of up to {env.time_limit():,} steps could pass the "
            f"limit of {MAX_STEPS:,} steps a run; lower it, or use `steps`"
        )
    for intervention in setup.interventions:
        try:
            intervention.check(agent, heads, experience if setup.data else agent.experience())
        except InputError as error:
            raise InputError(f"interventions: {intervention.title()}: {error}") from None
    if network.channels and any(getattr(head, "takes_action", False) for head in heads.values()):
        raise InputError(
            f"network.channels: the critics of {agent.kind()} take no convolutions; set it to []"
        )
    return setup


def _titles(table: str, entries: Sequence[Named]) -> list[str]:
    return distinct(table, [entry.title() for entry in entries], "give each entry its own `label`")
