"""One run inside the compiled program: its parts, and its whole state."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from dd_rl import noise
from dd_rl.agents import Agent
from dd_rl.agents.base import Functions
from dd_rl.envs import Environment, FiniteEnvironment
from dd_rl.experience import Experience, Transition
from dd_rl.networks.model import Model, Params
from dd_rl.networks.normalizer import Normalizer
from dd_rl.networks.shapes import Extent
from dd_rl.probes.held_out import HeldOut, held_out
from dd_rl.spaces import Box, Discrete
from dd_rl.sweep import Setup
from dd_rl.training.history import History


class Inputs(NamedTuple):
    """All that tells the runs of one group apart."""

    seed: jax.Array
    numbers: dict[str, Any]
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
    episodes: jax.Array  # how many have ended, with none that started before them still going
    diverged: jax.Array
    rounds_left: jax.Array | None = None  # of extra updates, if an intervention makes any
    fault: jax.Array | None = None  # the environment's code, if it can break its contract

    def finished(self, budget: Budget) -> jax.Array:
        spent = (self.steps >= budget.steps) | (self.episodes >= budget.episodes)
        if self.rounds_left is not None:
            spent &= self.rounds_left == 0
        return self.diverged | spent


class Actor(NamedTuple):
    """What changes in every step. The statistics are entropy, the agent's and the environment's."""

    env_state: Any
    observation: jax.Array
    planned: jax.Array | None  # actions chosen a step early, or -1
    memory: Any
    progress: Progress
    episode: jax.Array  # [env, (return, length, *statistics)]: sums over the episode so far
    interval: Total  # (returns, steps, *statistics, episodes, rewards): sums since the last measurement
    episode_numbers: (
        jax.Array | None
    )  # [env], in the order of their starts, if that is not also of their ends


class Learner(NamedTuple):
    """What changes in every update."""

    params: Params
    optimizer: optax.OptState
    averaged_target: Params
    normalizer: Normalizer | None
    loss: Total  # (losses, updates) since the last measurement
    previous: Params | None  # the view one update ago, if an intervention looks back
    memories: tuple[Any, ...]  # each intervention's


class Extra(NamedTuple):
    """What extra rounds of updates learn from. It is kept so that they can span chunks and checkpoints."""

    rollout: Transition
    spent: jax.Array  # the share of the budget
    rounds: jax.Array


class State(NamedTuple):
    actor: Actor
    learner: Learner
    copied_target: Params  # a view, which stays fixed through a segment
    held_out: HeldOut
    measured: jax.Array  # how many multiples of `probe_every` have been measured
    history: History | None
    extra: Extra | None


def is_tabulated(setup: Setup) -> bool:
    """Whether one pass over all states is less work than a pass over a batch."""
    observation = setup.env.spaces().observation
    return isinstance(observation, Discrete) and observation.size <= setup.update_rows


@dataclass(frozen=True)
class Run:
    """A run's parts, with its own numbers traced in."""

    setup: Setup
    experience: Experience
    bare_model: Model
    seed: jax.Array

    @staticmethod
    def of(template: Setup, inputs: Inputs) -> "Run":
        setup = template.with_numbers(inputs.numbers)
        setup = replace(setup, env=setup.env.for_seed(inputs.seed))
        model = Model(
            template.network, template.heads(), template.env.spaces(), inputs.extent, is_tabulated(template)
        )
        return Run(setup, setup.experience, model, inputs.seed)

    @property
    def agent(self) -> Agent:
        return self.setup.agent

    @property
    def env(self) -> Environment:
        return self.setup.env

    def model(self, learner: Learner) -> Model:
        return replace(self.bare_model, normalizer=learner.normalizer)

    def measured_model(self, learner: Learner) -> Model:
        return replace(self.model(learner), tabulated=isinstance(self.env, FiniteEnvironment))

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

    def learning_rate(self, spent: jax.Array) -> jax.Array | float:
        rate, optimizer = self.agent.step_size(spent), self.setup.optimizer
        return rate if optimizer.schedule is None else rate * optimizer.rate_factor(spent)

    def optimizer(self, spent: jax.Array) -> optax.GradientTransformation:
        return self.setup.optimizer.build(self.learning_rate(spent), resettable=self.has_events)

    @property
    def copy_period(self) -> int | None:
        target = self.agent.target()
        return target.every if target else None

    def copied_target(self, learner: Learner) -> Params:
        target = self.agent.target()
        names = target.networks if target and target.every else ()
        return self.target_view(learner, {name: learner.params[name] for name in names})

    def target_view(self, learner: Learner, params: Params) -> Params:
        """Where an event may renew some of its layers, a target's table has its parameters beside it."""
        model = self.model(learner)
        view = model.view(params)
        if not self.has_events:
            return view
        return {
            name: {**own, "params": params[name]} if model.is_tabulated(name) else own
            for name, own in view.items()
        }

    def statistics(
        self, online: Functions, observation: jax.Array, action: jax.Array
    ) -> dict[str, jax.Array]:
        """The agent's and the environment's own, in a fixed order."""
        own = {**self.agent.statistics(online, observation), **self.env.statistics(observation, action)}
        return dict(sorted(own.items()))

    def statistic_names(self, learner: Learner, observation: jax.Array) -> list[str]:
        def statistics() -> dict[str, jax.Array]:
            model = self.model(learner)
            return self.statistics(
                model.functions(model.view(learner.params)), observation, self._no_actions()
            )

        return ["entropy", *jax.eval_shape(statistics)]

    def _no_actions(self) -> jax.Array:
        space, envs = self.env.spaces().action, self.experience.num_envs
        return jnp.zeros((envs, space.size)) if isinstance(space, Box) else jnp.zeros(envs, jnp.int32)

    def initial_state(self, logs_episodes: bool = False) -> State:
        envs, stream = self.experience.num_envs, noise.Stream.RESET
        words = noise.draw(self.seed, jnp.arange(envs), {stream: self.env.words})[stream]
        env_state, observation = jax.vmap(self.env.reset)(words)
        learner = self._initial_learner()
        zero, false = jnp.int32(0), jnp.bool_(False)
        example = Transition(
            observation[0], self._no_actions()[0], jnp.float32(0), observation[0], false, false
        )
        columns = 2 + len(self.statistic_names(learner, observation))
        memory, fault = self.experience.first_memory(example, self.env, self.seed, self.agent.gamma)
        if fault is None and self.env.faults():
            fault = zero
        extra = None if self.extra_rounds(zero) is None else self._no_extra(learner, example)
        actor = Actor(
            env_state,
            observation,
            jnp.full(envs, -1, jnp.int32) if self.experience.looks_ahead else None,
            memory,
            Progress(zero, zero, false, None if extra is None else zero, fault),
            jnp.zeros((envs, columns)),
            Total.zeros(columns + 2),
            jnp.arange(envs) if logs_episodes and envs > 1 else None,
        )
        return State(
            actor,
            learner,
            self.copied_target(learner),
            held_out(
                self.env, self.seed, self.setup.evaluate or any(each.uses_loss for each in self.setup.probes)
            ),
            zero,
            History.empty(self.setup, self.measured_view(learner)) if self.setup.lags else None,
            extra,
        )

    def _no_extra(self, learner: Learner, example: Transition) -> Extra:
        leading, model = (self.experience.rollout_steps, self.experience.num_envs), self.model(learner)
        rollout = jax.tree.map(lambda field: jnp.zeros_like(field, shape=leading + field.shape), example)
        shapes = jax.eval_shape(
            lambda: self.agent.extras(model.functions(model.view(learner.params)), rollout)
        )
        extras = jax.tree.map(jnp.zeros_like, shapes)
        return Extra(rollout._replace(extras=extras), jnp.float32(0), jnp.int32(0))

    def _initial_learner(self) -> Learner:
        params, target = self.bare_model.initial_params(self.seed), self.agent.target()
        averaged = {name: params[name] for name in target.networks} if target and not target.every else {}
        space, normalizer = self.env.spaces().observation, None
        if (
            self.agent.normalizes_observations()
            and isinstance(space, Box)
            and not self.setup.network.channels
        ):
            normalizer = Normalizer.identity(space.shape)
        interventions = self.setup.interventions
        return Learner(
            params,
            self.optimizer(jnp.float32(0)).init(params),
            averaged,
            normalizer,
            Total.zeros(2),
            self.bare_model.view(params) if any(each.looks_back for each in interventions) else None,
            tuple(each.first_memory() for each in interventions),
        )
