"""Dividing rewards by the running deviation of the discounted return, as CleanRL's continuous PPO does."""

from __future__ import annotations

from typing import NamedTuple

from dd_rl.deferred import jax, jnp
from dd_rl.experience import Transition

_CLIP, _PRIOR_COUNT = 10.0, 1e-4


class RewardScale(NamedTuple):
    """Each field has an entry for each environment, which keeps its own statistics."""

    discounted_return: jax.Array
    mean: jax.Array
    variance: jax.Array
    seen: jax.Array

    @staticmethod
    def initial(envs: int) -> RewardScale:
        return RewardScale(jnp.zeros(envs), jnp.zeros(envs), jnp.ones(envs), _PRIOR_COUNT * jnp.ones(envs))

    def scaled(self, rollout: Transition, gamma: float) -> tuple[Transition, RewardScale]:
        """The rollout with its rewards scaled and clipped, and the statistics after it."""
        from dd_rl.networks.normalizer import Normalizer  # it imports JAX

        def step(scale: RewardScale, now: Transition) -> tuple[RewardScale, jax.Array]:
            total = now.reward + gamma * jnp.where(now.terminated, 0, scale.discounted_return)
            moments = Normalizer(scale.mean, scale.variance, scale.seen).including(total)
            reward = now.reward * jax.lax.rsqrt(moments.variance + 1e-8)
            return RewardScale(total, *moments), reward.clip(-_CLIP, _CLIP)

        scale, reward = jax.lax.scan(step, self, rollout)
        return rollout._replace(reward=reward), scale
