"""The product of a sweep's axes: the settings of each cell, and the labels that results carry."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import ValidationError

from dd_rl import agents
from dd_rl.agents import Agent
from dd_rl.envs import Environment
from dd_rl.errors import InputError
from dd_rl.experience import Data
from dd_rl.identity import identity, plain
from dd_rl.interventions import Intervention
from dd_rl.networks import Network
from dd_rl.networks.settings import SIDES
from dd_rl.optimizers import Optimizer
from dd_rl.plugins import users_code
from dd_rl.probes.plasticity import with_norms
from dd_rl.settings import MAX_STEPS, Named, explain, spelled, squash
from dd_rl.spaces import Box, Discrete
from dd_rl.store.manifest import RESERVED_NAMES
from dd_rl.sweep.entries import agent_from, env_from
from dd_rl.sweep.fields import SweepFields
from dd_rl.sweep.labels import distinct, intervention_labels, value_label
from dd_rl.sweep.lists import INTERVENTIONS, has_setting
from dd_rl.sweep.network_table import network_table
from dd_rl.sweep.optimizer_table import optimizer_table
from dd_rl.sweep.setup import Setup
from dd_rl.sweep.tables import assigned

MAX_ROWS = 10_000_000  # collected, or learned from, in one iteration
_VARIANT_AXIS = 2  # after the agents and environments, and before the grid
_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "agent": agent_from,
    "env": env_from,
    "optimizer": lambda table: Optimizer.model_validate(table).checked(),
    "data": Data.model_validate,
}
# An axis may not take the name of another dimension, or of a variable.
_TAKEN = {*RESERVED_NAMES, "entropy", "loss"}


def expand(sweep: SweepFields) -> tuple[dict[str, list[Any]], list[Setup]]:
    """The axes' labels, with `seed` last, and a setup for each cell of the others in row-major order."""
    variants = [variant.changes() for variant in sweep.variant] or [{}]
    choices: list[Sequence[Any]] = [sweep.agents, sweep.envs, variants, *sweep.grid.values()]
    ranges = [range(len(each)) for each in choices]
    built: dict[Hashable, Any] = {}

    @cache
    def cell(indices: tuple[int, ...]) -> Setup:
        agent, env, variant, *point = (each[index] for each, index in zip(choices, indices, strict=True))
        return _setup(sweep, agent, env, {**variant, **dict(zip(sweep.grid, point, strict=True))}, built)

    def cells_at(axis: int, index: int) -> Iterator[Setup]:
        return map(cell, itertools.product(*ranges[:axis], [index], *ranges[axis + 1 :]))

    for agent in sweep.agents:  # `resolved` holds an agent's own list even where an axis replaces it
        interventions_of(sweep, agent)
    # One cell for each value comes first, so that a mistake does not wait for the whole product.
    firsts = [[next(cells_at(axis, index)) for index in indices] for axis, indices in enumerate(ranges)]
    axes: dict[str, list[Any]] = {"agent": _titles("agent", sweep.agents)}
    if not isinstance(sweep.env, Environment):
        axes["env"] = _titles("env", sweep.envs)
    if sweep.variant:
        axes["variant"] = distinct("variant.label", [variant.label for variant in sweep.variant])
    endings = [squash(key.rpartition(".")[2]) for key in sweep.grid]
    taken = _TAKEN | ({"lag"} if firsts[0][0].lags else set())
    for axis, (key, values) in enumerate(sweep.grid.items(), _VARIANT_AXIS + 1):
        table, _, name = key.partition(".")
        parts = [getattr(setup, table) for setup in firsts[axis]]
        if not name:
            axes[table] = distinct(f"grid.{key}", intervention_labels(parts))
            continue
        if table == "interventions":
            parts = [_having(key, cells_at(axis, index)) for index in ranges[axis]]
        side, _, rest = name.partition(".")
        if table == "network" and rest and (side := spelled(side, SIDES) or ""):
            table, name, parts = f"{table}.{side}", rest, [getattr(part, side) for part in parts]
        tables = [part.resolved() for part in parts]
        name = spelled(name, tables[0]) or name
        # A default that has a name, such as "all", resolves to None.
        labels = [
            value_label(name, plain(typed) if each.get(name) is None else each[name])
            for each, typed in zip(tables, values, strict=True)
        ]
        if table.startswith("network") and name == "name" and len(set(labels)) < len(labels):
            labels = [part.title() for part in parts]  # modules of one class, with different fields
        if len({type(label) for label in labels}) > 1:
            labels = [str(label) for label in labels]
        clashes = name in taken or endings.count(squash(name)) > 1
        axes[f"{table}.{name}" if clashes else name] = distinct(f"grid.{key}", labels)
    setups = list(map(cell, itertools.product(*ranges)))
    # A variant may have no intervention to take one of its settings. Another's then checks the value.
    taker = cache(lambda key: _having(key, setups))
    for index, variant in enumerate(variants):
        for key in (key for key in variant if key.startswith("interventions.")):
            if not any(_with_setting(key, cells_at(_VARIANT_AXIS, index))):
                _changed([taker(key)], {key: variant[key]})
    return {**axes, "seed": list(sweep.seeds)}, setups


def interventions_of(
    sweep: SweepFields, agent: Agent, changes: Mapping[str, Any] = {}
) -> tuple[Intervention, ...]:
    """The list in `changes`, else the agent's, else the sweep's; with any settings in `changes`."""
    own = changes.get("interventions", agent.interventions)
    if own is None:
        own = sweep.interventions if agent.is_neural else ()
    chosen = _changed(own, changes)
    if chosen and not agent.is_neural:
        raise InputError(
            f"interventions: {agent.kind()} is tabular, and takes none; give it a sweep of its own"
        )
    return chosen


