"""Soft actor-critic."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from dd_rl.agents.base import BatchSize, Functions, Networks, Target
from dd_rl.agents.families import SumOfTerms
from dd_rl.agents.returns import td_target
from dd_rl.agents.twin_critics import CRITIC_HEADS, CRITICS, TwinCritics, both_q, least_q
from dd_rl.deferred import jax, jnp, optax
from dd_rl.distributions import Gaussian, SquashedGaussian
from dd_rl.experience import Transition
from dd_rl.networks import Head, Vector
from dd_rl.settings import Positive, Real
from dd_rl.spaces import Spaces

_LOG_STD_RANGE = (-20, 2)


class SAC(TwinCritics, SumOfTerms):
    """Soft actor-critic, with twin critics and a learned temperature. One update steps all of them.

    Args:
        initial_temperature: The first α.
        target_entropy: The entropy that α is learned to keep, for each dimension of the action.
    """

    learning_rate: Positive = 3e-4
    batch_size: BatchSize = 256
    initial_temperature: Positive = 1.0
    target_entropy: Real = -0.5

    table_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {"network": {"hidden": (256, 256)}}

    def heads(self, spaces: Spaces) -> dict[str, Head | Vector]:
        return {"actor": Head(2 * spaces.action.size), **CRITIC_HEADS, "log_temperature": Vector(1)}

    def target(self) -> Target:
        return Target(CRITICS, rate=self.tau)

    def loss_draws(self, spaces: Spaces) -> int:
        return 2 * spaces.action.size

    def final_policy(self, online: Functions, observation: jax.Array) -> SquashedGaussian:
        mean, log_std = jnp.split(online["actor"](observation), 2, axis=-1)
        return SquashedGaussian(Gaussian(mean, log_std.clip(*_LOG_STD_RANGE)))

    def policy(self, online: Functions, observation: jax.Array, step: jax.Array) -> SquashedGaussian:
        return SquashedGaussian(
            self.final_policy(online, observation).inner, uniform=step < self.warmup_steps
        )

    def value(self, online: Functions, observation: jax.Array) -> jax.Array:
        return least_q(online, observation, jnp.tanh(self.final_policy(online, observation).inner.mean))

    def _soft_value(
        self,
        networks: Networks,
        actor: Functions,
        critics: Functions,
        observation: jax.Array,
        noise: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        """And the log-probability of the action that it was estimated with."""
        temperature = self.initial_temperature * jnp.exp(networks.fixed["log_temperature"]()[0])
        action, log_probability = self.final_policy(actor, observation).sample_with_log_probability(noise)
        return least_q(critics, observation, action) - temperature * log_probability, log_probability

    def td_errors(self, networks: Networks, batch: Transition) -> jax.Array:
        online, fixed, target = networks
        next_noise = jnp.split(batch.noise, 2, axis=-1)[1]
        next_value = self._soft_value(networks, fixed, target, batch.next_observation, next_noise)[0]
        return both_q(online, batch) - td_target(batch, next_value, self.gamma)

    def loss_terms(self, networks: Networks, batch: Transition) -> dict[str, Any]:
        online, noise = networks.online, jnp.split(batch.noise, 2, axis=-1)[0]
        critic_loss = optax.l2_loss(self.td_errors(networks, batch)).sum(0)
        value, log_probability = self._soft_value(networks, online, networks.fixed, batch.observation, noise)
        excess_entropy = jax.lax.stop_gradient(-log_probability - self.target_entropy * noise.shape[-1])
        temperature_loss = online["log_temperature"]()[0] * excess_entropy
        return {"actor": -value, "critic": critic_loss, "temperature": temperature_loss}
