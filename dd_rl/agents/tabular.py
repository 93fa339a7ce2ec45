"""Q-learning, SARSA, and their double forms.

A step of plain gradient descent on α·½δ² is the textbook update, so these share the neural agents' loop.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import model_validator

from dd_rl.agents.base import Functions, Networks
from dd_rl.agents.families import ValueAgent
from dd_rl.agents.returns import td_target
from dd_rl.deferred import jax, jnp
from dd_rl.distributions import running_sum
from dd_rl.experience import EachStep, Transition
from dd_rl.networks import Table
from dd_rl.settings import Fraction, Positive, Whole, mistake, whole_number
from dd_rl.spaces import Discrete, Spaces


def _of_rows(function: Callable[[jax.Array], Any], q: jax.Array, state: jax.Array, table: jax.Array) -> Any:
    """`function(q[state, table])`, computed for the tables or for the batch, whichever has fewer rows."""
    return function(q)[state, table] if q[..., 0].size < state.size else function(q[state, table])


class QLearning(ValueAgent):
    """Tabular Q-learning. An entry's nth update has the step size learning_rate / n^learning_rate_power.

    Args:
        learning_rate_power: That power; by default, the step size is constant.
        epsilon: The chance of a random action.
    """

    learning_rate: Positive = 0.1
    learning_rate_power: Fraction | None = None
    epsilon: Fraction = 0.1

    table_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "network": {"hidden": ()},
        "optimizer": {"name": "sgd"},
    }
    is_neural: ClassVar[bool] = False

    @model_validator(mode="after")
    def _first_step_is_chosen(self) -> QLearning:
        if self.learning_rate_power is not None and "learning_rate" not in self.model_fields_set:
            raise mistake(
                "learning_rate", "is needed with learning_rate_power; set it to 1 for steps of 1/n^power"
            )
        for name in ("anneal_learning_rate", "normalize_observations"):
            if getattr(self, name):
                raise mistake(name, "applies only to neural agents; remove it")
        return self

    @classmethod
    def can_act(cls, spaces: Spaces) -> bool:
        return isinstance(spaces.observation, Discrete) and not spaces.continuous

    def tables(self) -> int:
        return 1

    def heads(self, spaces: Spaces) -> dict[str, Table]:
        visits = {} if self.learning_rate_power is None else {"visits": Table(self.tables(), is_counter=True)}
        return {"q": Table(self.tables()), **visits}

    def experience(self) -> EachStep:
        return EachStep()

    def loss_draws(self, spaces: Spaces) -> int:
        return 3

    def step_size(self, spent: jax.Array) -> float:
        return 1.0  # each row has its own, in the loss

    def exploration(self, step: jax.Array) -> float:
        return self.epsilon

    def action_values(self, online: Functions, observation: jax.Array) -> jax.Array:
        return online["q"](observation).mean(-2)

    def next_value(self, fixed: Functions, batch: Transition, own: jax.Array, other: jax.Array) -> jax.Array:
        """What table `own` bootstraps from. `other` is another table, where there is one."""
        return _of_rows(lambda values: values.max(-1), fixed["q"](), batch.next_observation, own)

    def loss(self, networks: Networks, batch: Transition) -> jax.Array:
        from dd_rl.networks.products import look_up_entries  # which imports JAX

        tables = self.tables()
        own = (batch.noise[..., 0] * tables).astype(int)
        other = (own + 1 + (batch.noise[..., 1] * (tables - 1)).astype(int)) % tables
        entry = batch.observation, own, batch.action
        target = td_target(batch, self.next_value(networks.fixed, batch, own, other), self.gamma)
        errors = 0.5 * (target - look_up_entries(networks.online["q"](), entry)) ** 2

        descended = self.learning_rate * errors
        if self.learning_rate_power is not None:
            visits = look_up_entries(networks.online["visits"](), entry)
            # Descending -visits adds one to the count.
            descended = descended * (jax.lax.stop_gradient(visits) + 1) ** -self.learning_rate_power - visits
        # The value is the mean ½δ², for the record; the gradient is that of `descended`.
        return jax.lax.stop_gradient(errors.mean()) + (descended - jax.lax.stop_gradient(descended)).sum()


class DoubleQ(QLearning):
    """Tabular Double Q-learning, with any number of tables. It acts on their mean.

    Args:
        estimators: The number of tables.
    """

    estimators: Annotated[int, whole_number(2, 1024), Whole] = 2

    def tables(self) -> int:
        return self.estimators

    def next_value(self, fixed: Functions, batch: Transition, own: jax.Array, other: jax.Array) -> jax.Array:
        q, state = fixed["q"](), batch.next_observation

        def ties_so_far(values: jax.Array) -> jax.Array:
            return running_sum((values == values.max(-1, keepdims=True)).astype(int))

        ties = _of_rows(ties_so_far, q, state, own)
        chosen = (batch.noise[..., 2:] * ties[..., -1:]).astype(int)
        return q[state, other, (ties <= chosen).sum(-1)]


class Sarsa(QLearning):
    """Tabular SARSA: it bootstraps from the action that it will take next."""

    def experience(self) -> EachStep:
        return EachStep(looks_ahead=True)

    def next_value(self, fixed: Functions, batch: Transition, own: jax.Array, other: jax.Array) -> jax.Array:
        action = batch.next_action
        if action is None:  # a try of every action leads nowhere, so this is only one that it might take
            action = self.policy(fixed, batch.next_observation, jnp.int32(0)).sample(batch.noise[..., 2:])
        return fixed["q"]()[batch.next_observation, other, action]


class DoubleSarsa(Sarsa):
    """Tabular SARSA with two tables, each of which bootstraps from the other."""

    def tables(self) -> int:
        return 2
