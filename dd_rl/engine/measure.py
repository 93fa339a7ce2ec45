"""The measurements that a run takes every `probe_every` steps, and at its end."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from dd_rl.engine.run import Run, State
from dd_rl.envs import FiniteEnvironment


class Measurement(NamedTuple):
    values: dict[str, jax.Array]
    policy: jax.Array | None  # [state, action] on finite environments, for the host to solve exactly
    finite: jax.Array


def measure(run: Run, state: State) -> Measurement:
    params = state.learner.params
    model = replace(run.model, tabulated=isinstance(run.env, FiniteEnvironment))
    online = model.functions(model.view(params))
    sums, (losses, updates) = state.actor.interval.value, state.learner.loss.value
    names = run.statistic_names(params, state.actor.observation)
    # Where nothing has happened these are 0 / 0, which is the NaN that we want.
    values = {
        "mean_return": sums[0] / sums[-1],
        **{name: sums[2 + index] / sums[1] for index, name in enumerate(names)},
        "loss": losses / updates,
        "mean_value": run.agent.value(online, state.held_out).mean(),
    }
    policy = None
    if model.tabulated:
        policy = run.agent.final_policy(online, jnp.arange(model.spaces.observation.size)).probabilities
    return Measurement(values, policy, jnp.isfinite(values["mean_value"]))
