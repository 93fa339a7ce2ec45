"""Heavy priming (Nikishin and others, 2022)."""

from __future__ import annotations

from collections.abc import Mapping

from dd_rl.agents import Agent
from dd_rl.deferred import jax
from dd_rl.errors import InputError
from dd_rl.experience import Experience, FixedData, Replay
from dd_rl.interventions.base import Intervention
from dd_rl.networks.shapes import Part
from dd_rl.settings import Count, divide_up


class Priming(Intervention):
    """Makes `updates` more updates on the first `transitions` transitions, even during the warm-up.

    Args:
        updates: How many, rounded up to a multiple of the updates that follow a rollout.
        transitions: How many the agent has by then.
    """

    updates: Count = 100_000
    transitions: Count = 100

    def check(self, agent: Agent, heads: Mapping[str, Part], experience: Experience) -> None:
        if isinstance(experience, FixedData):
            raise InputError("transitions: a fixed data set has no first ones; use the budget `steps`")

    def first_step(self) -> int:
        return self.transitions

    def extra_rounds(self, experience: Experience, end: jax.Array) -> jax.Array:
        rollouts, rollout = divide_up(self.transitions, experience.stride), end // experience.stride
        rounds = divide_up(self.updates, experience.updates)
        if isinstance(experience, Replay):
            return rounds * (rollout == rollouts)
        # Without replay, each rollout gets its share while it is there.
        return (rounds // rollouts + (rollout <= rounds % rollouts)) * (rollout <= rollouts)
