"""What the engine asks of a probe."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dd_rl.agents import Agent
from dd_rl.agents.base import Functions
from dd_rl.deferred import jax
from dd_rl.envs import Environment
from dd_rl.settings import Named


@dataclass(frozen=True)
class Snapshot:
    """One run at a measurement."""

    agent: Agent
    env: Environment
    networks: Functions
    params: Mapping[str, Any]  # by network, layer and array; any padding is zeros
    observations: jax.Array  # of the held-out states
    step: jax.Array
    key: jax.Array  # for the probe's own random draws


class Probe(Named):
    @abstractmethod
    def measure(self, run: Snapshot) -> Mapping[str, jax.Array]:
        """Scalars, each of which becomes a variable along `step`."""
