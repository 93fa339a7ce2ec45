"""What the engine asks of an agent."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, NamedTuple

from dd_rl.deferred import jax
from dd_rl.distributions import Categorical
from dd_rl.experience import Experience, Transition
from dd_rl.networks import Head, Network
from dd_rl.optimizers import Optimizer
from dd_rl.settings import Fraction, Named, Positive, Whole, whole_number
from dd_rl.spaces import Discrete, Spaces

Functions = Mapping[str, Callable[..., "jax.Array"]]
BatchSize = Annotated[int, whole_number(1, 1_000_000), Whole]


class Networks(NamedTuple):
    """The agent's networks by name, as functions from observations to outputs."""

    online: Functions
    target: Functions  # carries no gradient; empty for an agent that has none


class Agent(Named):
    """One run's algorithm. Observations come with leading batch axes, but never with a seed axis."""

    learning_rate: Positive = 1e-3
    gamma: Fraction = 0.99
    network: Network | None = None  # overrides the sweep's, key by key
    optimizer: Optimizer | None = None

    def kind(self) -> str:
        from dd_rl.agents import BUILT_IN

        return next((name for name, cls in BUILT_IN.items() if cls is type(self)), super().kind())

    @classmethod
    def can_act(cls, spaces: Spaces) -> bool:
        return isinstance(spaces.action, Discrete)

    @abstractmethod
    def heads(self, spaces: Spaces) -> dict[str, Head]:
        """The agent's networks. `load_policy` calls the first."""

    @abstractmethod
    def experience(self) -> Experience: ...

    def target_period(self) -> int | None:
        """Steps between copies of the online networks to the target networks, if there are any."""
        return None

    @abstractmethod
    def policy(self, online: Functions, observation: jax.Array, step: jax.Array) -> Categorical:
        """The policy that acts after `step` environment steps."""

    @abstractmethod
    def final_policy(self, online: Functions, observation: jax.Array) -> Categorical:
        """The policy that the agent has learned, without any exploration added to it."""

    @abstractmethod
    def value(self, online: Functions, observation: jax.Array) -> jax.Array:
        """The agent's estimate of each state's value."""

    def statistics(self, online: Functions, observation: jax.Array) -> dict[str, jax.Array]:
        """Further numbers to average over each episode and between measurements, as entropy is."""
        return {}

    @abstractmethod
    def loss(self, networks: Networks, batch: Transition) -> jax.Array: ...
