"""Everything about a run but its seed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dd_rl.agents import Agent
from dd_rl.agents.roles import roles_of
from dd_rl.envs import Environment
from dd_rl.experience import Data, Experience, Replay
from dd_rl.identity import identity
from dd_rl.interventions import Intervention
from dd_rl.networks import Network
from dd_rl.networks.architecture import Architecture, Size
from dd_rl.networks.shapes import Extent, Part
from dd_rl.optimizers import Optimizer
from dd_rl.probes import Probe
from dd_rl.settings import divide_up

if TYPE_CHECKING:
    from dd_rl.networks.model import Model

_BATCHED = ("agent", "env", "optimizer")
_RECENT_STEPS = 256  # the fewest from which an on-policy agent draws a reference batch


@dataclass(frozen=True)
class Setup:
    """One cell of a sweep: all that its runs share, with every change from the grid and its variant made."""

    agent: Agent
    env: Environment
    network: Network
    optimizer: Optimizer
    probes: tuple[Probe, ...]
    interventions: tuple[Intervention, ...]
    evaluate: bool
    probe_every: int
    most_steps: int  # that the budget can take
    data: Data | None = None

    def heads(self) -> Mapping[str, Part]:
        return self.agent.heads(self.env.spaces())

    @cached_property
    def experience(self) -> Experience:
        experience = self.agent.experience().bound(self.env)
        if self.data:
            return self.data.instead_of(experience, self.env, self.agent.kind())
        if isinstance(experience, Replay):
            if experience.num_envs > 1:  # the others go on while the budget's last episode does
                return experience
            # Rows that no run can reach need no memory.
            return replace(experience, buffer_size=min(experience.buffer_size, self.most_steps))
        if any(each.reference_rows(experience) or each.recent_rows() for each in self.interventions):
            steps = max(experience.rollout_steps, divide_up(_RECENT_STEPS, experience.num_envs))
            return replace(experience, buffer_size=steps * experience.num_envs)
        return experience

    @property
    def reference_rows(self) -> int:
        return max((each.reference_rows(self.experience) for each in self.interventions), default=0)

    @property
    def update_rows(self) -> int:
        return self.experience.batch_rows + self.reference_rows

    @property
    def lags(self) -> tuple[int, ...]:
        return max((tuple(probe.update_lags()) for probe in self.probes), default=())

    def architecture(self) -> Architecture:
        """What is known of the networks without their parameters, and without JAX."""
        heads = self.heads()
        return Architecture(self.network, heads, self.env.spaces(), roles=roles_of(self.agent, heads))

    def model(self, extent: Extent | None = None, tabulated: bool = False) -> Model:
        """The networks as functions.

        Args:
            extent: The run's true sizes, if `network` is padded.
            tabulated: Whether a view of the parameters holds the outputs for every state.
        """
        from dd_rl.networks.model import Model

        known = self.architecture()
        return Model(known.network, known.heads, known.spaces, extent, tabulated, roles=known.roles)

    @cached_property
    def size(self) -> Size:
        return self.architecture().size()

    def parameters(self) -> int:
        return self.size.parameters

    def numbers(self) -> dict[str, Any]:
        """The batched settings, by table."""
        tables = {table: getattr(self, table).numbers() for table in _BATCHED}
        return {**tables, "interventions": [each.numbers() for each in self.interventions]}

    def with_numbers(self, numbers: Mapping[str, Any]) -> Setup:
        """This setup with other batched settings, such as traced ones. `numbers` are as `numbers()` gives."""
        pairs = zip(self.interventions, numbers["interventions"], strict=True)
        return replace(
            self,
            interventions=tuple(each.with_numbers(own) for each, own in pairs),
            **{table: getattr(self, table).with_numbers(numbers[table]) for table in _BATCHED},
        )

    @property
    def is_observed(self) -> bool:
        """Whether a user's intervention or probe sees its agent and its parameters as they are compiled."""
        parts = *self.interventions, *self.probes
        return any(not type(each).__module__.startswith("dd_rl.") for each in parts)

    @cached_property
    def generalized(self) -> Setup:
        """The form in which it can share a loop with related agents' setups."""
        return self if self.is_observed else replace(self, agent=self.agent.generalized())

    def structure(self) -> tuple[Any, ...]:
        """Equal for setups that one program serves, if it pads their networks."""
        parts = *(getattr(self, table) for table in _BATCHED), *self.interventions
        family = self.network.family() if self.optimizer.allows_padding() else self.network.structure()
        return *(part.structure() for part in parts), family, identity(self.data)
