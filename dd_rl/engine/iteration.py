"""One iteration of one run: collect a rollout, then learn."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from dd_rl import noise
from dd_rl.agents import Networks
from dd_rl.engine.collect import collect, collecting_words
from dd_rl.engine.lanes import Lanes
from dd_rl.engine.run import Actor, Budget, Learner, Run
from dd_rl.experience import Transition
from dd_rl.networks.model import Params
from dd_rl.noise import Stream, Words


def words_needed(run: Run) -> dict[Stream, int]:
    experience = run.experience
    loss_words = experience.updates * experience.batch_rows * run.agent.loss_draws(run.env.spaces())
    return {**collecting_words(run), Stream.BATCH: experience.words, Stream.LOSS: loss_words}


def iterate(
    run: Run,
    lanes: Lanes,
    budget: Budget,
    clock: jax.Array,
    words: Words,
    actor: Actor,
    learner: Learner,
    copied_target: Params,
) -> tuple[Actor, Learner, jax.Array]:
    """Iteration number `clock`. Also returns the sums of the episodes that ended in it."""
    experience, model, before = run.experience, run.model(learner), actor.progress
    # Acting and a lone update share this view, so a tabulated network runs once in an iteration.
    viewed = jax.vjp(model.view, learner.params)
    online, start = model.functions(viewed[0]), clock * experience.stride
    actor, rollout, episodes = collect(run, online, budget, start, words, actor)
    end = start + experience.stride
    completed = (before.steps < end) & (actor.progress.steps == end)

    def learn() -> Learner:
        optimizer = run.optimizer(jnp.maximum(before.steps / budget.steps, before.episodes / budget.episodes))
        source = rollout._replace(extras=run.agent.extras(online, rollout))

        def update(learner: Learner, draws: Any, viewed: Any = None) -> tuple[Learner, None]:
            choice, loss_words = draws
            batch = experience.batch(actor.memory, source, choice)
            if loss_words.size:
                batch = batch._replace(noise=noise.uniform(loss_words).reshape(*batch.reward.shape, -1))
            viewed = viewed or jax.vjp(model.view, learner.params)
            return _update(run, optimizer, learner, copied_target, batch, *viewed), None

        loss_words = words[Stream.LOSS].reshape(
            experience.updates, words[Stream.LOSS].size // experience.updates
        )
        draws = experience.choices(words[Stream.BATCH], end), loss_words
        if experience.updates == 1:
            learned = update(learner, [each[0] for each in draws], viewed)[0]
        else:
            learned = jax.lax.scan(update, learner, draws)[0]
        # Only now, so that the rollout was learned from under the scaling that it was collected with.
        return learned._replace(
            normalizer=learner.normalizer and learner.normalizer.including(rollout.observation)
        )

    ready = experience.ready(end)
    # With no branch in between, XLA reuses the acting pass for the loss.
    learner = (
        lanes.keep(completed, learn(), learner)
        if ready is None
        else lanes.when(completed & ready, learn, learner)
    )
    diverged = actor.progress.diverged | ~jnp.isfinite(learner.loss.value[0])
    return actor._replace(progress=actor.progress._replace(diverged=diverged)), learner, episodes


def _update(
    run: Run,
    optimizer: optax.GradientTransformation,
    learner: Learner,
    copied_target: Params,
    batch: Transition,
    view: Params,
    pull_back: Callable[[Params], tuple[Params]],
) -> Learner:
    """One gradient step, for every agent."""
    model = run.model(learner)
    fixed, target = (
        model.functions(view),
        model.functions(copied_target | model.view(learner.averaged_target)),
    )
    loss, gradient = jax.value_and_grad(
        lambda view: run.agent.loss(Networks(model.functions(view), fixed, target), batch)
    )(view)
    (gradient,) = pull_back(gradient)
    steps, optimizer_state = optimizer.update(gradient, learner.optimizer, learner.params)
    params: Any = optax.apply_updates(learner.params, _after_the_backward_pass(steps, gradient))
    averaged: Any = learner.averaged_target
    if averaged and (rule := run.agent.target()):
        averaged = optax.incremental_update({name: params[name] for name in averaged}, averaged, rule.rate)
    return Learner(
        params, optimizer_state, averaged, learner.normalizer, learner.loss.plus(jnp.stack([loss, 1.0]))
    )


def _after_the_backward_pass(steps: Any, gradient: Params) -> Any:
    """Add a zero that depends on the whole backward pass.

    XLA can then step the weights in place. Otherwise it copies them, in case that pass still needs them.
    """
    first_layers = [layers[min(layers)] for layers in gradient.values() if "output" in layers]
    zero = sum(0 * layer["bias"][0] for layer in first_layers)
    return jax.tree.map(lambda step: step + zero, steps)
