"""The measurements that a run takes every `probe_every` steps, and at its end."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.agents import Networks
from dd_rl.agents.base import Functions
from dd_rl.envs.base import Behaviour
from dd_rl.errors import InputError
from dd_rl.networks.model import Activity, Params
from dd_rl.probes import Probe, Snapshot
from dd_rl.probes.evaluation import evaluate
from dd_rl.probes.fit import fit_error, with_noise
from dd_rl.probes.held_out import held_out_step
from dd_rl.store.manifest import RESERVED_NAMES
from dd_rl.training.run import Run
from dd_rl.training.state import State

_LOSS_ROWS = 1024  # the most rows of a fixed data set that a probe's loss covers


class Measurement(NamedTuple):
    values: dict[str, jax.Array]
    policies: dict[str, jax.Array]  # `[state, action]` on finite environments, for the host to solve exactly
    finite: jax.Array


def measure(run: Run, state: State, on_schedule: Callable[..., Any]) -> Measurement:
    """`on_schedule(period, compute, otherwise)` serves the probes that have a period of their own."""
    agent, learner, observations = run.agent, state.learner, state.held_out.observations
    model = run.measured_model(learner)
    online = model.functions(model.view(learner.params))
    sums, (losses, updates) = state.actor.interval.value, learner.loss.value
    names = run.statistic_names(learner, state.actor.observation)
    # Where nothing has happened these are 0 / 0, which is the NaN that we want.
    values = {"mean_return": sums[0] / sums[-2], "loss": losses / updates}
    _add(values, {name: sums[2 + index] / sums[1] for index, name in enumerate(names)}, agent.kind())

    def value(observations: jax.Array) -> jax.Array | None:
        estimates = agent.value(online, observations)
        return None if estimates is None else estimates * agent.value_scale(learner.agent_memory)

    if (estimates := value(observations)) is not None:
        values["mean_value"] = estimates.mean()
    if (action_values := agent.action_values(online, observations)) is not None:
        values |= run.env.value_summaries(action_values)

    snapshot = _snapshot(run, state, online)
    policies: dict[str, Any] = {}
    if run.env.solver() is not None:
        final: Any = agent.final_policy(online, jnp.arange(model.spaces.observation.size))
        policies["final"] = final.probabilities
        if run.setup.evaluate:
            policies["greedy"] = final.greedy().probabilities
    elif run.setup.evaluate:
        values |= evaluate(snapshot, state.held_out, run.seed)
    behaviour = Behaviour(
        partial(agent.final_policy, online),
        partial(agent.action_values, online),
        value,
        agent.gamma,
    )
    values |= run.env.measure(behaviour) | run.env.counts(state.actor.env_state)
    if (data := run.experience.data_set(state.actor.memory)) is not None:
        values |= fit_error(snapshot, data)
    for probe in run.setup.probes:
        compute = jax.jit(partial(_probe, run, state, probe, snapshot))  # so that it is traced once
        if period := probe.steps_between():
            missing = jax.tree.map(lambda shape: jnp.full(shape.shape, jnp.nan), compute.eval_shape())
            found = on_schedule(period, compute, missing)
        else:
            found = compute()
        if probe.gives_way:
            found = {name: value for name, value in found.items() if name not in values}
        _add(values, found, probe.kind())
    if run.experience.acts:
        values.setdefault("mean_reward", sums[-1] / sums[1])  # a user's own keeps the name
    return Measurement(
        values,
        policies,
        jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(learner.params)]).all(),
    )


def _snapshot(run: Run, state: State, online: Functions) -> Snapshot:
    agent, learner, observations = run.agent, state.learner, state.held_out.observations
    model, step, spaces = run.measured_model(learner), state.actor.progress.steps, run.env.spaces()

    def activity(name: str) -> Activity:
        middle = jnp.full((len(observations), spaces.action_draws), 0.5)
        actions = agent.final_policy(online, observations).greedy().sample(middle)
        return model.activity(name, learner.params, observations, actions)

    key = noise.key_at(run.seed, noise.Stream.PROBE, step)
    if (data := run.experience.data_set(state.actor.memory)) is not None:  # it may have targets of its own
        batch = with_noise(
            jax.tree.map(lambda field: field[:_LOSS_ROWS], data), agent.loss_draws(spaces), key
        )
    elif any(probe.uses_loss for probe in run.setup.probes):
        rollout = held_out_step(run.env, agent, online, state.held_out, run.seed, step)
        # As the first environment's memory would have it.
        memory = jax.tree.map(lambda leaf: leaf[:1].repeat(rollout.reward.shape[1], 0), learner.agent_memory)
        rollout = agent.preprocess(rollout, memory)[0]
        batch = run.experience.whole(rollout._replace(extras=agent.extras(online, rollout)))

    def loss(params: Params) -> jax.Array:
        # A copied target is a view of the model that trains.
        target = run.model(learner).functions(state.copied_target) | model.functions(
            model.view(learner.averaged_target)
        )
        return agent.loss(Networks(model.functions(model.view(params)), online, target), batch)

    return Snapshot(agent, run.env, online, learner.params, observations, step, key, activity, loss)


def _probe(run: Run, state: State, probe: Probe, snapshot: Snapshot) -> dict[str, jax.Array]:
    def scalars(earlier: Params | None = None) -> dict[str, jax.Array]:
        networks = None if earlier is None else run.measured_model(state.learner).functions(earlier)
        values = probe.measure(replace(snapshot, earlier=networks))
        for name, value in values.items():
            if jnp.shape(value) != ():
                raise InputError(
                    f"{probe.kind()} measures {name!r} with the shape {jnp.shape(value)}; return a scalar"
                )
        return {name: jnp.asarray(value, jnp.float32) for name, value in values.items()}

    if state.history is None or not probe.update_lags():
        return scalars()
    views, kept = state.history.recall(run.setup, snapshot.step)
    # A run's last measurement may come at a step that nothing foresaw.
    stride, period = run.experience.stride, run.setup.probe_every
    foreseen = (snapshot.step % stride == 0) & (snapshot.step % period < stride)
    return {
        name: jnp.where(kept & foreseen, values, jnp.nan) for name, values in jax.vmap(scalars)(views).items()
    }


def _add(values: dict[str, jax.Array], new: Any, source: str) -> None:
    for name, value in new.items():
        if (
            name in values
            or name in RESERVED_NAMES
            or name.startswith(("final_", "episode_"))
            or not name.isidentifier()
        ):
            raise InputError(f"{source} measures {name!r}, which is taken or is no identifier; rename it")
        values[name] = value
