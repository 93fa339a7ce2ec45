"""One run's loop over a chunk.

A chunk is cut into segments at every periodic event. The inner loop then only acts and learns, on
random numbers drawn for its whole segment at once.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.settings import divide_up
from dd_rl.training import targets
from dd_rl.training.events import intervene
from dd_rl.training.extra_rounds import make_extra_rounds, rounds_owed
from dd_rl.training.iteration import is_ready, iterate, iteration_draws
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.log import Log, Schedule, record
from dd_rl.training.run import Run
from dd_rl.training.state import Budget, State

_SEGMENT_DRAWS = 1 << 15  # for one lane


def advance(
    run: Run, lanes: Lanes, schedule: Schedule, budget: Budget, steps: jax.Array, state: State, log: Log
) -> tuple[State, Log]:
    """Train for one chunk.

    Args:
        run: The run.
        lanes: The runs that advance with it.
        schedule: The constants that size the log.
        budget: Where the run stops.
        steps: How many more to take, rounded up to whole iterations. An extra round of updates counts as an
            iteration, so that a chunk with priming in it takes no longer.
        state: The run's.
        log: An empty one, to fill.
    """
    progress, stride = state.actor.progress, run.experience.stride
    first = lanes.least(jnp.where(progress.finished(budget), budget.steps, progress.steps)) // stride
    chunk = _Chunk(run, lanes, schedule, budget, first)
    done = jax.lax.while_loop(
        lambda now: (now.clock < now.last) & chunk.is_unfinished(now.state),
        chunk.segment,
        _Position(first, first + divide_up(steps, stride), jnp.int32(0), state, log),
    )
    return done.state, done.log


class _Position(NamedTuple):
    clock: jax.Array  # the next iteration's number
    last: jax.Array  # the clock at which the chunk ends
    row: jax.Array  # of the log's next record
    state: State
    log: Log


@dataclass(frozen=True)
class _Chunk:
    run: Run
    lanes: Lanes
    schedule: Schedule
    budget: Budget
    first: jax.Array  # the clock at its start

    def is_unfinished(self, state: State) -> jax.Array:
        return self.lanes.any(~state.actor.progress.finished(self.budget))

    def segment(self, position: _Position) -> _Position:
        run, lanes, stride = self.run, self.lanes, self.run.experience.stride
        start, last, row, state, log = position
        state = intervene(run, lanes, self.budget, start * stride, state)
        before = state.actor.progress
        end, state, episodes = self._iterations(start, last, state, log.episodes)
        moved = state.actor.progress.steps > before.steps
        if before.rounds_left is not None:
            count = jnp.minimum(rounds_owed(lanes, state), last - end)
            rounds = partial(make_extra_rounds, run, lanes, end, count)
            state, last = jax.lax.cond(count > 0, rounds, lambda same: same, state), last - count
            # What follows an iteration waits until its extra rounds are over.
            moved = (moved | (before.rounds_left > 0)) & (rounds_owed(lanes, state) == 0)
        moved &= ~state.actor.progress.diverged

        state = self._after_iterations(end, moved & (state.actor.progress.steps == end * stride), state)
        state, records = record(run, lanes, self.schedule, self.budget, moved, row, state, log.records)
        row += self._multiples_passed(end, self.schedule.probe_every) > 0
        return _Position(end, last, row, state, Log(episodes, records))

    @property
    def _periods(self) -> list[int]:
        """In steps. A segment ends at each one's multiples."""
        events = [each.period() for each in self.run.setup.interventions]
        return [self.schedule.probe_every, *filter(None, [targets.copy_period(self.run), *events])]

    @property
    def _lags(self) -> tuple[int, ...]:
        """A segment also ends so many iterations before each measurement, for the history's sake."""
        return self.run.setup.lags if self.run.experience.updates == 1 else ()

    @property
    def _longest_segment(self) -> int:
        """In iterations. Random numbers are drawn for so many, however soon the segment ends."""
        run, schedule = self.run, self.schedule
        # Each lag ends a short segment, which wastes most of its draws.
        spacing = run.experience.stride * (3 if self._lags else 1)
        between_events = divide_up(min(*self._periods, schedule.capacity), spacing)
        affordable = min(_SEGMENT_DRAWS, schedule.tile_draws // self.lanes.count)
        parts = divide_up(between_events, max(1, affordable // sum(iteration_draws(run).values())))
        return divide_up(between_events, parts)

    def _iterations(
        self, start: jax.Array, last: jax.Array, state: State, episodes: jax.Array | None
    ) -> tuple[jax.Array, State, jax.Array | None]:
        """Up to the next event. Returns the clock there, the state, and the log of episodes."""
        run, stride, every = self.run, self.run.experience.stride, self.schedule.probe_every
        to_events = [divide_up(period - start * stride % period, stride) for period in self._periods]
        to_events += [divide_up(every - (start + lag) * stride % every, stride) for lag in self._lags]
        end = jnp.minimum(last, start + jnp.min(jnp.stack([self._longest_segment, *to_events])))
        random_bits = noise.draw(run.seed, start + jnp.arange(self._longest_segment), iteration_draws(run))

        def goes_on(carry: tuple[Any, ...]) -> jax.Array:
            clock, state, _ = carry
            return (clock < end) & self.is_unfinished(state) & (rounds_owed(self.lanes, state) == 0)

        def iteration(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            clock, state, episodes = carry
            own_bits = {
                stream: jax.lax.dynamic_index_in_dim(each, clock - start, keepdims=False)
                for stream, each in random_bits.items()
            }
            state, ended = iterate(run, self.lanes, self.budget, clock, own_bits, state)
            if episodes is not None:
                episodes = jax.lax.dynamic_update_index_in_dim(episodes, ended, clock - self.first, 0)
            return clock + 1, state, episodes

        return jax.lax.while_loop(goes_on, iteration, (start, state, episodes))

    def _multiples_passed(self, end: jax.Array, period: int) -> jax.Array:
        """In the iteration before the clock `end`."""
        stride = self.run.experience.stride
        return end * stride // period - (end - 1) * stride // period

    def _after_iterations(self, end: jax.Array, arrived: jax.Array, state: State) -> State:
        """Note the last update, and move a copied target, in the runs that have `arrived` at `end`."""
        run, learner = self.run, state.learner
        if self._lags and state.history is not None:
            ready = is_ready(run, (end - 1) * run.experience.stride)
            learned, view = arrived if ready is None else arrived & ready, partial(run.measured_view, learner)
            state = state._replace(history=state.history.after_update(run.setup, learned, end - 1, 0, view))
        if period := targets.copy_period(run):
            periods = self._multiples_passed(end, period)
            moved = targets.after_periods(run, learner, state.copied_target, periods)
            state = state._replace(copied_target=select(arrived & (periods > 0), moved, state.copied_target))
        return state
