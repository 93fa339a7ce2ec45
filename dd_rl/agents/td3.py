"""Twin delayed deep deterministic policy gradient (Fujimoto and others, 2018)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from dd_rl.agents.base import BatchSize, Functions, Networks, Objective, Target
from dd_rl.agents.returns import td_target
from dd_rl.agents.twin_critics import CRITIC_HEADS, CRITICS, TwinCritics, both_q, least_q
from dd_rl.deferred import jax, jnp, optax
from dd_rl.distributions import ClippedGaussian, Gaussian, normal
from dd_rl.experience import Transition
from dd_rl.networks import Head
from dd_rl.settings import Count, NonNegative, Positive
from dd_rl.spaces import Spaces


class TD3(TwinCritics):
    """A deterministic actor, which learns less often than its twin critics.

    Args:
        policy_delay: The actor and all the targets move in every so many updates.
        exploration_noise: The deviation of the noise on the actions that it takes.
        target_noise: That on the target actor's actions.
        target_noise_clip: The most that the latter may be.
    """

    batch_size: BatchSize = 100
    policy_delay: Count = 2
    exploration_noise: Positive = 0.1
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5

    table_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {"network": {"hidden": (400, 300)}}

    def heads(self, spaces: Spaces) -> dict[str, Head]:
        return {"actor": Head(spaces.action.size), **CRITIC_HEADS}

    def target(self) -> Target:
        return Target(("actor", *CRITICS), rate=self.tau, delay=self.policy_delay)

    def objectives(self) -> dict[str, Objective]:
        return {
            "critic": Objective(self.loss, CRITICS),
            "actor": Objective(self.actor_loss, ("actor",), every=self.policy_delay),
        }

    def loss_draws(self, spaces: Spaces) -> int:
        return spaces.action.size

    def action(self, online: Functions, observation: jax.Array) -> jax.Array:
        return jnp.tanh(online["actor"](observation))

    def final_policy(self, online: Functions, observation: jax.Array) -> Gaussian:
        """With the exploration's spread, so that two can be compared. Evaluation takes its mean."""
        return Gaussian(self.action(online, observation), jnp.log(self.exploration_noise))

    def policy(self, online: Functions, observation: jax.Array, step: jax.Array) -> ClippedGaussian:
        return ClippedGaussian(self.final_policy(online, observation), uniform=step < self.warmup_steps)

    def value(self, online: Functions, observation: jax.Array) -> jax.Array:
        return least_q(online, observation, self.action(online, observation))

    def td_errors(self, networks: Networks, batch: Transition) -> jax.Array:
        noise = (self.target_noise * normal(batch.noise)).clip(
            -self.target_noise_clip, self.target_noise_clip
        )
        next_action = (self.action(networks.target, batch.next_observation) + noise).clip(-1, 1)
        next_value = least_q(networks.target, batch.next_observation, next_action)
        return both_q(networks.online, batch) - td_target(batch, next_value, self.gamma)

    def loss_terms(self, networks: Networks, batch: Transition) -> dict[str, jax.Array]:
        action = self.action(networks.online, batch.observation)
        return {
            "actor": -networks.fixed[CRITICS[0]](batch.observation, action)[..., 0],
            "critic": optax.l2_loss(self.td_errors(networks, batch)).sum(0),
        }

    def loss(self, networks: Networks, batch: Transition) -> jax.Array:
        return self.loss_terms(networks, batch)["critic"].mean()

    def actor_loss(self, networks: Networks, batch: Transition) -> jax.Array:
        return self.loss_terms(networks, batch)["actor"].mean()
