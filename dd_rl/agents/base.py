"""What the engine asks of an agent."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

from dd_rl.deferred import jax
from dd_rl.distributions import Distribution
from dd_rl.experience import Experience, Transition
from dd_rl.networks import Network
from dd_rl.networks.shapes import Part
from dd_rl.optimizers import Optimizer
from dd_rl.settings import Fraction, Named, Positive, Whole, whole_number
from dd_rl.spaces import Spaces

Functions = Mapping[str, Callable[..., "jax.Array"]]
BatchSize = Annotated[int, whole_number(1, 1_000_000), Whole]


class Networks(NamedTuple):
    """The agent's networks by name, as functions from observations to outputs."""

    online: Functions
    fixed: Functions  # the online networks, through whose parameters no gradient flows
    target: Functions  # those that the agent's `Target` names


class Target(NamedTuple):
    """Target networks: copied `every` so many steps, or moved by the share `rate` after each update."""

    networks: tuple[str, ...]
    every: int | None = None
    rate: float = 1.0


class Agent(Named):
    """One run's algorithm. Observations come with leading batch axes, but never with a seed axis."""

    learning_rate: Positive = 1e-3
    gamma: Fraction = 0.99
    network: Network | None = None  # overrides the sweep's, key by key
    optimizer: Optimizer | None = None
    interventions: Any = None  # replaces the sweep's list

    # This agent's defaults for the two tables, under whatever the sweep sets.
    table_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    is_neural: ClassVar[bool] = True  # if not, none of those three applies to it
    needs_bounds: ClassVar[bool] = False  # whether its continuous actions never leave ±1
    # The names of the networks that make up its "actor" and its "critic".
    roles: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def kind(self) -> str:
        from dd_rl.agents import BUILT_IN

        return self._name_among(BUILT_IN) or super().kind()

    @classmethod
    def can_act(cls, spaces: Spaces) -> bool:
        return not spaces.continuous

    @abstractmethod
    def heads(self, spaces: Spaces) -> Mapping[str, Part]:
        """The agent's networks. `load_policy` calls the first."""

    @abstractmethod
    def experience(self) -> Experience: ...

    @abstractmethod
    def policy(self, online: Functions, observation: jax.Array, step: jax.Array) -> Distribution:
        """The policy that acts after `step` environment steps."""

    @abstractmethod
    def loss(self, networks: Networks, batch: Transition) -> jax.Array: ...

    def loss_terms(self, networks: Networks, batch: Transition) -> Mapping[str, jax.Array]:
        """If the loss is a sum: its terms for each row, with those of `roles` under their names."""
        return {}

    def ratio_limit(self) -> float | None:
        """How far from 1 it means to let an action's probability ratio move, if it sets a limit."""
        return None

    def td_errors(self, networks: Networks, batch: Transition) -> jax.Array | None:
        """Estimated values less their targets, from which `fit_error` is measured on fixed data."""
        return None

    def final_policy(self, online: Functions, observation: jax.Array) -> Distribution:
        """The policy that the agent has learned, without any exploration added to it."""
        return self.policy(online, observation, jax.numpy.int32(2**31 - 1))

    def value(self, online: Functions, observation: jax.Array) -> jax.Array | None:
        """The agent's estimate of each state's value, if it has one."""
        values = self.action_values(online, observation)
        return None if values is None else values.max(-1)

    def action_values(self, online: Functions, observation: jax.Array) -> jax.Array | None:
        """Its estimate of each discrete action's value, if it has one."""
        return None

    def statistics(self, online: Functions, observation: jax.Array) -> dict[str, jax.Array]:
        """Further numbers to average over each episode and between measurements, as entropy is."""
        return {}

    def target(self) -> Target | None:
        return None

    def extras(self, online: Functions, rollout: Transition) -> Any:
        """Arrays `[time, env, ...]`, computed once for a rollout, for on-policy batches to carry."""
        return None

    def loss_draws(self, spaces: Spaces) -> int:
        """Uniform numbers that the loss needs for each row, as `batch.noise`."""
        return 0

    def step_size(self, spent: jax.Array) -> jax.Array | float:
        """The optimiser's learning rate once the share `spent` of the budget is gone."""
        return self.learning_rate

    def normalizes_observations(self) -> bool:
        return False
