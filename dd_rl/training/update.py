"""One update, for every agent: a gradient step for each of its objectives in turn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from dd_rl.agents import Networks
from dd_rl.agents.base import Objective
from dd_rl.backends import backend
from dd_rl.errors import InputError
from dd_rl.experience import Transition
from dd_rl.interventions import Update
from dd_rl.networks.model import Model, Params
from dd_rl.training import targets
from dd_rl.training.lanes import Lanes
from dd_rl.training.run import Run
from dd_rl.training.state import Learner


class Viewed(NamedTuple):
    """The view of some parameters, and the function that takes a gradient by it to one by them."""

    view: Params
    pull_back: Callable[[Params], tuple[Params]]

    @staticmethod
    def of(run: Run, learner: Learner) -> "Viewed":
        return Viewed(*jax.vjp(run.model(learner).view, learner.params))


@dataclass(frozen=True)
class Updater:
    """What stays the same through one update."""

    run: Run
    lanes: Lanes
    copied_target: Params
    batch: Transition
    reference: Transition | None  # the second batch, for interventions that ask for one
    budget_share: jax.Array

    def update(self, learner: Learner, viewed: Viewed) -> Learner:
        """`viewed` is of the learner's parameters as they come."""
        if learner.updates is not None:
            learner = learner._replace(updates=learner.updates + 1)
        for place, (name, objective) in enumerate(self.run.agent.objectives().items()):
            # A later objective sees what the earlier ones have done.
            step = partial(self._step, name, objective, learner, viewed if place == 0 else None)
            learner = self.lanes.every(objective.every, learner.updates, step, learner)
        return targets.after_update(self.run, self.lanes, learner)

    def networks(self, learner: Learner, view: Params) -> Networks:
        """With no gradient through any of them."""
        model = self.run.model(learner)
        target = model.functions(self.copied_target | model.view(learner.averaged_target))
        return Networks(model.functions(view), model.functions(view), target)

    def _step(self, name: str, objective: Objective, learner: Learner, viewed: Viewed | None) -> Learner:
        """Only the first objective, which is given `viewed`, records its loss and advances memories."""
        run, is_first = self.run, viewed is not None
        if viewed is None:
            viewed = Viewed.of(run, learner)
        gradient, loss, memories = self._gradient(objective, learner, viewed)
        params, gradient = run.trained_by(objective, learner.params), run.trained_by(objective, gradient)
        optimizer = run.optimizer(params, self.budget_share)
        steps, optimizer_state = optimizer.update(
            run.for_optimizer(gradient), learner.optimizer[name], run.for_optimizer(params)
        )
        steps = jax.tree.map(lambda step, array: step.reshape(array.shape), steps, params)
        stepped: Any = optax.apply_updates(params, _after_the_backward_pass(run.bare_model, steps, gradient))
        stepped, optimizer_state = backend().laid_out((stepped, optimizer_state))

        learner = learner._replace(
            params=learner.params | stepped, optimizer=learner.optimizer | {name: optimizer_state}
        )
        if learner.previous is not None:
            learner = learner._replace(previous=learner.previous | run.trained_by(objective, viewed.view))
        if is_first:
            learner = learner._replace(loss=learner.loss.plus(jnp.stack([loss, 1.0])), memories=memories)
        return learner

    def _gradient(self, objective: Objective, learner: Learner, viewed: Viewed) -> tuple[Params, Any, Any]:
        """Of the loss with its penalties. Also the loss without them, and the interventions' memories."""
        run, model = self.run, self.run.model(learner)
        fixed = self.networks(learner, viewed.view)
        previous = model.functions({} if learner.previous is None else learner.previous)
        states = model.spaces.observation.size if model.tabulated else None

        def penalised_loss(view: Params, params: Params) -> tuple[jax.Array, Any]:
            networks = fixed._replace(online=model.functions(view))
            total = objective.loss(networks, self.batch)
            if jnp.shape(total) != ():
                raise InputError(
                    f"{run.agent.kind()}'s `{getattr(objective.loss, '__name__', 'loss')}` has the shape "
                    f"{jnp.shape(total)}; return one number, such as the mean"
                )
            loss, memories = jax.lax.stop_gradient(total), []
            for each, memory in zip(run.setup.interventions, learner.memories, strict=True):
                rows = each.reference_rows(run.experience)
                reference = jax.tree.map(lambda field, rows=rows: field[:rows], self.reference)
                update = Update(
                    run.agent, model.heads, networks, params, self.batch, loss, previous, reference, states
                )
                penalty, memory = each.penalty(update, memory)
                total += penalty
                memories.append(memory)
            return total, (loss, tuple(memories))

        differentiate = jax.grad(penalised_loss, (0, 1), has_aux=True)
        (by_view, by_params), (loss, memories) = differentiate(viewed.view, learner.params)
        (gradient,) = viewed.pull_back(by_view)
        if run.setup.interventions:  # a penalty may use the parameters directly
            by_params = by_params if model.extent is None else model.without_padding(by_params)
            gradient = optax.tree.add(gradient, by_params)
        return gradient, loss, memories


def _after_the_backward_pass(model: Model, steps: Any, gradient: Params) -> Any:
    """Add a zero that depends on the whole backward pass.

    XLA can then step the weights in place. Otherwise it copies them, in case that pass still needs them.
    """
    first_layers = [gradient[name][model.layers(name)[0].name] for name in model.neural() if name in gradient]
    zero = sum(0 * jax.tree.leaves(layer)[0].ravel()[0] for layer in first_layers)
    return jax.tree.map(lambda step: step + zero, steps)
