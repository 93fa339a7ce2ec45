"""One run's loop over a chunk.

A chunk is cut into segments at every periodic event. The inner loop then only acts and learns, on
random numbers drawn for its whole segment at once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.settings import divide_up
from dd_rl.training.events import intervene
from dd_rl.training.iteration import is_ready, iterate, make_extra_rounds, rounds_owed, words_needed
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.measure import Measurement, measure
from dd_rl.training.run import Budget, Run, State

_SEGMENT_WORDS = 1 << 15  # for one lane


class Schedule(NamedTuple):
    """The constants that size a chunk."""

    probe_every: int
    capacity: int  # the most steps in a chunk
    logs_episodes: bool
    tile_words: int  # the most random words that a tile draws at once


class Records(NamedTuple):
    """A measurement for each row, and the range of positions on the `step` axis that it fills."""

    first: jax.Array
    stop: jax.Array
    measurement: Measurement


class Log(NamedTuple):
    episodes: jax.Array | None  # [iteration, step, env, column], zero where no episode ended
    records: Records


def log_lengths(stride: int, schedule: Schedule) -> tuple[int, int]:
    """The most iterations and records in a chunk."""
    iterations = divide_up(schedule.capacity, stride)
    return iterations, 1 + min(iterations, divide_up(iterations * stride, schedule.probe_every))


def empty_log(run: Run, state: State, schedule: Schedule) -> Log:
    iterations, rows = log_lengths(run.experience.stride, schedule)
    one = Records(
        state.measured,
        state.measured,
        jax.eval_shape(lambda: measure(run, state, lambda _, compute, __: compute())),
    )
    envs, columns = state.actor.episode.shape
    columns += state.actor.episode_numbers is not None
    episodes = jnp.zeros((iterations, run.experience.rollout_steps, envs, columns))
    records = jax.tree.map(lambda leaf: jnp.zeros((rows, *leaf.shape), leaf.dtype), one)
    return Log(episodes if schedule.logs_episodes else None, records)


def advance(
    run: Run, lanes: Lanes, schedule: Schedule, budget: Budget, steps: jax.Array, state: State, log: Log
) -> tuple[State, Log]:
    """Train for `steps` more steps, rounded up to whole iterations, or until the budget is spent.

    An extra round of updates counts as an iteration, so that a chunk with priming in it is no longer.
    """
    stride, events = run.experience.stride, [each.period() for each in run.setup.interventions]
    periods = [schedule.probe_every, *filter(None, [run.copy_period, *events])]
    lags = run.setup.lags if run.experience.updates == 1 else ()
    # Each lag ends a short segment, which wastes most of a block of words.
    shortest = divide_up(min(*periods, schedule.capacity), stride * (3 if lags else 1))
    longest = max(
        1, min(_SEGMENT_WORDS, schedule.tile_words // lanes.count) // sum(words_needed(run).values())
    )
    block = divide_up(shortest, divide_up(shortest, longest))

    progress = state.actor.progress
    first = lanes.least(jnp.where(progress.finished(budget), budget.steps, progress.steps)) // stride

    def unfinished(actor: Any) -> jax.Array:
        return lanes.any(~actor.progress.finished(budget))

    def segment(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        start, last, row, state, log = carry
        state = intervene(run, lanes, budget, start * stride, state)
        to_events = [divide_up(period - start * stride % period, stride) for period in periods]
        to_events += [
            divide_up(schedule.probe_every - (start + lag) * stride % schedule.probe_every, stride)
            for lag in lags
        ]
        end = jnp.minimum(last, start + jnp.min(jnp.stack([block, *to_events])))
        words = noise.draw(run.seed, start + jnp.arange(block), words_needed(run))

        def iteration(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            clock, state, episodes = carry
            own_words = {
                stream: jax.lax.dynamic_index_in_dim(each, clock - start, keepdims=False)
                for stream, each in words.items()
            }
            state, ended = iterate(run, lanes, budget, clock, own_words, state)
            if episodes is not None:
                episodes = jax.lax.dynamic_update_index_in_dim(episodes, ended, clock - first, 0)
            return clock + 1, state, episodes

        before = state.actor.progress
        end, state, episodes = jax.lax.while_loop(
            lambda carry: (carry[0] < end) & unfinished(carry[1].actor) & (rounds_owed(lanes, carry[1]) == 0),
            iteration,
            (start, state, log.episodes),
        )
        moved = state.actor.progress.steps > before.steps
        if before.rounds_left is not None:
            count = jnp.minimum(rounds_owed(lanes, state), last - end)
            state = jax.lax.cond(
                count > 0, partial(make_extra_rounds, run, lanes, end, count), lambda same: same, state
            )
            # What follows an iteration waits until its extra rounds are over.
            last, moved = last - count, (moved | (before.rounds_left > 0)) & (rounds_owed(lanes, state) == 0)
        actor, learner = state.actor, state.learner
        moved &= ~actor.progress.diverged

        def crossed(period: int) -> jax.Array:
            return end * stride // period > (end - 1) * stride // period

        arrived = moved & (actor.progress.steps == end * stride)
        if lags and state.history:
            ready = is_ready(run, (end - 1) * stride)
            learned, view = arrived if ready is None else arrived & ready, partial(run.measured_view, learner)
            state = state._replace(history=state.history.after_update(run.setup, learned, end - 1, 0, view))
        if period := run.copy_period:
            due = arrived & crossed(period)
            state = state._replace(copied_target=select(due, run.copied_target(learner), state.copied_target))
        state, records = record(run, lanes, schedule, budget, moved, row, state, log.records)
        return end, last, row + crossed(schedule.probe_every), state, Log(episodes, records)

    *_, state, log = jax.lax.while_loop(
        lambda carry: (carry[0] < carry[1]) & unfinished(carry[3].actor),
        segment,
        (first, first + divide_up(steps, stride), jnp.int32(0), state, log),
    )
    return state, log


def record(
    run: Run,
    lanes: Lanes,
    schedule: Schedule,
    budget: Budget,
    moved: jax.Array,
    row: jax.Array,
    state: State,
    records: Records,
) -> tuple[State, Records]:
    """Measure the runs that reached a multiple of `probe_every`, or their end."""
    actor, progress = state.actor, state.actor.progress
    steps, finished = jnp.minimum(progress.steps, budget.steps), progress.finished(budget)
    multiples = steps // schedule.probe_every
    # A run that stops within an iteration has not reached the iteration's events.
    periodic = moved & (multiples > state.measured) & (progress.steps % run.experience.stride == 0)
    due = periodic | (moved & finished)

    def on_schedule(period: int, compute: Callable[[], Any], otherwise: Any) -> Any:
        last, now = (each * schedule.probe_every // period for each in (state.measured, multiples))
        return lanes.when(due & (finished | (now > last)), compute, otherwise)

    def measured() -> Records:
        stop = jnp.where(finished, divide_up(steps, schedule.probe_every), multiples)
        return Records(state.measured, stop, measure(run, state, on_schedule))

    taken = lanes.when(due, measured, jax.tree.map(lambda leaf: leaf[row], records))
    records = jax.tree.map(
        lambda leaf, new: jax.lax.dynamic_update_index_in_dim(leaf, new, row, 0), records, taken
    )

    # A closing measurement leaves no trace in the state, so that a raised budget can take it back.
    periodic &= ~finished
    sums = (actor.interval, state.learner.loss)
    interval, loss = select(periodic, jax.tree.map(jnp.zeros_like, sums), sums)
    progress = progress._replace(diverged=progress.diverged | (due & ~taken.measurement.finite))
    state = state._replace(
        actor=actor._replace(interval=interval, progress=progress),
        learner=state.learner._replace(loss=loss),
        measured=jnp.where(periodic, multiples, state.measured),
    )
    return state, records
