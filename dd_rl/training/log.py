"""What a chunk records: episodes as they end, and measurements when they are due."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dd_rl.settings import divide_up
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.measure import Measurement, measure
from dd_rl.training.run import Run
from dd_rl.training.state import Budget, State


class Schedule(NamedTuple):
    """The constants that size a chunk."""

    probe_every: int
    capacity: int  # the most steps in a chunk
    logs_episodes: bool
    tile_draws: int  # the most random integers that a tile draws at once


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


def record(
    run: Run,
    lanes: Lanes,
    schedule: Schedule,
    budget: Budget,
    moved: jax.Array,
    row: jax.Array,
    state: State,
    records: Records,
    spacing: float = 1,
) -> tuple[State, Records]:
    """Measure the runs that reached a multiple of `probe_every`, or their end.

    `spacing` is the usual number of steps between calls, which only labels the branch.
    """
    actor, progress = state.actor, state.actor.progress
    steps, finished = jnp.minimum(progress.steps, budget.steps), progress.finished(budget)
    multiples = steps // schedule.probe_every
    # A run that stops within an iteration has not reached the iteration's events.
    periodic = moved & (multiples > state.measured) & (progress.steps % run.experience.stride == 0)
    due = periodic | (moved & finished)

    def on_schedule(period: int, compute: Callable[[], Any], otherwise: Any) -> Any:
        last, now = (each * schedule.probe_every // period for each in (state.measured, multiples))
        share = min(1, schedule.probe_every / period)
        return lanes.when(due & (finished | (now > last)), compute, otherwise, share)

    def measured() -> Records:
        stop = jnp.where(finished, divide_up(steps, schedule.probe_every), multiples)
        return Records(state.measured, stop, measure(run, state, on_schedule))

    old = jax.tree.map(lambda leaf: leaf[row], records)
    taken = lanes.when(due, measured, old, min(1, spacing / schedule.probe_every))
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
