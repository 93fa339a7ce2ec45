"""Advantage actor-critic with a shared trunk."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from dd_rl.agents.base import Functions, Networks
from dd_rl.agents.families import ActorCritic
from dd_rl.agents.returns import advantages
from dd_rl.deferred import jax
from dd_rl.distributions import Distribution
from dd_rl.experience import OnPolicy, Transition
from dd_rl.networks import Head
from dd_rl.spaces import Spaces


class A2C(ActorCritic):
    """Advantage actor-critic. One network gives the actions' logits or means, then the state's value."""

    roles: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "actor": ("actor_critic", "log_std"),
        "critic": ("actor_critic",),
    }

    def heads(self, spaces: Spaces) -> dict[str, Head]:
        return {"actor_critic": Head(spaces.action.size + 1, per_action=True), **self.spread(spaces)}

    def experience(self) -> OnPolicy:
        return OnPolicy(rollout_steps=self.rollout_steps, num_envs=self.num_envs)

    def policy(self, online: Functions, observation: jax.Array, step: jax.Array) -> Distribution:
        return self.distribution(online, online["actor_critic"](observation)[..., :-1])

    def value(self, online: Functions, observation: jax.Array) -> jax.Array:
        return online["actor_critic"](observation)[..., -1]

    def loss_terms(self, networks: Networks, batch: Transition) -> dict[str, jax.Array]:
        outputs = networks.online["actor_critic"](batch.observation)
        policy, value = self.distribution(networks.online, outputs[..., :-1]), outputs[..., -1]
        next_value = self.value(networks.fixed, batch.next_observation)
        advantage = advantages(batch, value, next_value, self.gamma, trace_decay=1.0)
        error = jax.lax.stop_gradient(value + advantage) - value
        actor = -policy.log_probability(batch.action) * advantage - self.entropy_coef * policy.entropy()
        return {"actor": actor, "critic": self.value_coef * error**2}
