"""DQN and Double DQN."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, ClassVar

from dd_rl.agents.base import BatchSize, Functions, Networks, Target, TargetRate
from dd_rl.agents.families import ReplayAgent, ValueAgent
from dd_rl.agents.returns import td_target
from dd_rl.deferred import jax, jnp, optax
from dd_rl.distributions import first_best, pick
from dd_rl.experience import PrioritizedReplay, Replay, Transition
from dd_rl.networks import Head
from dd_rl.settings import Count, CountOrZero, Flag, Fraction, Whole, is_constant, one_of, whole_number
from dd_rl.spaces import Spaces


class DQN(ValueAgent, ReplayAgent):
    """Deep Q-learning, with replay and a target network.

    Args:
        target_every: Steps between the target network's moves.
        tau: The share of the way that it moves. At 1, that is a copy.
        epsilon_start: ε at the first step.
        epsilon_end: ε from `epsilon_steps` on.
        epsilon_steps: The steps over which it falls linearly.
        n_step: The steps of reward in each target.
        td_loss: "squared" for ½δ², or "huber", which is linear past ±1.
        dueling: Whether Q is a state's value plus each action's advantage.
        priority_exponent: Transitions are drawn in proportion to this power of |δ|. At 0, that is evenly.
        importance_exponent: How far the loss corrects for those priorities, from 0 to 1 for fully.
        num_envs: Copies of the environment in one run.
    """

    target_every: Count = 500
    tau: TargetRate = 1.0
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.05
    epsilon_steps: CountOrZero = 10_000
    n_step: Annotated[int, whole_number(1, 1000), Whole] = 1
    td_loss: Annotated[str, one_of("squared", "huber")] = "squared"
    dueling: Flag = False
    priority_exponent: Fraction = 0.0
    importance_exponent: Fraction = 0.4
    num_envs: BatchSize = 1

    roles: ClassVar[Mapping[str, tuple[str, ...]]] = {"critic": ("q",)}
    settings_of_methods: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "target": ("tau",),
        "heads": ("dueling",),
        "loss": ("td_loss",),
        "experience": ("n_step", "priority_exponent", "num_envs"),
    }

    def generalized(self) -> DQN:
        if type(self) not in (DQN, DoubleDQN):  # a subclass may change anything
            return self
        return EitherDQN.model_construct(**dict(self), double=float(type(self) is DoubleDQN))

    def heads(self, spaces: Spaces) -> dict[str, Head]:
        return {"q": Head(spaces.action.size, per_action=True, dueling=self.dueling)}

    def numbers(self) -> dict[str, float]:
        # `epsilon_steps` is a count, but it shapes nothing in the program.
        numbers = {**super().numbers(), "epsilon_steps": self.epsilon_steps}
        # At these values the program leaves a whole mechanism out.
        for name, off in {"tau": 1, "priority_exponent": 0}.items():
            if numbers.get(name) == off:
                del numbers[name]
        return numbers

    def experience(self) -> Replay:
        settings = self.replay_settings(self.num_envs)
        if is_constant(self.priority_exponent, 0):
            return Replay(**settings, n_step=self.n_step, gamma=self.gamma)
        return PrioritizedReplay(
            **settings,
            n_step=self.n_step,
            gamma=self.gamma,
            priority_exponent=self.priority_exponent,
            importance_exponent=self.importance_exponent,
        )

    def target(self) -> Target:
        return Target(("q",), every=self.target_every, rate=self.tau)

    def exploration(self, step: jax.Array) -> jax.Array:
        left = jnp.where(step < self.epsilon_steps, 1 - step / self.epsilon_steps, 0)
        return self.epsilon_end + left * (self.epsilon_start - self.epsilon_end)

    def action_values(self, online: Functions, observation: jax.Array) -> jax.Array:
        return online["q"](observation)

    def next_value(self, networks: Networks, observation: jax.Array) -> jax.Array:
        return networks.target["q"](observation).max(-1)

    def td_errors(self, networks: Networks, batch: Transition) -> jax.Array:
        target = td_target(batch, self.next_value(networks, batch.next_observation), self.gamma)
        return pick(networks.online["q"](batch.observation), batch.action) - target

    def loss(self, networks: Networks, batch: Transition) -> jax.Array:
        errors = self.td_errors(networks, batch)
        losses = optax.huber_loss(errors) if self.td_loss == "huber" else optax.l2_loss(errors)
        return batch.weighted(losses).mean()


class DoubleDQN(DQN):
    """DQN in which the online network picks the next action, and the target network values it."""

    def next_value(self, networks: Networks, observation: jax.Array) -> jax.Array:
        return pick(networks.target["q"](observation), first_best(networks.fixed["q"](observation)))


class EitherDQN(DQN):
    """What is compiled for a group that has runs of both.

    Args:
        double: 1 for a run of Double DQN, and 0 for one of DQN.
    """

    double: Fraction

    def kind(self) -> str:
        return "dqn or double_dqn"

    def next_value(self, networks: Networks, observation: jax.Array) -> jax.Array:
        values = networks.target["q"](observation)
        # In a lone lane this is a real branch, so DQN does not pay for the online network's pass.
        choosing = jax.lax.cond(self.double > 0, lambda: networks.fixed["q"](observation), lambda: values)
        return pick(values, first_best(choosing))
