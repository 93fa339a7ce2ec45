"""One iteration of one run: collect a rollout, then learn."""

import jax
import jax.numpy as jnp

from dd_rl.experience import Transition
from dd_rl.noise import RandomBits, Stream
from dd_rl.training.collect import collect, collecting_draws
from dd_rl.training.events import buffer_start
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.learn import Learned, Round, fed_back, learning_draws
from dd_rl.training.run import Run
from dd_rl.training.state import Budget, Extra, State
from dd_rl.training.update import Viewed


def iteration_draws(run: Run) -> dict[Stream, int]:
    """The random integers that one iteration needs, by stream."""
    return collecting_draws(run) | learning_draws(run)


def is_ready(run: Run, start: jax.Array) -> jax.Array | None:
    """Whether to learn after the rollout from step `start`; None for always."""
    end, since = start + run.experience.stride, buffer_start(run, start)
    return run.experience.ready(end if since is None else end - since)


def iterate(
    run: Run, lanes: Lanes, budget: Budget, clock: jax.Array, random_bits: RandomBits, state: State
) -> tuple[State, jax.Array]:
    """Iteration number `clock`. Also returns the sums of the episodes that ended in it."""
    experience, before, learner = run.experience, state.actor.progress, state.learner
    start = clock * experience.stride
    end = start + experience.stride
    # Acting and a lone update share this view, so a tabulated network runs once in an iteration.
    viewed = Viewed.of(run, learner)
    online = run.model(learner).functions(viewed.view)
    actor, rollout, episodes = collect(run, online, budget, start, random_bits, state.actor)
    completed = (before.steps < end) & (actor.progress.steps == end)

    if experience.stepwise and experience.rollout_steps > 1 and learner.normalizer is not None:
        # A run whose budget was raised took this rollout's first steps before it stopped.
        rows = (start + jnp.arange(experience.stride)) % experience.buffer_size
        taken = experience.recall(actor.memory, rollout, rows).observation
        rollout = rollout._replace(observation=taken.reshape(rollout.observation.shape))
    rollout, agent_memory = run.agent.preprocess(rollout, learner.agent_memory)
    rollout = rollout._replace(extras=run.agent.extras(online, rollout))
    learner = learner._replace(agent_memory=select(completed, agent_memory, learner.agent_memory))
    budget_share = jnp.maximum(before.steps / budget.steps, before.episodes / budget.episodes)
    updates = Round(run, lanes, completed, actor.memory, rollout, end, buffer_start(run, start), budget_share)
    # A lone update is noted between segments instead, where a branch does not slow every step.
    unchanged = Learned(
        learner, fed_back(run, actor.memory), state.history if experience.updates > 1 else None
    )

    def learn(old: Learned) -> Learned:
        learned = updates.learn(random_bits, state.copied_target, old, viewed)
        return learned._replace(learner=lanes.keep(completed, learned.learner, old.learner))

    if (ready := is_ready(run, start)) is None:
        learned = learn(unchanged)  # with no branch in between, XLA reuses the acting pass for the loss
    elif unchanged.feedback:  # a loop of one turn or none, since a branch would copy all the priorities
        turns = lanes.any(completed & ready).astype("int32")
        learned = jax.lax.fori_loop(0, turns, lambda _, old: learn(old), unchanged)
    else:
        learned = jax.lax.cond(lanes.any(completed & ready), lambda: learn(unchanged), lambda: unchanged)
    state = state._replace(
        actor=actor._replace(memory=actor.memory | learned.feedback),
        learner=learned.learner,
        history=state.history if learned.history is None else learned.history,
    )

    if (rounds := run.extra_rounds(end)) is not None:
        rounds = jnp.where(completed, rounds, 0)
        extra = select(rounds > 0, Extra(rollout, budget_share, rounds), state.extra)
        state = state._replace(extra=extra).with_progress(rounds_left=rounds)
        completed &= rounds == 0
    return after_learning(completed, rollout, state), episodes


def after_learning(done: jax.Array, rollout: Transition, state: State) -> State:
    """`done` says whether the run has made all of its updates for this rollout."""
    learner = state.learner
    if learner.normalizer is not None:
        # Only now, so that the rollout was learned from under the scaling that it was collected with.
        normalizer = select(done, learner.normalizer.including(rollout.observation), learner.normalizer)
        state = state._replace(learner=learner._replace(normalizer=normalizer))
    return state.with_progress(diverged=state.actor.progress.diverged | ~jnp.isfinite(learner.loss.value[0]))