def _changed(entries: Any, changes: Mapping[str, Any]) -> tuple[Intervention, ...]:
    """The list of interventions, with each `interventions.NAME` among the changes set."""
    try:
        chosen = INTERVENTIONS.built(entries)
        for key, value in changes.items():
            table, _, name = key.partition(".")
            if table == "interventions" and name:
                chosen = INTERVENTIONS.with_setting(chosen, name, value)
    except ValidationError as error:
        raise explain(error, "interventions") from None
    return chosen


def _with_setting(key: str, setups: Iterable[Setup]) -> Iterator[Intervention]:
    """The interventions that have the setting `interventions.NAME`."""
    name = key.partition(".")[2]
    return (each for setup in setups for each in setup.interventions if has_setting(each, name))


def _having(key: str, setups: Iterable[Setup]) -> Intervention:
    for each in _with_setting(key, setups):
        return each
    raise InputError(f"{key}: none of the interventions has this setting")


def _setup(
    sweep: SweepFields, agent: Agent, env: Environment, changes: Mapping[str, Any], built: dict[Hashable, Any]
) -> Setup:
    """One cell, in which `changes` from its variant and the grid override everything else."""
    tables = {"agent": {"name": type(agent), **agent.given()}, "env": {"name": type(env), **env.given()}}
    interventions = interventions_of(sweep, agent, changes)
    tables["agent"].pop("interventions", None)
    for table in ("network", "optimizer"):
        own = tables["agent"].pop(table, None)
        if not agent.is_neural and (own or any(key.startswith(f"{table}.") for key in changes)):
            raise InputError(f"{table}: {agent.kind()} is tabular, and has none; give it a sweep of its own")
    if sweep.updates or sweep.data:
        tables["data"] = sweep.data.given() if sweep.data else {}
    for key, value in changes.items():
        table, _, name = key.partition(".")
        if table == "agent" and value is not None:
            displaced = agent.displaced_by(spelled(name, type(agent).model_fields) or name)
            tables["agent"] = {key: each for key, each in tables["agent"].items() if key != displaced}
    for key, value in changes.items():
        if not key.startswith(("interventions", "network.", "optimizer.")):
            tables = assigned(tables, key, value)
    tables["optimizer"] = optimizer_table(sweep.optimizer, agent, changes)
    if "data" in tables and not sweep.updates:
        raise InputError(
            "data: a fixed data set needs the budget `updates`, in place of `steps` or `episodes`"
        )
    parts = {}
    for table, settings in tables.items():
        # Many cells share each table, and a gymnax environment is slow to build.
        known_as = table, identity(settings)
        if known_as not in built:
            try:
                built[known_as] = _BUILDERS[table](settings)
            except ValidationError as error:
                raise explain(error, table) from None
        parts[table] = built[known_as]
    written, agent, env = agent, parts["agent"], parts["env"]
    spaces = env.spaces()
    if not agent.can_act(spaces):
        able = ", ".join(name for name, cls in agents.BUILT_IN.items() if cls.can_act(spaces))
        raise InputError(f"agent.name: {agent.kind()} cannot act in {env.kind()}; agents that can: {able}")
    most_steps = sweep.last_step or min((sweep.episodes or 0) * env.time_limit(), MAX_STEPS)
    network = _network(sweep, written, spaces.observation, changes, built)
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
        experience, architecture, target = setup.experience, setup.architecture(), agent.target()
    architecture.check(agent.kind(), () if target is None else target.networks)
    if max(experience.stride, experience.updates * setup.update_rows) > MAX_ROWS:
        raise InputError(
            f"agent: a rollout, and the updates after it, may each have at most {MAX_ROWS:,} rows"
        )
    # Where there is no limit at all, `Environment.check` sees whether episodes end.
    limited = sweep.episodes and env.time_limit() < MAX_STEPS
    if limited and most_steps + experience.num_envs * env.time_limit() > MAX_STEPS:
        raise InputError(
            f"episodes: {sweep.episodes:,} episodes of up to {env.time_limit():,} steps could pass the "
            f"limit of {MAX_STEPS:,} steps a run; lower it or env.max_steps_in_episode, or use `steps`"
        )
    for intervention in setup.interventions:
        try:
            intervention.check(agent, architecture.heads, experience if setup.data else agent.experience())
        except InputError as error:
            raise InputError(f"interventions: {intervention.title()}: {error}") from None
    return setup


def _network(
    sweep: SweepFields,
    agent: Agent,
    observation: Discrete | Box,
    changes: Mapping[str, Any],
    built: dict[Hashable, Any],
) -> Network:
    """Cells share it where they can, so that a user's module is imported and traced once for them all."""
    own = {key: value for key, value in changes.items() if key.startswith("network.")}
    known_as = "network", type(agent), identity(agent.network), observation, identity(own)
    if known_as not in built:
        try:
            network = Network.model_validate(network_table(sweep.network, agent, own))
        except ValidationError as error:
            raise explain(error, "network") from None
        built[known_as] = network.fitted(observation)
    return built[known_as]


def _titles(table: str, entries: Sequence[Named]) -> list[str]:
    return distinct(table, [entry.title() for entry in entries], "give each entry its own `label`")
