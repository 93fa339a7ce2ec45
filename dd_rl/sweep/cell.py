"""One cell of a sweep: its tables after all changes, built and checked against each other."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from pydantic import ValidationError

from dd_rl import agents
from dd_rl.agents import Agent
from dd_rl.envs import Environment
from dd_rl.envs.wrappers import wrapped
from dd_rl.errors import InputError
from dd_rl.experience import Data
from dd_rl.identity import identity
from dd_rl.interventions import Intervention
from dd_rl.networks import Network
from dd_rl.optimizers import Optimizer
from dd_rl.plugins import users_code
from dd_rl.probes.plasticity import with_norms
from dd_rl.settings import MAX_STEPS, explain, spelled
from dd_rl.sweep.entries import agent_from, env_from
from dd_rl.sweep.fields import SweepFields
from dd_rl.sweep.lists import INTERVENTIONS
from dd_rl.sweep.network_table import network_table
from dd_rl.sweep.optimizer_table import optimizer_table
from dd_rl.sweep.setup import Setup
from dd_rl.sweep.tables import assigned

MAX_ROWS = 10_000_000  # collected, or learned from, in one iteration
_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "agent": agent_from,
    "env": lambda table: wrapped(env_from(table)),
    "optimizer": lambda table: Optimizer.model_validate(table).checked(),
    "data": Data.model_validate,
}


def build_setup(
    sweep: SweepFields, agent: Agent, env: Environment, changes: Mapping[str, Any], built: dict[Hashable, Any]
) -> Setup:
    """Everything about the runs of one cell.

    Args:
        sweep: As it was written.
        agent: The cell's entry among its agents.
        env: The cell's entry among its environments.
        changes: From its variant and the grid, by dotted key. They override everything else.
        built: What earlier cells have built, for later ones to share. It is added to.
    """
    interventions = interventions_of(sweep, agent, changes)
    parts = {}
    for table, settings in _tables(sweep, agent, env, changes).items():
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
    with users_code(f"setting up {agent.kind()}"):
        can_act = agent.can_act(spaces)
    if not can_act:
        able = ", ".join(name for name, cls in agents.BUILT_IN.items() if cls.can_act(spaces))
        raise InputError(f"agent.name: {agent.kind()} cannot act in {env.kind()}; agents that can: {able}")
    most_steps = sweep.last_step or min((sweep.episodes or 0) * env.time_limit(), MAX_STEPS)
    network = _network(sweep, written, env, changes, built)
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
    _check(sweep, setup)
    return setup


def _tables(sweep: SweepFields, agent: Agent, env: Environment, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the cell's agent, environment, optimiser and any data set."""
    tables = {"agent": {"name": type(agent), **agent.given()}, "env": {"name": type(env), **env.given()}}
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
    return tables


def _check(sweep: SweepFields, setup: Setup) -> None:
    """Refuse parts that cannot work together."""
    agent, env = setup.agent, setup.env
    with users_code(f"setting up {agent.kind()}"):
        experience, architecture, target = setup.experience, setup.architecture(), agent.target()
    architecture.check(agent.kind(), () if target is None else target.networks)
    if max(experience.stride, experience.updates * setup.update_rows) > MAX_ROWS:
        raise InputError(
            f"agent: a rollout, and the updates after it, may each have at most {MAX_ROWS:,} rows"
        )
    # Where there is no limit at all, `Environment.check` sees whether episodes end.
    limited = sweep.episodes and env.time_limit() < MAX_STEPS
    if limited and setup.most_steps + experience.num_envs * env.time_limit() > MAX_STEPS:
        raise InputError(
            f"episodes: {sweep.episodes:,} episodes of up to {env.time_limit():,} steps could pass the "
            f"limit of {MAX_STEPS:,} steps a run; lower it or env.max_steps_in_episode, or use `steps`"
        )
    for intervention in setup.interventions:
        try:
            intervention.check(agent, architecture.heads, experience if setup.data else agent.experience())
        except InputError as error:
            raise InputError(f"interventions: {intervention.title()}: {error}") from None


def _network(
    sweep: SweepFields,
    agent: Agent,
    env: Environment,
    changes: Mapping[str, Any],
    built: dict[Hashable, Any],
) -> Network:
    """Cells share it where they can, so that a user's module is imported and traced once for them all."""
    own = {key: value for key, value in changes.items() if key.startswith("network.")}
    observation, usual = env.spaces().observation, env.default_network()
    known_as = "network", type(agent), identity(agent.network), observation, identity([own, usual])
    if known_as not in built:
        try:
            network = Network.model_validate(network_table(sweep.network, agent, own, usual))
        except ValidationError as error:
            raise explain(error, "network") from None
        built[known_as] = network.fitted(observation)
    return built[known_as]


def interventions_of(
    sweep: SweepFields, agent: Agent, changes: Mapping[str, Any] = {}
) -> tuple[Intervention, ...]:
    """The list in the changes, else the agent's, else the sweep's.

    Args:
        sweep: As it was written.
        agent: One of its agents.
        changes: A cell's, from its variant and the grid. They may also set the interventions' settings.
    """
    own = changes.get("interventions", agent.interventions)
    if own is None:
        own = sweep.interventions if agent.is_neural else ()
    chosen = changed_interventions(own, changes)
    if chosen and not agent.is_neural:
        raise InputError(
            f"interventions: {agent.kind()} is tabular, and takes none; give it a sweep of its own"
        )
    return chosen


def changed_interventions(entries: Any, changes: Mapping[str, Any]) -> tuple[Intervention, ...]:
    """The interventions for `entries`, with each `interventions.NAME` among the `changes` set."""
    try:
        chosen = INTERVENTIONS.built(entries)
        for key, value in changes.items():
            table, _, name = key.partition(".")
            if table == "interventions" and name:
                chosen = INTERVENTIONS.with_setting(chosen, name, value)
    except ValidationError as error:
        raise explain(error, "interventions") from None
    return chosen
