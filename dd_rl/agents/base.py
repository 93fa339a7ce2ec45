"""What the engine asks of an agent."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field, model_validator

from dd_rl.deferred import jax
from dd_rl.distributions import Distribution
from dd_rl.experience import Experience, Transition
from dd_rl.metric import Metric
from dd_rl.networks import Network
from dd_rl.networks.shapes import Part
from dd_rl.optimizers import Optimizer
from dd_rl.settings import Flag, Fraction, Named, Positive, Whole, is_constant, mistake, whole_number
from dd_rl.spaces import Spaces

Functions = Mapping[str, Callable[..., "jax.Array"]]
BatchSize = Annotated[int, whole_number(1, 1_000_000), Whole]
TargetRate = Annotated[Positive, Field(le=1)]


class Networks(NamedTuple):
    """The agent's networks by name, as functions from observations to outputs."""

    online: Functions
    fixed: Functions  # the online networks, through whose parameters no gradient flows
    target: Functions  # those that the agent's `Target` names


class Target(NamedTuple):
    """Target networks, which follow the online ones.

    Args:
        networks: Their names.
        every: The steps between their moves. Without it, they move after updates.
        rate: The share of the way that they move. At 1, that is a copy.
        delay: Without `every`: they move after every so many updates.
    """

    networks: tuple[str, ...]
    every: int | None = None
    rate: float = 1.0
    delay: int = 1

    @property
    def is_whole_copy(self) -> bool:
        return is_constant(self.rate, 1)


class Objective(NamedTuple):
    """A loss with an optimiser of its own.

    Args:
        loss: A function from the networks and a batch to a scalar, as `Agent.loss` is.
        networks: The names of those that it trains; by default, all.
        every: It takes a step in every so many updates.
    """

    loss: Callable[[Networks, Transition], jax.Array]
    networks: tuple[str, ...] | None = None
    every: int = 1


class Agent(Named):
    """One run's algorithm. Observations come with leading batch axes, but never with a seed axis.

    In its methods, `online` is the networks by name, `networks` has those with their fixed and target
    versions, and `step` counts the run's environment steps.

    Args:
        learning_rate: The optimiser's.
        gamma: The discount.
        anneal_learning_rate: Whether the rate falls linearly, to zero at the end of the budget.
        normalize_observations: Whether vector observations are scaled by their running mean and variance.
        network: Overrides the sweep's table, key by key.
        optimizer: Likewise.
        interventions: Replaces the sweep's list.
        label: Its name in the results.
    """

    learning_rate: Positive = 1e-3
    gamma: Fraction = 0.99
    anneal_learning_rate: Flag = False
    normalize_observations: Flag = False
    network: Network | None = None
    optimizer: Optimizer | None = None
    interventions: Any = None

    # This agent's defaults for the two tables, under whatever the sweep sets.
    table_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    is_neural: ClassVar[bool] = True  # if not, none of the last five settings applies to it
    needs_bounds: ClassVar[bool] = False  # whether its continuous actions never leave ±1
    # The names of the networks that make up its "actor" and its "critic".
    roles: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # Settings with common names, by the method that acts on them, lest a subclass reuse one unawares.
    settings_of_methods: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    metrics: ClassVar[Mapping[str, Metric]] = {}  # what its `statistics` mean, by name

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Agent:
        """A subclass that declares and reads a `tau` of its own does not mean to move the target by it."""
        for cls in (each for each in type(self).__mro__ if not each.__module__.startswith("dd_rl.")):
            functions = [each for each in vars(cls).values() if isinstance(each, FunctionType)]
            own = inspect.get_annotations(cls).keys() & {
                name for each in functions for name in each.__code__.co_names
            }
            for method, names in self.settings_of_methods.items():
                if getattr(type(self), method).__module__.startswith("dd_rl."):
                    for name in own.intersection(names):
                        raise mistake(
                            name,
                            f"{cls.__name__} declares and uses it, but the inherited `{method}` acts on it "
                            "too; rename yours, or leave the declaration out",
                        )
        return self

    def kind(self) -> str:
        from dd_rl.agents import BUILT_IN

        return self._name_among(BUILT_IN) or super().kind()

    def generalized(self) -> Agent:
        """An agent that learns as this one does, and whose float settings can make it a related one too.

        Agents that give the same class here can share a compiled loop.
        """
        return self

    @classmethod
    def can_act(cls, spaces: Spaces) -> bool:
        return not spaces.continuous

    @abstractmethod
    def heads(self, spaces: Spaces) -> Mapping[str, Part]:
        """The agent's networks. `load_policy` calls the first."""

    @abstractmethod
    def experience(self) -> Experience:
        """Where its batches come from."""

    @abstractmethod
    def policy(self, online: Functions, observation: jax.Array, step: jax.Array) -> Distribution:
        """The policy that acts after `step` environment steps."""

    @abstractmethod
    def loss(self, networks: Networks, batch: Transition) -> jax.Array:
        """The scalar that it minimises, and that probes look at. With several objectives, the first one's."""

    def objectives(self) -> Mapping[str, Objective]:
        """The losses that each update takes a step on, in turn. The first one's value is recorded."""
        return {"all": Objective(self.loss)}

    def loss_terms(self, networks: Networks, batch: Transition) -> Mapping[str, jax.Array]:
        """If the loss is a sum: its terms for each row, with those of `roles` under their names."""
        return {}

    def ratio_limit(self) -> float | None:
        """How far from 1 it means to let an action's probability ratio move, if it sets a limit."""
        return None

    def td_errors(self, networks: Networks, batch: Transition) -> jax.Array | None:
        """Estimated values less their targets, from which come priorities, and `fit_error` on fixed data."""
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

    def initial_memory(self) -> Any:
        """Arrays `[env, ...]` that `preprocess` carries from one rollout to the next."""
        return None

    def preprocess(self, rollout: Transition, memory: Any) -> tuple[Transition, Any]:
        """The rollout `[time, env]` as an on-policy agent should learn from it, and the next memory."""
        return rollout, memory

    def value_scale(self, memory: Any) -> jax.Array | float:
        """What turns `value` into the environment's units, if `preprocess` rescales the rewards."""
        return 1.0

    def extras(self, online: Functions, rollout: Transition) -> Any:
        """Arrays `[time, env, ...]`, computed once for a rollout, for on-policy batches to carry."""
        return None

    def loss_draws(self, spaces: Spaces) -> int:
        """Uniform numbers that the loss needs for each row, as `batch.noise`."""
        return 0

    def step_size(self, spent: jax.Array) -> jax.Array | float:
        """The optimiser's learning rate once the share `spent` of the budget is gone."""
        return self.learning_rate * (1 - spent) if self.anneal_learning_rate else self.learning_rate

    def network_learning_rates(self) -> Mapping[str, float]:
        """By name, for the networks whose rate starts elsewhere than at `learning_rate`."""
        return {}

    def normalizes_observations(self) -> bool:
        return self.normalize_observations
