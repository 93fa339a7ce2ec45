"""What the engine asks of an intervention."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from dd_rl.agents import Agent, Networks
from dd_rl.agents.base import Functions
from dd_rl.deferred import jax
from dd_rl.experience import Experience, Transition
from dd_rl.networks.shapes import Part
from dd_rl.settings import Named


@dataclass(frozen=True)
class Moment:
    """One run, at an intervention's event."""

    agent: Agent
    heads: Mapping[str, Part]
    params: Mapping[str, Any]  # by network, layer and array; any padding is zeros
    fresh_params: Mapping[str, Any]  # drawn anew, as the first ones were
    place: Callable[..., Any]  # of (layer) or (layer, network), among the true layers: 1 for the output layer
    step: jax.Array
    key: jax.Array
    recent: Any  # with `recent_rows`: so many transitions, drawn from the replay buffer or the latest steps
    units: Callable[[str, Transition], list[Any]]  # each hidden layer of the named network, on those rows


ByLayer = Mapping[str, Mapping[str, Any]]  # a flag for each network and layer, which may be traced


class Change(NamedTuple):
    """What an event does. Whatever it does not name stays as it is.

    Args:
        params: The new parameters, by network, layer and array. It may hold only some networks or layers.
        cleared: By network and layer, whether its optimiser starts afresh. In place of a flag, masks by array
            clear only those entries.
        renew_targets: Whether to copy the layers in `params` to their targets; or that, by network and layer.
            A network with a renewed layer also becomes its own previous version, which is CHAIN's anchor.
    """

    params: Mapping[str, Any]
    cleared: ByLayer = MappingProxyType({})
    renew_targets: bool | ByLayer = False

    def renewed_layers(self) -> ByLayer:
        if isinstance(self.renew_targets, Mapping):
            return self.renew_targets
        return {name: dict.fromkeys(layers, self.renew_targets) for name, layers in self.params.items()}


@dataclass(frozen=True)
class Update:
    """One gradient step. Gradients flow through `networks.online` and `params`."""

    agent: Agent
    heads: Mapping[str, Part]
    networks: Networks
    params: Mapping[str, Any]
    batch: Transition
    loss: jax.Array  # the agent's own, as a constant
    previous: Functions  # with `looks_back`: the networks as they were one gradient step earlier
    reference: Any  # `reference_rows` transitions, drawn independently of the batch
    states: int | None = None  # how many there are, if so few that the networks are run on all of them


class Intervention(Named):
    """Each method does nothing unless it is overridden."""

    looks_back: ClassVar[bool] = False

    def kind(self) -> str:
        from dd_rl.interventions import BUILT_IN

        return self._name_among(BUILT_IN) or super().kind()

    def check(self, agent: Agent, heads: Mapping[str, Part], experience: Experience) -> None:
        """Raise an `InputError` that starts with a key, if the settings do not suit this agent."""

    def period(self) -> int | None:
        """The steps between calls of `act`."""
        return None

    def first_step(self) -> int:
        """The step at which it first does anything."""
        return self.period() or 0

    def last_step(self) -> int | None:
        """The step past which multiples of the period are left out."""
        return None

    def act(self, run: Moment) -> Change:
        """What to change at an event."""
        return Change({})

    def recent_rows(self) -> int:
        """How many transitions `act` needs as `run.recent`."""
        return 0

    def empties_buffer(self) -> bool:
        """Whether each event also discards the transitions so far."""
        return False

    def first_memory(self) -> Any:
        """Arrays that `penalty` carries from one update to the next."""
        return ()

    def memory_from(self, params: Mapping[str, Any]) -> Any:
        """The same, for a memory that is made from the run's first `params`."""
        return self.first_memory()

    def reference_rows(self, experience: Experience) -> int:
        """How many transitions `penalty` needs as `update.reference`."""
        return 0

    def penalty(self, update: Update, memory: Any) -> tuple[jax.Array | float, Any]:
        """A term to add to the loss, and the next memory."""
        return 0.0, memory

    def extra_rounds(self, experience: Experience, end: jax.Array) -> jax.Array | None:
        """How many more times to make the updates that follow the rollout which ends at step `end`."""
        return None
