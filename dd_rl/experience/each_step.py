"""Learning from each step as it happens, as tabular agents do."""

from __future__ import annotations

from dataclasses import dataclass

from dd_rl.deferred import jax, jnp
from dd_rl.envs import Environment, FiniteEnvironment
from dd_rl.experience.base import Experience, Memory, Transition
from dd_rl.experience.on_policy import OnPolicy


@dataclass(frozen=True, kw_only=True)
class EachStep(OnPolicy):
    """The batch is the last step; or, in an environment that asks for it, a try of every action."""

    def bound(self, env: Environment) -> Experience:
        return (
            EveryAction(env=env) if isinstance(env, FiniteEnvironment) and env.tries_every_action() else self
        )


@dataclass(frozen=True, kw_only=True)
class EveryAction(Experience):
    """Each action is tried once, independently, from the state that the agent was in."""

    env: FiniteEnvironment

    @property
    def batch_rows(self) -> int:
        return self.env.spaces().action.size

    @property
    def draws(self) -> int:
        return self.batch_rows * self.env.draws

    def sample(self, memory: Memory, rollout: Transition, choice: jax.Array, end: jax.Array) -> Transition:
        position = rollout.observation[0, 0]

        def attempt(action: jax.Array, random_bits: jax.Array) -> Transition:
            outcome = self.env.move(self.env.state_at(position), action, random_bits)
            ended = outcome.terminated, outcome.truncated
            return Transition(position, action, outcome.reward, outcome.observation, *ended)

        return jax.vmap(attempt)(jnp.arange(self.batch_rows), choice.reshape(self.batch_rows, -1))
