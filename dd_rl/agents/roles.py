"""Picking out an agent's actor, its critic, or both."""

from collections.abc import Mapping
from typing import Annotated

from dd_rl.agents.base import Agent
from dd_rl.errors import InputError
from dd_rl.networks import Head
from dd_rl.networks.shapes import Part
from dd_rl.settings import one_of

Role = Annotated[str, one_of("actor", "critic", "both")]


def roles_of(agent: Agent, heads: Mapping[str, Part]) -> Mapping[str, tuple[str, ...]]:
    """Its roles; or none, if it is a subclass that has replaced the networks they name."""
    return agent.roles if all(heads.keys() & set(names) for names in agent.roles.values()) else {}


def networks_of(agent: Agent, heads: Mapping[str, Part], role: str) -> list[str]:
    """The names, among `heads`, of the networks with this role. `both` is all of them."""
    return [name for name in heads if role == "both" or name in roles_of(agent, heads).get(role, ())]


def require_role(agent: Agent, heads: Mapping[str, Part], role: str) -> None:
    if not networks_of(agent, heads, role):
        raise InputError(f'networks: {agent.kind()} has no {role}; use "both"')


def action_critics(heads: Mapping[str, Part]) -> list[str]:
    """The networks that value a continuous action."""
    return [name for name, head in heads.items() if isinstance(head, Head) and head.takes_action]
