"""What several agents have in common."""

from __future__ import annotations

import fractions
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator

from dd_rl.agents.base import Agent, BatchSize, Functions, Networks
from dd_rl.agents.reward_scale import RewardScale
from dd_rl.deferred import jax, jnp
from dd_rl.distributions import Categorical, Gaussian
from dd_rl.experience import Replay, Transition
from dd_rl.networks import Vector
from dd_rl.settings import Count, CountOrZero, Flag, NonNegative, Positive, Real, mistake
from dd_rl.spaces import Spaces


class ValueAgent(Agent):
    """Learns action values, and acts ε-greedily on them.

    Args:
        entropy_temperature: τ for the recorded entropy of softmax(Q / τ). It does not affect learning.
    """

    entropy_temperature: Positive = 0.01

    @abstractmethod
    def action_values(self, online: Functions, observation: jax.Array) -> jax.Array: ...

    @abstractmethod
    def exploration(self, step: jax.Array) -> jax.Array | float:
        """ε after `step` environment steps."""

    def policy(self, online: Functions, observation: jax.Array, step: jax.Array) -> Categorical:
        return Categorical.epsilon_greedy(self.action_values(online, observation), self.exploration(step))

    def final_policy(self, online: Functions, observation: jax.Array) -> Categorical:
        return Categorical.epsilon_greedy(self.action_values(online, observation), 0.0)

    def statistics(self, online: Functions, observation: jax.Array) -> dict[str, jax.Array]:
        softmax = Categorical.from_logits(self.action_values(online, observation) / self.entropy_temperature)
        return {"softmax_entropy": softmax.entropy()}


def _simple_fraction(ratio: float) -> fractions.Fraction:
    """The nearest updates / steps that does not hold the policy still for long and then learn in a burst."""
    candidates = (
        fractions.Fraction(ratio).limit_denominator(10),
        fractions.Fraction(1, max(1, round(1 / ratio))),
    )
    return min(candidates, key=lambda each: abs(each - ratio))


class ReplayAgent(Agent):
    """Learns from a replay buffer: one update every `update_every` steps, or `replay_ratio` for each step.

    Args:
        batch_size: Transitions in each update.
        buffer_size: How many of the latest transitions it keeps.
        warmup_steps: Steps before the first update.
        update_every: Steps for each update.
        replay_ratio: Updates for each step, in place of `update_every`.
    """

    batch_size: BatchSize = 64
    buffer_size: Count = 10_000
    warmup_steps: CountOrZero = 1_000
    update_every: BatchSize = 4
    replay_ratio: Annotated[Real, Field(ge=0.001, le=10_000)] | None = None

    constants: ClassVar[frozenset[str]] = frozenset({"replay_ratio"})

    @model_validator(mode="after")
    def _one_rate(self) -> ReplayAgent:
        if self.replay_ratio is not None and "update_every" in self.model_fields_set:
            raise mistake(
                "replay_ratio",
                "and update_every both set how often to learn; keep one: replay_ratio is the updates "
                "for each step, and update_every the steps for each update",
            )
        if (
            self.replay_ratio
            and abs((near := _simple_fraction(self.replay_ratio)) / self.replay_ratio - 1) > 0.011
        ):
            message = f"has no short, regular schedule; the nearest that has is {float(near):.3g}"
            raise mistake("replay_ratio", message)
        return self

    def displaced_by(self, key: str) -> str | None:
        return {"update_every": "replay_ratio", "replay_ratio": "update_every"}.get(key)

    def resolved(self) -> dict[str, Any]:
        settings = super().resolved()
        if self.replay_ratio is not None:
            del settings["update_every"]
        return settings

    def experience(self) -> Replay:
        return Replay(**self.replay_settings(num_envs=1))

    def replay_settings(self, num_envs: int) -> dict[str, Any]:
        """`Replay`'s arguments for this agent, with so many environments."""
        if self.replay_ratio is None:
            updates = fractions.Fraction(num_envs, self.update_every)
        else:
            updates = num_envs * _simple_fraction(self.replay_ratio)
        return {
            "num_envs": num_envs,
            "rollout_steps": updates.denominator,
            "batches": updates.numerator,
            "batch_size": self.batch_size,
            "buffer_size": self.buffer_size,
            "warmup_steps": self.warmup_steps,
        }


class SeparateCritic(Agent):
    """Its critic's networks are not its actor's.

    Args:
        critic_learning_rate: The rate for them; by default, `learning_rate`.
    """

    critic_learning_rate: Positive | None = None

    def network_learning_rates(self) -> Mapping[str, float]:
        if self.critic_learning_rate is None:
            return {}
        return dict.fromkeys(self.roles["critic"], self.critic_learning_rate)


class SumOfTerms(Agent):
    """Its loss is the sum of its `loss_terms`."""

    def loss(self, networks: Networks, batch: Transition) -> jax.Array:
        return jnp.mean(sum(self.loss_terms(networks, batch).values()))


class ActorCritic(SumOfTerms):
    """On-policy, with a softmax over discrete actions or a Gaussian whose spread ignores the state.

    Args:
        rollout_steps: Steps of each environment before learning.
        num_envs: Copies of the environment in one run.
        entropy_coef: The weight of the entropy bonus.
        value_coef: The weight of the critic's squared error.
        normalize_rewards: Whether it learns from rewards over the running deviation of the discounted return.
    """

    rollout_steps: BatchSize = 1
    num_envs: BatchSize = 1
    entropy_coef: NonNegative = 0.0
    value_coef: NonNegative = 0.5
    normalize_rewards: Flag = False

    @classmethod
    def can_act(cls, spaces: Spaces) -> bool:
        return True

    def initial_memory(self) -> RewardScale | None:
        return RewardScale.initial(self.num_envs) if self.normalize_rewards else None

    def preprocess(self, rollout: Transition, memory: RewardScale | None) -> tuple[Transition, Any]:
        return (rollout, None) if memory is None else memory.scaled(rollout, self.gamma)

    def value_scale(self, memory: RewardScale | None) -> jax.Array | float:
        return 1.0 if memory is None else jnp.sqrt(memory.variance + 1e-8).mean()

    @staticmethod
    def spread(spaces: Spaces) -> Mapping[str, Any]:
        """The further head that continuous actions need."""
        return {"log_std": Vector(spaces.action.size)} if spaces.continuous else {}

    @staticmethod
    def distribution(online: Functions, outputs: jax.Array) -> Categorical | Gaussian:
        return (
            Gaussian(outputs, online["log_std"]())
            if "log_std" in online
            else Categorical.from_logits(outputs)
        )
