"""One gradient step, for every agent."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from dd_rl.agents import Networks
from dd_rl.backends.product import narrow_by_columns
from dd_rl.experience import Transition
from dd_rl.interventions import Update
from dd_rl.networks.model import Params
from dd_rl.training.run import Learner, Run


def update(
    run: Run,
    optimizer: optax.GradientTransformation,
    learner: Learner,
    copied_target: Params,
    batch: Transition,
    reference: Transition | None,
    view: Params,
    pull_back: Callable[[Params], tuple[Params]],
) -> Learner:
    """`view` is that of the parameters, and `pull_back` takes its gradient to theirs."""
    model = run.model(learner)
    fixed, target = (
        model.functions(view),
        model.functions(copied_target | model.view(learner.averaged_target)),
    )

    def objective(view: Params, params: Params) -> tuple[jax.Array, Any]:
        networks = Networks(model.functions(view), fixed, target)
        total = run.agent.loss(networks, batch)
        loss, previous = jax.lax.stop_gradient(total), model.functions(learner.previous or {})
        memories: tuple[Any, ...] = ()
        for each, memory in zip(run.setup.interventions, learner.memories, strict=True):
            rows = each.reference_rows(run.experience)
            own = jax.tree.map(lambda field, rows=rows: field[:rows], reference)
            step = Update(run.agent, model.heads, networks, params, batch, loss, previous, own)
            penalty, memory = each.penalty(step, memory)
            total, memories = total + penalty, (*memories, memory)
        return total, (loss, memories)

    (by_view, by_params), (loss, memories) = jax.grad(objective, (0, 1), has_aux=True)(view, learner.params)
    (gradient,) = pull_back(by_view)
    if run.setup.interventions:
        gradient = optax.tree.add(gradient, model.without_padding(by_params) if model.extent else by_params)
    steps, optimizer_state = optimizer.update(gradient, learner.optimizer, learner.params)
    params: Any = optax.apply_updates(learner.params, _after_the_backward_pass(steps, gradient))
    params, optimizer_state = narrow_by_columns((params, optimizer_state))
    averaged: Any = learner.averaged_target
    if averaged and (rule := run.agent.target()):
        averaged = optax.incremental_update({name: params[name] for name in averaged}, averaged, rule.rate)
    return learner._replace(
        params=params,
        optimizer=optimizer_state,
        averaged_target=averaged,
        loss=learner.loss.plus(jnp.stack([loss, 1.0])),
        previous=learner.previous and view,
        memories=memories,
    )


def _after_the_backward_pass(steps: Any, gradient: Params) -> Any:
    """Add a zero that depends on the whole backward pass.

    XLA can then step the weights in place. Otherwise it copies them, in case that pass still needs them.
    """
    first_layers = [layers[min(layers)] for layers in gradient.values() if "output" in layers]
    zero = sum(0 * layer["bias"][0] for layer in first_layers)
    return jax.tree.map(lambda step: step + zero, steps)
