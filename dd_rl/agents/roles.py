"""Picking out an agent's actor, its critic, or both."""

from collections.abc import Mapping
from typing import Annotated

from dd_rl.agents.base import Agent
from dd_rl.errors import InputError
from dd_rl.networks import Head
from dd_rl.networks.shapes import Part
from dd_rl.settings import one_of

Role = Annotated[str, one_of("actor", "critic", "both")]


def networks_of(agent: Agent, heads: Mapping[str, Part], role: str) -> list[str]:
    """The names, among `heads`, of the networks with this role. `both` is all of them."""
    if role != "both" and role not in agent.roles:
        raise InputError(f'networks: {agent.kind()} has no {role}; use "both"')
    return [name for name in heads if role == "both" or name in agent.roles[role]]


def action_critics(heads: Mapping[str, Part]) -> list[str]:
    """The networks that value a continuous action."""
    return [name for name, head in heads.items() if isinstance(head, Head) and head.takes_action]
