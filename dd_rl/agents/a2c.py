"""Advantage actor-critic with a shared trunk."""

from __future__ import annotations

from dd_rl.agents.base import Agent, BatchSize, Functions, Networks
from dd_rl.agents.returns import advantages
from dd_rl.deferred import jax
from dd_rl.distributions import Categorical
from dd_rl.experience import OnPolicy, Transition
from dd_rl.networks import Head
from dd_rl.settings import NonNegative
from dd_rl.spaces import Spaces


class A2C(Agent):
    """The network's outputs are the actions' logits, then the state's value."""

    rollout_steps: BatchSize = 1
    num_envs: BatchSize = 1
    entropy_coef: NonNegative = 0.0
    value_coef: NonNegative = 0.5

    def heads(self, spaces: Spaces) -> dict[str, Head]:
        return {"actor_critic": Head(spaces.action.size + 1)}

    def experience(self) -> OnPolicy:
        return OnPolicy(rollout_steps=self.rollout_steps, num_envs=self.num_envs)

    def policy(self, online: Functions, observation: jax.Array, step: jax.Array) -> Categorical:
        return self.final_policy(online, observation)

    def final_policy(self, online: Functions, observation: jax.Array) -> Categorical:
        return Categorical.from_logits(online["actor_critic"](observation)[..., :-1])

    def value(self, online: Functions, observation: jax.Array) -> jax.Array:
        return online["actor_critic"](observation)[..., -1]

    def loss(self, networks: Networks, batch: Transition) -> jax.Array:
        outputs = networks.online["actor_critic"](batch.observation)
        policy, value = Categorical.from_logits(outputs[..., :-1]), outputs[..., -1]
        next_value = self.value(networks.online, batch.next_observation)
        advantage = advantages(batch, value, next_value, self.gamma, trace_decay=1.0)
        error = jax.lax.stop_gradient(value + advantage) - value
        actor = -policy.log_probability(batch.action) * advantage - self.entropy_coef * policy.entropy()
        return (actor + self.value_coef * error**2).mean()
