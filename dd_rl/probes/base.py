"""What the engine asks of a probe."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from dd_rl.agents import Agent
from dd_rl.agents.base import Functions
from dd_rl.deferred import jax
from dd_rl.envs import Environment
from dd_rl.metric import Metric
from dd_rl.settings import Count, Named

if TYPE_CHECKING:
    from dd_rl.networks.model import Activity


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
    activity: Callable[[str], Activity]  # of the named network's hidden units, on the held-out states
    # With `uses_loss`: the agent's loss at any parameters, on held-out transitions, with today's targets.
    loss: Callable[[Any], jax.Array]
    earlier: Any = None  # with `update_lags`: the networks as they were that many updates ago


class Probe(Named):
    uses_loss: ClassVar[bool] = False
    gives_way: ClassVar[bool] = False  # to an earlier probe's variable of the same name, rather than clashing
    metrics: ClassVar[Mapping[str, Metric]] = {}  # what its variables mean, by name

    def kind(self) -> str:
        from dd_rl.probes import BUILT_IN

        return self._name_among(BUILT_IN) or super().kind()

    @abstractmethod
    def measure(self, run: Snapshot) -> Mapping[str, jax.Array]:
        """Scalars, each of which becomes a variable along `step`."""

    def steps_between(self) -> int | None:
        """The probe's own period, if it should skip some measurements."""
        return None

    def update_lags(self) -> tuple[int, ...]:
        """If there are any, `measure` applies once for each, and its variables gain the dimension `lag`."""
        return ()


class Scheduled(Probe):
    """A probe whose period is a setting."""

    every: Count | None = None

    def steps_between(self) -> int | None:
        return self.every
