"""Everything about a run but its seed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dd_rl.agents import Agent
from dd_rl.envs import Environment
from dd_rl.experience import Experience, Replay
from dd_rl.networks import Network
from dd_rl.networks.shapes import Part, parameter_count
from dd_rl.optimizers import Optimizer
from dd_rl.probes import Probe

_BATCHED = ("agent", "env", "optimizer")


@dataclass(frozen=True)
class Setup:
    agent: Agent
    env: Environment
    network: Network
    optimizer: Optimizer
    probes: tuple[Probe, ...]
    evaluate: bool
    most_steps: int  # that the budget can take

    def heads(self) -> Mapping[str, Part]:
        return self.agent.heads(self.env.spaces())

    @cached_property
    def experience(self) -> Experience:
        experience = self.agent.experience().bound(self.env)
        if isinstance(experience, Replay):  # rows that no run can reach need no memory
            return replace(experience, buffer_size=min(experience.buffer_size, self.most_steps))
        return experience

    def parameters(self) -> int:
        return parameter_count(self.network, self.heads(), self.env.spaces())

    def numbers(self) -> dict[str, dict[str, float]]:
        """The batched settings, by table."""
        return {table: getattr(self, table).numbers() for table in _BATCHED}

    def with_numbers(self, numbers: Mapping[str, Mapping[str, Any]]) -> Setup:
        return replace(
            self, **{table: getattr(self, table).with_numbers(numbers[table]) for table in _BATCHED}
        )

    def structure(self) -> tuple[Any, ...]:
        """Equal for setups that one program serves, if it pads their networks."""
        return *(getattr(self, table).structure() for table in _BATCHED), self.network.family()
