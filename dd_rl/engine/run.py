"""One run inside the compiled program: its parts, and its whole state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from dd_rl import noise
from dd_rl.agents import Agent
from dd_rl.envs import Environment
from dd_rl.experience import Experience, Transition
from dd_rl.networks.model import Model, Params
from dd_rl.networks.trunk import Extent
from dd_rl.probes.held_out import held_out_observations
from dd_rl.spaces import Discrete
from dd_rl.sweep import Setup


class Inputs(NamedTuple):
    """All that tells the runs of one group apart."""

    seed: jax.Array
    numbers: dict[str, dict[str, jax.Array]]
    extent: Extent | None
    real: jax.Array  # false in the slots that only fill a tile


class Budget(NamedTuple):
    steps: jax.Array
    episodes: jax.Array


class Total(NamedTuple):
    """A compensated (Kahan) sum, since float32 would drift over a long interval."""

    value: jax.Array
    error: jax.Array

    @staticmethod
    def zeros(size: int) -> "Total":
        return Total(jnp.zeros(size), jnp.zeros(size))

    def plus(self, term: jax.Array) -> "Total":
        corrected = term - self.error
        value = self.value + corrected
        return Total(value, (value - self.value) - corrected)


class Progress(NamedTuple):
    steps: jax.Array
    episodes: jax.Array
    diverged: jax.Array

    def finished(self, budget: Budget) -> jax.Array:
        return self.diverged | (self.steps >= budget.steps) | (self.episodes >= budget.episodes)


class Actor(NamedTuple):
    """What changes in every step. The statistics are entropy and the agent's own."""

    env_state: Any
    observation: jax.Array
    memory: Any
    progress: Progress
    episode: jax.Array  # [env, (return, length, *statistics)]: sums over the episode so far
    interval: Total  # (returns, steps, *statistics, episodes): sums since the last measurement


class Learner(NamedTuple):
    """What changes in every update."""

    params: Params
    optimizer: optax.OptState
    loss: Total  # (losses, updates) since the last measurement


class State(NamedTuple):
    actor: Actor
    learner: Learner
    target: Params
    held_out: jax.Array
    measured: jax.Array  # how many multiples of `probe_every` have been measured


def is_tabulated(setup: Setup) -> bool:
    """Whether one pass over all states is less work than a pass over a batch."""
    observation = setup.env.spaces().observation
    return isinstance(observation, Discrete) and observation.size <= setup.agent.experience().batch_rows


@dataclass(frozen=True)
class Run:
    """A run's parts, with its own numbers traced in."""

    agent: Agent
    env: Environment
    model: Model
    experience: Experience
    optimizer: optax.GradientTransformation
    seed: jax.Array

    @staticmethod
    def of(template: Setup, inputs: Inputs) -> "Run":
        setup = template.with_numbers(inputs.numbers)
        model = Model(
            template.network, template.heads(), template.env.spaces(), inputs.extent, is_tabulated(template)
        )
        optimizer = setup.optimizer.build(setup.agent.learning_rate)
        return Run(setup.agent, setup.env, model, setup.agent.experience(), optimizer, inputs.seed)

    @cached_property
    def periods(self) -> list[int]:
        """The periods of the events that happen between iterations."""
        return [period for period in [self.agent.target_period()] if period is not None]

    def statistic_names(self, params: Params, observation: jax.Array) -> list[str]:
        def statistics() -> dict[str, jax.Array]:
            return self.agent.statistics(self.model.functions(self.model.view(params)), observation)

        return ["entropy", *sorted(jax.eval_shape(statistics))]

    def initial_state(self) -> State:
        envs, stream = self.experience.num_envs, noise.Stream.RESET
        words = noise.draw(self.seed, jnp.arange(envs), {stream: self.env.words})[stream]
        env_state, observation = jax.vmap(self.env.reset)(words)
        params = self.model.initial_params(self.seed)
        zero, false = jnp.int32(0), jnp.bool_(False)
        example = Transition(observation[0], zero, jnp.float32(0), observation[0], false, false)
        columns = 2 + len(self.statistic_names(params, observation))
        actor = Actor(
            env_state,
            observation,
            self.experience.empty_memory(example),
            Progress(zero, zero, false),
            jnp.zeros((envs, columns)),
            Total.zeros(columns + 1),
        )
        learner = Learner(params, self.optimizer.init(params), Total.zeros(2))
        target = {} if self.agent.target_period() is None else self.model.view(params)
        return State(actor, learner, target, held_out_observations(self.env, self.seed), zero)
