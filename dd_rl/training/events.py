"""The interventions' periodic events."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict

from dd_rl import noise
from dd_rl.errors import InputError
from dd_rl.interventions import Change, Intervention, Moment
from dd_rl.interventions.base import ByLayer
from dd_rl.networks.model import Params
from dd_rl.networks.shapes import place_from_output
from dd_rl.settings import divide_up
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.run import Budget, Learner, Run, State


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
    progress = state.actor.progress
    going_on = (progress.steps == step) & ~progress.finished(budget) & (step > 0)
    if progress.rounds_left is not None:
        going_on &= progress.rounds_left == 0
    trained = _Trained(state.learner, state.copied_target, jnp.bool_(False))
    for each in run.setup.interventions:
        if each.period():
            due = going_on & (_latest_event(each, run.experience.stride, step) == step)
            trained = lanes.when(due, partial(_act, run, each, step, trained), trained)
    history = None if state.history is None else state.history.forgotten(trained.changed)
    return state._replace(learner=trained.learner, copied_target=trained.copied_target, history=history)


class _Trained(NamedTuple):
    learner: Learner
    copied_target: Params
    changed: jax.Array  # whether an event has changed a parameter


def _act(run: Run, intervention: Intervention, step: jax.Array, trained: _Trained) -> _Trained:
    learner, model = trained.learner, run.model(trained.learner)
    change = intervention.act(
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
    _check(intervention, change, learner.params)
    returned = model.without_padding({name: dict(layers) for name, layers in change.params.items()})
    params = {name: layers | returned.get(name, {}) for name, layers in learner.params.items()}
    differences = jax.tree.leaves(jax.tree.map(lambda new, old: (new != old).any(), params, learner.params))

    first_rate = run.learning_rate(jnp.float32(0))
    optimizer = run.setup.optimizer.cleared(learner.optimizer, params, change.cleared, first_rate)
    learner = learner._replace(params=params, optimizer=optimizer)
    learner, copied_target = _renew_targets(run, change.renewed_layers(), learner, trained.copied_target)
    return _Trained(learner, copied_target, trained.changed | jnp.stack(differences).any())


def _check(intervention: Intervention, change: Change, params: Params) -> None:
    known = flatten_dict(params)
    for path, array in flatten_dict(dict(change.params)).items():
        if path not in known or jnp.shape(array) != known[path].shape:
            raise InputError(
                f"{intervention.kind()} returns {'/'.join(path)} with the shape {jnp.shape(array)}, which "
                "is none of the parameters; nest them as `run.params` does"
            )


def _by_layer(chosen: ByLayer, new: Params, old: Params) -> Params:
    """`old`, with the `chosen` layers of `new`."""
    return {
        name: {
            layer: select(chosen.get(name, {}).get(layer, False), new[name][layer], own)
            for layer, own in layers.items()
        }
        for name, layers in old.items()
    }


def _renew_targets(run: Run, chosen: ByLayer, learner: Learner, copied: Params) -> tuple[Learner, Params]:
    """Copy the `chosen` layers to their targets. A network with any also becomes its own previous version."""
    model = run.model(learner)

    def if_renewed(new: Params, old: Params) -> Params:
        return {
            name: select(jnp.array([*chosen.get(name, {}).values()], bool).any(), new[name], own)
            for name, own in old.items()
        }

    targets = {name: view["params"] if model.is_tabulated(name) else view for name, view in copied.items()}
    copied = if_renewed(run.target_view(learner, _by_layer(chosen, learner.params, targets)), copied)
    learner = learner._replace(averaged_target=_by_layer(chosen, learner.params, learner.averaged_target))
    if learner.previous is not None:
        learner = learner._replace(previous=if_renewed(model.view(learner.params), learner.previous))
    return learner, copied
