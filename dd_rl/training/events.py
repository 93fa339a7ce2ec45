"""The interventions' periodic events."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict

from dd_rl import noise
from dd_rl.errors import InputError
from dd_rl.experience.base import Memory, Transition
from dd_rl.interventions import Change, Intervention, Moment
from dd_rl.networks.model import Params
from dd_rl.networks.units import Units
from dd_rl.settings import divide_up
from dd_rl.training import targets
from dd_rl.training.lanes import Lanes
from dd_rl.training.learn import fed_back
from dd_rl.training.run import Run
from dd_rl.training.state import Actor, Budget, Learner, State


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


def intervene(run: Run, lanes: Lanes, budget: Budget, step: jax.Array, state: State, spacing: float) -> State:
    """Apply the events of `step`, as the run is about to go on from it.

    So the measurement at that step has seen the trained networks, and a run never ends on fresh ones.
    `spacing` is the usual number of steps between calls, which only labels the branches.
    """
    progress = state.actor.progress
    going_on = (progress.steps == step) & ~progress.finished(budget) & (step > 0)
    if progress.rounds_left is not None:
        going_on &= progress.rounds_left == 0
    trained = _Trained(
        state.learner, state.copied_target, fed_back(run, state.actor.memory), jnp.bool_(False)
    )
    for each in run.setup.interventions:
        if period := each.period():
            due = going_on & (_latest_event(each, run.experience.stride, step) == step)
            act = partial(_act, run, each, step, state.actor, trained)
            trained = lanes.when(due, act, trained, min(1, spacing / period))
    return state._replace(
        actor=state.actor._replace(memory=state.actor.memory | trained.feedback),
        learner=trained.learner,
        copied_target=trained.copied_target,
        history=None if state.history is None else state.history.forgotten(trained.changed),
    )


class _Trained(NamedTuple):
    """What events can change."""

    learner: Learner
    copied_target: Params
    feedback: Memory
    changed: jax.Array  # whether an event has changed a parameter


def _act(run: Run, intervention: Intervention, step: jax.Array, actor: Actor, trained: _Trained) -> _Trained:
    learner, model = trained.learner, run.model(trained.learner)
    change = intervention.act(_moment(run, intervention, step, actor, learner))
    _check(intervention, change, learner.params)
    returned = model.without_padding({name: dict(layers) for name, layers in change.params.items()})
    params = unflatten_dict(flatten_dict(learner.params) | flatten_dict(returned))
    differences = jax.tree.leaves(jax.tree.map(lambda new, old: (new != old).any(), params, learner.params))

    optimizer = {}
    for name, objective in run.agent.objectives().items():
        own = run.for_optimizer(run.trained_by(objective, params))
        rate = run.learning_rate(own, jnp.float32(0))
        cleared = run.for_optimizer(run.trained_by(objective, dict(change.cleared)))
        optimizer[name] = run.setup.optimizer.cleared(learner.optimizer[name], own, cleared, rate)
    learner = learner._replace(params=params, optimizer=optimizer)
    learner, copied_target = targets.renewed(run, change.renewed_layers(), learner, trained.copied_target)
    feedback = run.experience.emptied(actor.memory) if intervention.empties_buffer() else trained.feedback
    return _Trained(learner, copied_target, feedback, trained.changed | jnp.stack(differences).any())


def _moment(run: Run, intervention: Intervention, step: jax.Array, actor: Actor, learner: Learner) -> Moment:
    model, recent = run.model(learner), None
    if count := intervention.recent_rows():
        stream, experience = noise.Stream.RECENT, run.experience
        random_bits = noise.draw(run.seed, step[None], {stream: count})[stream][0]
        rows = experience.any_rows(random_bits, step, buffer_start(run, step - experience.stride))
        recent = experience.recall(actor.memory, run.no_rollout(actor.observation), rows)

    def units(name: str, batch: Transition) -> list[Units]:
        if name not in model.neural():
            return []
        if not model.settings(name).knows_its_units():
            raise InputError(
                f"interventions: {intervention.title()} acts on single units, and your module cannot "
                'say which weights lead into and out of one; use the network "mlp" or "residual"'
            )
        return model.units(name, learner.params, batch.observation, batch.action)

    return Moment(
        agent=run.agent,
        heads=model.heads,
        params=learner.params,
        fresh_params=model.initial_params(run.seed, step),
        place=model.place,
        step=step,
        key=noise.key_at(run.seed, noise.Stream.INTERVENTION, step),
        recent=recent,
        units=units,
    )


def _check(intervention: Intervention, change: Change, params: Params) -> None:
    known = flatten_dict(params)
    for path, array in flatten_dict(dict(change.params)).items():
        if path not in known or jnp.shape(array) != known[path].shape:
            raise InputError(
                f"{intervention.kind()} returns {'/'.join(path)} with the shape {jnp.shape(array)}, which "
                "is none of the parameters; nest them as `run.params` does"
            )
