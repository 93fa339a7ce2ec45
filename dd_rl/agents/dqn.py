"""DQN and Double DQN."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from dd_rl.agents.base import Functions, Networks, Target
from dd_rl.agents.families import ReplayAgent, ValueAgent
from dd_rl.agents.returns import td_target
from dd_rl.deferred import jax, jnp, optax
from dd_rl.distributions import pick
from dd_rl.experience import Transition
from dd_rl.networks import Head
from dd_rl.settings import Count, CountOrZero, Fraction
from dd_rl.spaces import Spaces


class DQN(ValueAgent, ReplayAgent):
    """Deep Q-learning, with uniform replay and a target network that is copied whole."""

    target_every: Count = 500
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.05
    epsilon_steps: CountOrZero = 10_000

    roles: ClassVar[Mapping[str, tuple[str, ...]]] = {"critic": ("q",)}

    def heads(self, spaces: Spaces) -> dict[str, Head]:
        return {"q": Head(spaces.action.size, per_action=True)}

    def numbers(self) -> dict[str, float]:
        # A count, but it shapes nothing in the program.
        return {**super().numbers(), "epsilon_steps": self.epsilon_steps}

    def target(self) -> Target:
        return Target(("q",), every=self.target_every)

    def exploration(self, step: jax.Array) -> jax.Array:
        left = jnp.where(step < self.epsilon_steps, 1 - step / self.epsilon_steps, 0)
        return self.epsilon_end + left * (self.epsilon_start - self.epsilon_end)

    def action_values(self, online: Functions, observation: jax.Array) -> jax.Array:
        return online["q"](observation)

    def next_value(self, networks: Networks, observation: jax.Array) -> jax.Array:
        return networks.target["q"](observation).max(-1)

    def td_errors(self, networks: Networks, batch: Transition) -> jax.Array:
        target = td_target(batch, self.next_value(networks, batch.next_observation), self.gamma)
        return pick(networks.online["q"](batch.observation), batch.action) - target

    def loss(self, networks: Networks, batch: Transition) -> jax.Array:
        return optax.l2_loss(self.td_errors(networks, batch)).mean()


class DoubleDQN(DQN):
    """DQN in which the online network picks the next action, and the target network values it."""

    def next_value(self, networks: Networks, observation: jax.Array) -> jax.Array:
        return pick(networks.target["q"](observation), networks.fixed["q"](observation).argmax(-1))
