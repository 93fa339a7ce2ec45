"""What several agents have in common."""

from __future__ import annotations

import fractions
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator

from dd_rl.agents.base import Agent, BatchSize, Functions, Networks
from dd_rl.deferred import jax, jnp
from dd_rl.distributions import Categorical, Gaussian
from dd_rl.experience import Replay, Transition
from dd_rl.networks import Vector
from dd_rl.settings import Count, CountOrZero, Flag, NonNegative, Positive, Real, mistake
from dd_rl.spaces import Spaces


class ValueAgent(Agent):
    """Learns action values, and acts ε-greedily on them."""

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
    """Learns from a replay buffer: one update every `update_every` steps, or `replay_ratio` for each step."""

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
        ratio = (
            _simple_fraction(self.replay_ratio)
            if self.replay_ratio
            else fractions.Fraction(1, self.update_every)
        )
        return Replay(
            rollout_steps=ratio.denominator,
            batches=ratio.numerator,
            batch_size=self.batch_size,
            buffer_size=self.buffer_size,
            warmup_steps=self.warmup_steps,
        )


class SumOfTerms(Agent):
    """Its loss is the sum of its `loss_terms`."""

    def loss(self, networks: Networks, batch: Transition) -> jax.Array:
        return jnp.mean(sum(self.loss_terms(networks, batch).values()))


class ActorCritic(SumOfTerms):
    """On-policy, with a softmax over discrete actions or a Gaussian whose spread ignores the state."""

    rollout_steps: BatchSize = 1
    num_envs: BatchSize = 1
    entropy_coef: NonNegative = 0.0
    value_coef: NonNegative = 0.5
    normalize_observations: Flag = False
    anneal_learning_rate: Flag = False

    @classmethod
    def can_act(cls, spaces: Spaces) -> bool:
        return True

    def normalizes_observations(self) -> bool:
        return self.normalize_observations

    def step_size(self, spent: jax.Array) -> jax.Array | float:
        return self.learning_rate * (1 - spent) if self.anneal_learning_rate else self.learning_rate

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
