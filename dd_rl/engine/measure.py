"""The measurements that a run takes every `probe_every` steps, and at its end."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.engine.run import Run, State
from dd_rl.envs import FiniteEnvironment
from dd_rl.errors import InputError
from dd_rl.probes import Snapshot
from dd_rl.probes.evaluation import evaluate
from dd_rl.store.manifest import RESERVED_NAMES


class Measurement(NamedTuple):
    values: dict[str, jax.Array]
    policies: dict[str, jax.Array]  # `[state, action]` on finite environments, for the host to solve exactly
    finite: jax.Array


def measure(run: Run, state: State) -> Measurement:
    agent, learner, observations = run.agent, state.learner, state.held_out.observations
    finite_env = isinstance(run.env, FiniteEnvironment)
    model = replace(run.model(learner), tabulated=finite_env)
    online = model.functions(model.view(learner.params))
    sums, (losses, updates) = state.actor.interval.value, learner.loss.value
    names = run.statistic_names(learner, state.actor.observation)
    # Where nothing has happened these are 0 / 0, which is the NaN that we want.
    values = {"mean_return": sums[0] / sums[-1], "loss": losses / updates}
    _add(values, {name: sums[2 + index] / sums[1] for index, name in enumerate(names)}, agent.kind())
    if (value := agent.value(online, observations)) is not None:
        values["mean_value"] = value.mean()
    if (action_values := agent.action_values(online, observations)) is not None:
        values |= run.env.value_summaries(action_values)

    step, stream = state.actor.progress.steps, noise.Stream.PROBE
    key = noise.key(noise.draw(run.seed, step[None], {stream: 2})[stream][0])
    snapshot = Snapshot(agent, run.env, online, learner.params, observations, step, key)
    policies: dict[str, Any] = {}
    if finite_env:
        final: Any = agent.final_policy(online, jnp.arange(model.spaces.observation.size))
        policies["final"] = final.probabilities
        if run.setup.evaluate:
            policies["greedy"] = final.greedy().probabilities
    elif run.setup.evaluate:
        values |= evaluate(snapshot, state.held_out, run.seed)
    for probe in run.setup.probes:
        _add(values, probe.measure(snapshot), probe.kind())
    return Measurement(
        values,
        policies,
        jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(learner.params)]).all(),
    )


def _add(values: dict[str, jax.Array], new: Any, source: str) -> None:
    for name, value in new.items():
        if (
            name in values
            or name in RESERVED_NAMES
            or name.startswith(("final_", "episode_"))
            or not name.isidentifier()
        ):
            raise InputError(f"{source} measures {name!r}, which is taken or is no identifier; rename it")
        if jnp.shape(value) != ():
            raise InputError(f"{source} measures {name!r} with the shape {jnp.shape(value)}; return a scalar")
        values[name] = jnp.asarray(value, jnp.float32)
