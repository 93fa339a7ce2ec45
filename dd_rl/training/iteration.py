"""One iteration of one run: collect a rollout, then learn."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.experience import Transition
from dd_rl.networks.model import Params
from dd_rl.noise import Stream, Words
from dd_rl.settings import MAX_STEPS, divide_up
from dd_rl.training.collect import collect, collecting_words
from dd_rl.training.events import buffer_start
from dd_rl.training.history import History
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.run import Budget, Extra, Learner, Run, State
from dd_rl.training.update import update


def _learning_words(run: Run) -> dict[Stream, int]:
    experience = run.experience
    return {
        Stream.BATCH: experience.words,
        Stream.LOSS: experience.updates * experience.batch_rows * run.agent.loss_draws(run.env.spaces()),
        Stream.REFERENCE: experience.updates * run.setup.reference_rows,
    }


def words_needed(run: Run) -> dict[Stream, int]:
    return collecting_words(run) | _learning_words(run)


@dataclass(frozen=True)
class _Lesson:
    """What there is to learn from after a rollout."""

    run: Run
    memory: Any
    rollout: Transition
    end: jax.Array  # the step at which the rollout ended
    since: jax.Array | None  # the first step that the memory may hold
    spent: jax.Array  # the share of the budget

    def round(
        self,
        words: Words,
        learner: Learner,
        target: Params,
        viewed: Any = None,
        log: Any = None,
        note: Any = None,
    ) -> tuple[Learner, Any]:
        """Make the agent's updates for one rollout. After each, `log` becomes `note(log, index, learner)`."""
        run, experience = self.run, self.run.experience
        optimizer = run.optimizer(self.spent)

        def step(carry: tuple[Learner, Any], draws: Any, viewed: Any = None) -> tuple[Any, None]:
            (learner, log), (index, choice, loss_words, reference_words) = carry, draws
            batch, reference = experience.batch(self.memory, self.rollout, choice), None
            if loss_words.size:
                batch = batch._replace(noise=noise.uniform(loss_words).reshape(*batch.reward.shape, -1))
            if reference_words.size:
                rows = experience.any_rows(reference_words, self.end, self.since)
                reference = experience.recall(self.memory, self.rollout, rows)
            viewed = viewed or jax.vjp(run.model(learner).view, learner.params)
            learner = update(run, optimizer, learner, target, batch, reference, *viewed)
            return (learner, log and note(log, index, learner)), None

        count = experience.updates
        draws = [
            jnp.arange(count),
            experience.choices(words[Stream.BATCH], self.end, self.since),
            *(
                words[each].reshape(count, words[each].size // count)
                for each in (Stream.LOSS, Stream.REFERENCE)
            ),
        ]
        if count == 1:
            return step((learner, log), [each[0] for each in draws], viewed)[0]
        return jax.lax.scan(step, (learner, log), draws)[0]

    def extra_rounds(
        self, first: jax.Array, stop: jax.Array, learner: Learner, target: Params
    ) -> tuple[Learner, Params]:
        """No steps pass, so the target is copied as often as it would be if they did."""
        run, needed = self.run, _learning_words(self.run)

        def one_round(number: jax.Array, carry: tuple[Learner, Params]) -> tuple[Learner, Params]:
            first_slot = jnp.uint32(number) * sum(needed.values())
            words = noise.draw_on(run.seed, Stream.EXTRA_UPDATES, self.end, first_slot, needed)
            learner, target = self.round(words, *carry)[0], carry[1]
            if period := run.copy_period:
                due = (number + 1) % divide_up(period, run.experience.stride) == 0
                target = jax.lax.cond(due, lambda: run.copied_target(learner), lambda: target)
            return learner, target

        return jax.lax.fori_loop(first, stop, one_round, (learner, target))


def is_ready(run: Run, start: jax.Array) -> jax.Array | None:
    """Whether to learn after the rollout from step `start`; None for always."""
    end, since = start + run.experience.stride, buffer_start(run, start)
    return run.experience.ready(end if since is None else end - since)


def iterate(
    run: Run, lanes: Lanes, budget: Budget, clock: jax.Array, words: Words, state: State
) -> tuple[State, jax.Array]:
    """Iteration number `clock`. Also returns the sums of the episodes that ended in it."""
    experience, before, target = run.experience, state.actor.progress, state.copied_target
    model, start = run.model(state.learner), clock * experience.stride
    # Acting and a lone update share this view, so a tabulated network runs once in an iteration.
    viewed = jax.vjp(model.view, state.learner.params)
    online, end, since = model.functions(viewed[0]), start + experience.stride, buffer_start(run, start)
    actor, rollout, episodes = collect(run, online, budget, start, words, state.actor)
    completed = (before.steps < end) & (actor.progress.steps == end)
    ready = is_ready(run, start)
    spent = jnp.maximum(before.steps / budget.steps, before.episodes / budget.episodes)
    lesson = _Lesson(
        run, actor.memory, rollout._replace(extras=run.agent.extras(online, rollout)), end, since, spent
    )

    # A lone update is noted between segments instead, where a branch does not slow every step.
    within = state.history if experience.updates > 1 else None

    def note(history: History, index: jax.Array, learner: Learner) -> History:
        return history.after_update(run.setup, completed, clock, index, partial(run.measured_view, learner))

    def learn() -> tuple[Learner, History | None]:
        learner, history = lesson.round(words, state.learner, target, viewed, within, note)
        return lanes.keep(completed, learner, state.learner), history

    # With no branch in between, XLA reuses the acting pass for the loss.
    learner, history = (
        learn()
        if ready is None
        else jax.lax.cond(lanes.any(completed & ready), learn, lambda: (state.learner, within))
    )
    state = state._replace(actor=actor, learner=learner, history=history or state.history)
    if (rounds := run.extra_rounds(end)) is not None:
        rounds = jnp.where(completed, rounds, 0)
        actor = actor._replace(progress=actor.progress._replace(rounds_left=rounds))
        extra = select(rounds > 0, Extra(lesson.rollout, spent, rounds), state.extra)
        state, completed = state._replace(actor=actor, extra=extra), completed & (rounds == 0)
    return _after_learning(completed, rollout, state), episodes


def _after_learning(done: jax.Array, rollout: Transition, state: State) -> State:
    """`done` says whether the run has made all of its updates for this rollout."""
    actor, learner = state.actor, state.learner
    if normalizer := learner.normalizer:
        # Only now, so that the rollout was learned from under the scaling that it was collected with.
        learner = learner._replace(
            normalizer=select(done, normalizer.including(rollout.observation), normalizer)
        )
    diverged = actor.progress.diverged | ~jnp.isfinite(learner.loss.value[0])
    actor = actor._replace(progress=actor.progress._replace(diverged=diverged))
    return state._replace(actor=actor, learner=learner)


def rounds_owed(lanes: Lanes, state: State) -> jax.Array | int:
    """The extra rounds of updates that must come before the next step. Lanes that owe any owe as many."""
    progress = state.actor.progress
    if progress.rounds_left is None:
        return 0
    return -lanes.least(-jnp.where(progress.diverged, 0, progress.rounds_left))


def make_extra_rounds(run: Run, lanes: Lanes, clock: jax.Array, count: jax.Array, state: State) -> State:
    """Make `count` of the rounds that are owed before iteration `clock`."""
    actor, extra, stride = state.actor, state.extra, run.experience.stride
    assert extra is not None and actor.progress.rounds_left is not None
    left, end = actor.progress.rounds_left, clock * stride
    owing = (left > 0) & ~actor.progress.diverged
    first = lanes.least(jnp.where(owing, extra.rounds - left, MAX_STEPS))
    lesson = _Lesson(run, actor.memory, extra.rollout, end, buffer_start(run, end - stride), extra.spent)
    trained = state.learner, state.copied_target
    learner, target = select(owing, lesson.extra_rounds(first, first + count, *trained), trained)
    state = state._replace(
        actor=actor._replace(progress=actor.progress._replace(rounds_left=left - owing * count)),
        learner=learner,
        copied_target=target,
        history=None if state.history is None else state.history.forgotten(owing),
    )
    return _after_learning(owing & (left == count), extra.rollout, state)
