"""One run inside the compiled program: its parts, with its own numbers traced in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import optax

from dd_rl.agents import Agent
from dd_rl.agents.base import Functions, Objective
from dd_rl.envs import Environment
from dd_rl.experience import Experience, Transition
from dd_rl.networks.model import Model, Params
from dd_rl.spaces import Discrete
from dd_rl.sweep import Setup
from dd_rl.training.state import Inputs, Learner


def is_tabulated(setup: Setup) -> bool:
    """Whether one pass over all states is less work than a pass over a batch."""
    observation = setup.env.spaces().observation
    return isinstance(observation, Discrete) and observation.size <= setup.update_rows


@dataclass(frozen=True)
class Run:
    setup: Setup
    experience: Experience
    bare_model: Model  # without the observations' scaling
    seed: jax.Array

    @staticmethod
    def of(template: Setup, inputs: Inputs) -> "Run":
        """
        Args:
            template: The setup that is compiled for the run's group.
            inputs: What tells this run from the others in it.
        """
        setup = template.with_numbers(inputs.numbers)
        env = setup.env.for_seed(inputs.seed)
        setup = replace(setup, env=env if inputs.number is None else env.for_run(inputs.number))
        model = template.model(inputs.extent, is_tabulated(template))
        return Run(setup, setup.experience, model, inputs.seed)

    @property
    def agent(self) -> Agent:
        return self.setup.agent

    @property
    def env(self) -> Environment:
        return self.setup.env

    def model(self, learner: Learner) -> Model:
        return replace(self.bare_model, normalizer=learner.normalizer)

    def networks(self, learner: Learner) -> Functions:
        model = self.model(learner)
        return model.functions(model.view(learner.params))

    def measured_model(self, learner: Learner) -> Model:
        """Measurements cover every state of an environment that can list them."""
        return replace(self.model(learner), tabulated=self.env.all_observations() is not None)

    def measured_view(self, learner: Learner) -> Params:
        return self.measured_model(learner).view(learner.params)

    @property
    def has_events(self) -> bool:
        return any(each.period() for each in self.setup.interventions)

    def extra_rounds(self, end: jax.Array) -> jax.Array | None:
        """After the rollout that ends at step `end`; None if no intervention ever asks for any."""
        counts = (each.extra_rounds(self.experience, end) for each in self.setup.interventions)
        asked = [count for count in counts if count is not None]
        return jnp.stack(asked).sum(dtype=jnp.int32) if asked else None

    def trained_by(self, objective: Objective, params: Params) -> Params:
        """The objective's own networks among `params`."""
        if objective.networks is None:
            return params
        return {name: own for name, own in params.items() if name in objective.networks}

    def for_optimizer(self, tree: Params) -> Params:
        """Parameters, or the like, in the shapes that plain flax would give, if the optimiser cares."""
        return tree if self.setup.optimizer.allows_padding() else self.bare_model.with_matrices(tree)

    def learning_rate(self, networks: Iterable[str], budget_share: jax.Array) -> Any:
        """One rate for these networks, or one for each, once `budget_share` of the budget is spent."""
        rate = self.agent.step_size(budget_share) * self.setup.optimizer.rate_factor(budget_share)
        own = self.agent.network_learning_rates()
        if not own.keys() & set(networks):
            return rate
        return {
            name: rate * (own[name] / self.agent.learning_rate) if name in own else rate for name in networks
        }

    def optimizer(self, networks: Iterable[str], budget_share: jax.Array) -> optax.GradientTransformation:
        """For an objective with these networks."""
        return self.setup.optimizer.build(self.learning_rate(networks, budget_share), self.has_events)

    def statistics(
        self, online: Functions, observation: jax.Array, action: jax.Array
    ) -> dict[str, jax.Array]:
        """The agent's and the environment's own, in a fixed order."""
        own = {**self.agent.statistics(online, observation), **self.env.statistics(observation, action)}
        return dict(sorted(own.items()))

    def statistic_names(self, learner: Learner, observation: jax.Array) -> list[str]:
        own = jax.eval_shape(lambda: self.statistics(self.networks(learner), observation, self.no_actions()))
        return ["entropy", *own]

    def no_actions(self) -> jax.Array:
        """Zeros in the shape of one step's actions."""
        spaces, envs = self.env.spaces(), self.experience.num_envs
        return jnp.zeros((envs, spaces.action.size)) if spaces.continuous else jnp.zeros(envs, jnp.int32)

    def no_rollout(self, observation: jax.Array) -> Transition:
        """Zeros in the shape of a rollout, given one step's `observation`."""
        flags = jnp.zeros(len(observation), bool)
        step = Transition(observation, self.no_actions(), jnp.float32(flags), observation, flags, flags)
        length = self.experience.rollout_steps
        return jax.tree.map(lambda field: jnp.zeros_like(field, shape=(length, *field.shape)), step)
