"""One iteration of one run: collect a rollout, then learn."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from dd_rl import noise
from dd_rl.agents import Networks
from dd_rl.agents.base import Functions
from dd_rl.engine.lanes import Lanes, select
from dd_rl.engine.run import Actor, Budget, Learner, Progress, Run
from dd_rl.experience import Transition
from dd_rl.networks.model import Params
from dd_rl.noise import Stream

Words = dict[Stream, jax.Array]


def words_needed(run: Run) -> dict[Stream, int]:
    stride = run.experience.stride
    return {
        Stream.ENVIRONMENT: stride * run.env.words,
        Stream.ACTION: stride,
        Stream.BATCH: run.experience.words,
    }


def iterate(
    run: Run,
    lanes: Lanes,
    budget: Budget,
    clock: jax.Array,
    words: Words,
    actor: Actor,
    learner: Learner,
    target: Params,
) -> tuple[Actor, Learner, jax.Array]:
    """Iteration number `clock`. Also returns the sums of the episodes that ended: `[step, env, column]`.

    A run takes part only if its own step count is the clock's. So a finished run stays frozen
    beside its neighbours, and one that is ahead of them waits.
    """
    # Acting and the loss share this view, so a tabulated network runs once in an iteration.
    view, pull_back = jax.vjp(run.model.view, learner.params)
    start, before = clock * run.experience.stride, actor.progress.steps
    actor, rollout, episodes = _collect(run, run.model.functions(view), budget, start, words, actor)
    end = start + run.experience.stride
    completed = (before < end) & (actor.progress.steps == end)

    def update() -> Learner:
        batch = run.experience.batch(actor.memory, rollout, end, words[Stream.BATCH])
        frozen = run.model.functions(target) if target else {}
        loss, gradient = jax.value_and_grad(
            lambda view: run.agent.loss(Networks(run.model.functions(view), frozen), batch)
        )(view)
        (gradient,) = pull_back(gradient)
        steps, optimizer = run.optimizer.update(gradient, learner.optimizer, learner.params)
        steps = _after_the_backward_pass(steps, gradient)
        return Learner(
            optax.apply_updates(learner.params, steps), optimizer, learner.loss.plus(jnp.stack([loss, 1.0]))
        )

    ready = run.experience.ready(end)
    if ready is None:
        # With no branch in between, XLA reuses the acting pass for the loss.
        learner = lanes.keep(completed, update(), learner)
    else:
        learner = lanes.when(completed & ready, update, learner)
    diverged = actor.progress.diverged | ~jnp.isfinite(learner.loss.value[0])
    return actor._replace(progress=actor.progress._replace(diverged=diverged)), learner, episodes


def _after_the_backward_pass(steps: Any, gradient: Params) -> Any:
    """Add a zero that depends on the whole backward pass.

    XLA can then step the weights in place. Otherwise it copies them, in case that pass still needs them.
    """
    zero = sum(0 * next(iter(layers.values()))["bias"].ravel()[0] for layers in gradient.values())
    return jax.tree.map(lambda step: step + zero, steps)


def _collect(
    run: Run, online: Functions, budget: Budget, start: jax.Array, words: Words, actor: Actor
) -> tuple[Actor, Transition, jax.Array]:
    length, envs = run.experience.rollout_steps, run.experience.num_envs
    finished_at_start = actor.progress.finished(budget)

    def step(actor: Actor, inputs: tuple[jax.Array, ...]) -> tuple[Actor, Any]:
        now, env_words, action_words = inputs
        policy = run.agent.policy(online, actor.observation, now)
        action = policy.sample(noise.uniform(action_words))
        outcome = jax.vmap(run.env.step)(actor.env_state, action, env_words)
        transition = Transition(
            actor.observation,
            action,
            outcome.reward,
            outcome.final_observation,
            outcome.terminated,
            outcome.truncated,
        )
        extra = run.agent.statistics(online, actor.observation)
        terms = jnp.stack(
            [outcome.reward, jnp.ones(envs), policy.entropy(), *(extra[name] for name in sorted(extra))], -1
        )

        progress = actor.progress
        finished = progress.finished(budget) if run.experience.stepwise else finished_at_start
        due, finite = (progress.steps == now) & ~finished, jnp.isfinite(terms).all()
        live = due & finite
        ended = live & (outcome.terminated | outcome.truncated)[:, None]
        sums = actor.episode + jnp.where(live, terms, 0)
        episodes = jnp.where(ended, sums, 0)
        interval = jnp.concatenate([episodes[:, :1], terms[:, 1:], ended], axis=-1).sum(0)
        actor = Actor(
            *select(live, (outcome.state, outcome.observation), (actor.env_state, actor.observation)),
            run.experience.remember(actor.memory, transition, now, live),
            Progress(
                progress.steps + live * envs,
                progress.episodes + ended.sum(),
                progress.diverged | (due & ~finite),
            ),
            jnp.where(ended, 0, sums),
            select(live, actor.interval.plus(interval), actor.interval),
        )
        return actor, (transition, episodes)

    step_words = [words[stream].reshape(length, envs, -1) for stream in (Stream.ENVIRONMENT, Stream.ACTION)]
    actor, (rollout, episodes) = jax.lax.scan(step, actor, (start + envs * jnp.arange(length), *step_words))
    return actor, rollout, episodes
