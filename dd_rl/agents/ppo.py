"""Proximal policy optimisation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import model_validator

from dd_rl.agents.base import BatchSize, Functions, Networks
from dd_rl.agents.families import ActorCritic, SeparateCritic
from dd_rl.agents.returns import advantages
from dd_rl.deferred import jax, jnp
from dd_rl.distributions import Categorical, Gaussian
from dd_rl.experience import Minibatches, Transition
from dd_rl.networks import Head
from dd_rl.settings import Flag, Fraction, Positive, mistake
from dd_rl.spaces import Spaces


class PPO(ActorCritic, SeparateCritic):
    """Proximal policy optimisation with the clipped objective, and separate actor and critic networks.

    Args:
        gae_lambda: The trace decay of the advantages.
        clip: How far from 1 the probability ratio may move.
        epochs: Passes over each rollout.
        minibatches: The equal parts of each pass.
        normalize_advantages: Whether to standardise them in each minibatch.
        clip_value: Whether the critic, too, gains nothing by moving more than `clip` from its old value.
    """

    learning_rate: Positive = 2e-3
    rollout_steps: BatchSize = 128
    num_envs: BatchSize = 8
    normalize_observations: Flag = True
    gae_lambda: Fraction = 0.9
    clip: Positive = 0.2
    epochs: BatchSize = 4
    minibatches: BatchSize = 4
    normalize_advantages: Flag = True
    clip_value: Flag = False

    roles: ClassVar[Mapping[str, tuple[str, ...]]] = {"actor": ("actor", "log_std"), "critic": ("critic",)}
    table_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "network": {"activation": "tanh"},
        "optimizer": {"max_grad_norm": 0.5, "eps": 1e-5},
    }

    @model_validator(mode="after")
    def _equal_minibatches(self) -> PPO:
        if (rows := self.rollout_steps * self.num_envs) % self.minibatches:
            raise mistake(
                "minibatches", f"{self.minibatches} should divide rollout_steps × num_envs, which is {rows}"
            )
        return self

    def heads(self, spaces: Spaces) -> dict[str, Head]:
        return {"actor": Head(spaces.action.size, per_action=True), "critic": Head(1), **self.spread(spaces)}

    def experience(self) -> Minibatches:
        return Minibatches(
            rollout_steps=self.rollout_steps,
            num_envs=self.num_envs,
            epochs=self.epochs,
            minibatches=self.minibatches,
        )

    def policy(self, online: Functions, observation: jax.Array, step: Any = None) -> Categorical | Gaussian:
        return self.distribution(online, online["actor"](observation))

    def value(self, online: Functions, observation: jax.Array) -> jax.Array:
        return online["critic"](observation)[..., 0]

    def extras(self, online: Functions, rollout: Transition) -> tuple[jax.Array, ...]:
        value, next_value = (
            self.value(online, rollout.observation),
            self.value(online, rollout.next_observation),
        )
        advantage = advantages(rollout, value, next_value, self.gamma, self.gae_lambda)
        return (
            self.policy(online, rollout.observation).log_probability(rollout.action),
            advantage,
            value + advantage,
        )

    def ratio_limit(self) -> float:
        return self.clip

    def loss_terms(self, networks: Networks, batch: Transition) -> dict[str, jax.Array]:
        old_log_probability, advantage, target = batch.extras
        old_value = target - advantage
        if self.normalize_advantages and len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std(ddof=1) + 1e-8)
        policy = self.policy(networks.online, batch.observation)
        ratio = jnp.exp(policy.log_probability(batch.action) - old_log_probability)
        gain = jnp.minimum(ratio * advantage, ratio.clip(1 - self.clip, 1 + self.clip) * advantage)
        value = self.value(networks.online, batch.observation)
        squared_error = (target - value) ** 2
        if self.clip_value:
            clipped = old_value + (value - old_value).clip(-self.clip, self.clip)
            squared_error = jnp.maximum(squared_error, (target - clipped) ** 2)
        entropy_bonus = self.entropy_coef * policy.entropy()
        return {"actor": -gain - entropy_bonus, "critic": self.value_coef * squared_error}
