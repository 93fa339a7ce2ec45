"""Target networks.

An *averaged* target moves after updates. A *copied* one moves only between segments, so it is kept as a view:
where networks are tabulated, its table then serves many updates.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from dd_rl.interventions.base import ByLayer
from dd_rl.networks.model import Params
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.run import Run
from dd_rl.training.state import Learner


def copy_period(run: Run) -> int | None:
    """The steps between a copied target's moves."""
    target = run.agent.target()
    return None if target is None else target.every


def first_averaged(run: Run, params: Params) -> Params:
    target = run.agent.target()
    return {} if target is None or target.every else {name: params[name] for name in target.networks}


def first_copied(run: Run, learner: Learner) -> Params:
    target = run.agent.target()
    if target is None or not target.every:
        return {}
    return _view(run, learner, {name: learner.params[name] for name in target.networks})


def _view(run: Run, learner: Learner, params: Params) -> Params:
    """A table has its parameters beside it, unless it is only ever replaced whole."""
    model, target = run.model(learner), run.agent.target()
    view = model.view(params)
    if target is None or (target.is_whole_copy and not run.has_events):
        return view
    return {
        name: {**own, "params": params[name]} if model.is_tabulated(name) else own
        for name, own in view.items()
    }


def _params(run: Run, copied: Params) -> Params:
    return {name: own["params"] if run.bare_model.is_tabulated(name) else own for name, own in copied.items()}


def after_update(run: Run, lanes: Lanes, learner: Learner) -> Learner:
    """Move an averaged target, if this update is one after which it moves."""
    target, averaged = run.agent.target(), learner.averaged_target
    if target is None or not averaged:
        return learner

    def moved() -> Any:
        return optax.incremental_update(
            {name: learner.params[name] for name in averaged}, averaged, target.rate
        )

    return learner._replace(averaged_target=lanes.every(target.delay, learner.updates, moved, averaged))


def after_periods(run: Run, learner: Learner, copied: Params, periods: jax.Array | int) -> Params:
    """A copied target, once so many of its periods have passed with no update between them."""
    target = run.agent.target()
    if target is None or target.is_whole_copy:
        return first_copied(run, learner)
    online, rate = {name: learner.params[name] for name in copied}, 1 - (1 - target.rate) ** periods
    moved: Any = optax.incremental_update(online, _params(run, copied), rate)
    return _view(run, learner, moved)


def renewed(run: Run, chosen: ByLayer, learner: Learner, copied: Params) -> tuple[Learner, Params]:
    """Copy the `chosen` layers to their targets. A network with any also becomes its own previous version."""

    def with_chosen_layers(old: Params) -> Params:
        return {
            name: {
                layer: select(chosen.get(name, {}).get(layer, False), learner.params[name][layer], own)
                for layer, own in layers.items()
            }
            for name, layers in old.items()
        }

    def with_chosen_networks(new: Params, old: Params) -> Params:
        return {
            name: select(jnp.array([*chosen.get(name, {}).values()], bool).any(), new[name], own)
            for name, own in old.items()
        }

    copied = with_chosen_networks(_view(run, learner, with_chosen_layers(_params(run, copied))), copied)
    previous = learner.previous
    if previous is not None:
        previous = with_chosen_networks(run.model(learner).view(learner.params), previous)
    averaged = with_chosen_layers(learner.averaged_target)
    return learner._replace(averaged_target=averaged, previous=previous), copied
