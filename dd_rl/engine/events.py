"""The interventions' periodic events."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.engine.lanes import Lanes, select
from dd_rl.engine.run import Budget, Learner, Run, State
from dd_rl.interventions import Intervention, Moment
from dd_rl.networks.model import Params
from dd_rl.networks.shapes import place_from_output
from dd_rl.settings import divide_up


def _latest_event(intervention: Intervention, stride: int, step: jax.Array) -> jax.Array:
    """The step of its latest event up to `step`, which is a rollout's end; 0 before the first."""
    period, last = intervention.period() or 1, intervention.last_step()
    multiple = (jnp.minimum(step, last) if last else step) // period * period
    return divide_up(multiple, stride) * stride


def buffer_start(run: Run, step: jax.Array) -> jax.Array | None:
    """The first step that the buffer may still hold at `step`, if an intervention empties it."""
    starts = [
        _latest_event(each, run.experience.stride, step)
        for each in run.setup.interventions
        if each.empties_buffer()
    ]
    return jnp.stack(starts).max() if starts else None


def intervene(run: Run, lanes: Lanes, budget: Budget, step: jax.Array, state: State) -> State:
    """Apply the events of `step`, as the run is about to go on from it.

    So the measurement at that step has seen the trained networks, and a run never ends on fresh ones.
    """
    progress, trained = state.actor.progress, (state.learner, state.copied_target)
    going_on = (progress.steps == step) & ~progress.finished(budget) & (step > 0)
    for each in run.setup.interventions:
        if each.period():
            due = going_on & (_latest_event(each, run.experience.stride, step) == step)
            trained = lanes.when(due, partial(_act, run, each, step, *trained), trained)
            state = state._replace(history=state.history and state.history.forgotten(due))
    return state._replace(learner=trained[0], copied_target=trained[1])


def _act(
    run: Run, intervention: Intervention, step: jax.Array, learner: Learner, copied_target: Params
) -> tuple[Learner, Params]:
    model = run.model(learner)
    changed, cleared = intervention.act(
        Moment(
            run.agent,
            model.heads,
            learner.params,
            model.initial_params(run.seed, step),
            partial(place_from_output, model.network, model.extent),
            step,
            noise.key_at(run.seed, noise.Stream.INTERVENTION, step),
        )
    )
    changed = model.without_padding(dict(changed))
    params, views = learner.params | changed, model.view(changed)

    def renewed(copies: Params, new: Params) -> Params:
        return {name: new.get(name, old) for name, old in copies.items()}

    def maybe_cleared(name: str, layer: str) -> Any:
        return select(cleared.get(name, {}).get(layer, False), first[name][layer], kept[name][layer])

    *clipping, kept = learner.optimizer  # type: ignore[misc]
    *_, first = run.optimizer(jnp.float32(0)).init(params)  # type: ignore[misc]
    optimizer = (
        *clipping,
        {name: {layer: maybe_cleared(name, layer) for layer in kept[name]} for name in kept},
    )
    learner = learner._replace(
        params=params,
        optimizer=optimizer,
        averaged_target=renewed(learner.averaged_target, changed),
        previous=learner.previous and renewed(learner.previous, views),
    )
    return learner, renewed(copied_target, views)
