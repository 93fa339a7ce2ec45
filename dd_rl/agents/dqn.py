"""DQN and Double DQN."""

from __future__ import annotations

from dd_rl.agents.base import Agent, BatchSize, Functions, Networks
from dd_rl.agents.returns import td_target
from dd_rl.deferred import jax, jnp, optax
from dd_rl.distributions import Categorical, pick
from dd_rl.experience import Replay, Transition
from dd_rl.networks import Head
from dd_rl.settings import Count, CountOrZero, Fraction, Positive
from dd_rl.spaces import Spaces


class DQN(Agent):
    batch_size: BatchSize = 64
    buffer_size: Count = 10_000
    warmup_steps: CountOrZero = 1_000
    update_every: BatchSize = 4
    target_every: Count = 500
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.05
    epsilon_steps: CountOrZero = 10_000
    entropy_temperature: Positive = 0.01

    def heads(self, spaces: Spaces) -> dict[str, Head]:
        return {"q": Head(spaces.action.size)}

    def experience(self) -> Replay:
        return Replay(
            rollout_steps=self.update_every,
            batch_size=self.batch_size,
            buffer_size=self.buffer_size,
            warmup_steps=self.warmup_steps,
        )

    def numbers(self) -> dict[str, float]:
        # A count, but it shapes nothing in the program.
        return {**super().numbers(), "epsilon_steps": self.epsilon_steps}

    def target_period(self) -> int:
        return self.target_every

    def policy(self, online: Functions, observation: jax.Array, step: jax.Array) -> Categorical:
        left = jnp.where(step < self.epsilon_steps, 1 - step / self.epsilon_steps, 0)
        epsilon = self.epsilon_end + left * (self.epsilon_start - self.epsilon_end)
        return Categorical.epsilon_greedy(online["q"](observation), epsilon)

    def final_policy(self, online: Functions, observation: jax.Array) -> Categorical:
        return Categorical.epsilon_greedy(online["q"](observation), 0.0)

    def value(self, online: Functions, observation: jax.Array) -> jax.Array:
        return online["q"](observation).max(-1)

    def statistics(self, online: Functions, observation: jax.Array) -> dict[str, jax.Array]:
        softmax = Categorical.from_logits(online["q"](observation) / self.entropy_temperature)
        return {"softmax_entropy": softmax.entropy()}

    def next_value(self, networks: Networks, observation: jax.Array) -> jax.Array:
        return networks.target["q"](observation).max(-1)

    def loss(self, networks: Networks, batch: Transition) -> jax.Array:
        target = td_target(batch, self.next_value(networks, batch.next_observation), self.gamma)
        return optax.l2_loss(pick(networks.online["q"](batch.observation), batch.action), target).mean()


class DoubleDQN(DQN):
    """The online network picks the next action, and the target network values it."""

    def next_value(self, networks: Networks, observation: jax.Array) -> jax.Array:
        return pick(networks.target["q"](observation), networks.online["q"](observation).argmax(-1))
