"""One run's loop over a chunk.

A chunk is cut into segments at every periodic event. The inner loop then only acts and learns, on
random numbers drawn for its whole segment at once. An accelerator takes as much of a segment as it can in
blocks, which are loops of a fixed length with no branch between the iterations. A block rounds differently
from the plain loop, so the clock alone says where blocks lie, and no chunk cuts one.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.backends import backend
from dd_rl.backends.loops import Loops, expected
from dd_rl.noise import RandomBits
from dd_rl.settings import divide_up
from dd_rl.training import targets
from dd_rl.training.events import intervene
from dd_rl.training.extra_rounds import make_extra_rounds, rounds_owed
from dd_rl.training.iteration import is_ordinary, is_ready, iterate, iteration_draws
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.log import Log, Schedule, record
from dd_rl.training.run import Run
from dd_rl.training.segments import Segments
from dd_rl.training.state import Budget, State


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
            iteration, so that a chunk with priming in it takes no longer. If the device takes blocks, the
            chunk stops at the last end of one that it reaches, or else at the next.
        state: The run's.
        log: An empty one, to fill.
    """
    progress, stride = state.actor.progress, run.experience.stride
    segments = Segments.of(run, schedule, lanes.count)
    first = lanes.least(jnp.where(progress.finished(budget), budget.steps, progress.steps)) // stride
    last = first + divide_up(steps, stride)
    last = segments.between_blocks(jnp.maximum(last, first + segments.block))

    chunk = _Chunk(run, lanes, schedule, budget, segments, first)
    with expected(schedule.capacity / stride / segments.usual.mean()):
        done = jax.lax.while_loop(
            lambda now: (now.clock < now.last) & chunk.is_unfinished(now.state),
            chunk.segment,
            _Position(first, last, jnp.int32(0), state, log),
        )
    return done.state, done.log


class _Position(NamedTuple):
    """Within a chunk."""

    clock: jax.Array  # the next iteration's number
    last: jax.Array  # the clock at which the chunk ends
    row: jax.Array  # of the log's next record
    state: State
    log: Log


class _Carry(NamedTuple):
    """Within a segment."""

    clock: jax.Array
    state: State
    episodes: jax.Array | None  # the log's


@dataclass(frozen=True)
class _Chunk:
    run: Run
    lanes: Lanes
    schedule: Schedule
    budget: Budget
    segments: Segments
    first: jax.Array  # the clock at its start

    def is_unfinished(self, state: State) -> jax.Array:
        return self.lanes.any(~state.actor.progress.finished(self.budget))

    def segment(self, position: _Position) -> _Position:
        run, lanes, stride = self.run, self.lanes, self.run.experience.stride
        start, last, row, state, log = position
        spacing = self.segments.usual.mean() * stride
        state = intervene(run, lanes, self.budget, start * stride, state, spacing)
        before = state.actor.progress
        end, state, episodes = self._iterations(_Carry(start, state, log.episodes), last)
        moved = state.actor.progress.steps > before.steps
        if before.rounds_left is not None:
            count = jnp.minimum(rounds_owed(lanes, state), last - end)
            rounds = partial(make_extra_rounds, run, lanes, end, count)
            with expected(0):
                state, last = jax.lax.cond(count > 0, rounds, lambda same: same, state), last - count
            last = self.segments.between_blocks(last)
            # What follows an iteration waits until its extra rounds are over.
            moved = (moved | (before.rounds_left > 0)) & (rounds_owed(lanes, state) == 0)
        moved &= ~state.actor.progress.diverged

        state = self._after_iterations(end, moved & (state.actor.progress.steps == end * stride), state)
        state, records = record(
            run, lanes, self.schedule, self.budget, moved, row, state, log.records, spacing
        )
        row += self._multiples_passed(end, self.schedule.probe_every) > 0
        return _Position(end, last, row, state, Log(episodes, records))

    def _iterations(self, carry: _Carry, last: jax.Array) -> _Carry:
        """Up to the segment's end or the clock `last`: in blocks while they fit, and then one by one."""
        run, lanes, segments, start = self.run, self.lanes, self.segments, carry.clock
        end = jnp.minimum(last, segments.end(start))
        random_bits = noise.draw(run.seed, start + jnp.arange(segments.longest), iteration_draws(run))

        # Beside blocks, few iterations go one by one, so those take the form that is quickest to compile.
        loops = Loops() if segments.block else backend().loops

        def goes_on(now: _Carry) -> jax.Array:
            return (now.clock < end) & self.is_unfinished(now.state) & (rounds_owed(lanes, now.state) == 0)

        def block_fits(now: _Carry) -> jax.Array:
            ordinary = jax.vmap(partial(is_ordinary, run))(now.clock + jnp.arange(segments.block))
            has_room = (now.clock % segments.block == 0) & (now.clock + segments.block <= end)
            return goes_on(now) & has_room & ~lanes.any(~ordinary.all())

        def block(now: _Carry) -> _Carry:
            take = partial(jax.lax.dynamic_slice_in_dim, slice_size=segments.block)
            return self._block(now, jax.tree.map(lambda bits: take(bits, now.clock - start), random_bits))

        def iteration(now: _Carry) -> _Carry:
            take = partial(jax.lax.dynamic_index_in_dim, keepdims=False)
            own_bits = jax.tree.map(lambda bits: take(bits, now.clock - start), random_bits)
            state, ended = iterate(run, lanes, loops, self.budget, now.clock, own_bits, now.state)
            return self._moved_on(now, state, ended[None])

        if not segments.block:
            with expected(segments.usual.mean()):
                return jax.lax.while_loop(goes_on, iteration, carry)
        blocks, one_by_one = divmod(segments.usual, segments.block)
        with expected(blocks.mean()):
            carry = jax.lax.while_loop(block_fits, block, carry)
        with expected(one_by_one.mean()):  # where a block fits again, the next segment takes it
            return jax.lax.while_loop(lambda now: goes_on(now) & ~block_fits(now), iteration, carry)

    def _block(self, now: _Carry, random_bits: RandomBits) -> _Carry:
        def iteration(state: State, inputs: tuple[jax.Array, RandomBits]) -> tuple[State, jax.Array | None]:
            state, ended = iterate(self.run, self.lanes, loops, self.budget, *inputs, state, in_block=True)
            return state, None if now.episodes is None else ended

        experience, length, loops = self.run.experience, self.segments.block, backend().loops
        inputs = now.clock + jnp.arange(length), random_bits
        rows = max(experience.stride, experience.updates * experience.batch_rows)
        state, ended = loops.scan(iteration, now.state, inputs, rows)
        return self._moved_on(now, state, ended, length)

    def _moved_on(self, now: _Carry, state: State, ended: jax.Array, iterations: int = 1) -> _Carry:
        """After so many `iterations`, with the sums of the episodes that `ended` in each."""
        episodes = now.episodes
        if episodes is not None:
            episodes = jax.lax.dynamic_update_slice_in_dim(episodes, ended, now.clock - self.first, 0)
        return _Carry(now.clock + iterations, state, episodes)

    def _multiples_passed(self, end: jax.Array, period: int) -> jax.Array:
        """In the iteration before the clock `end`."""
        stride = self.run.experience.stride
        return end * stride // period - (end - 1) * stride // period

    def _after_iterations(self, end: jax.Array, arrived: jax.Array, state: State) -> State:
        """Note the last update, and move a copied target, in the runs that have `arrived` at `end`."""
        run, learner = self.run, state.learner
        if self.segments.lags and state.history is not None:
            ready = is_ready(run, (end - 1) * run.experience.stride)
            learned, view = arrived if ready is None else arrived & ready, partial(run.measured_view, learner)
            state = state._replace(history=state.history.after_update(run.setup, learned, end - 1, 0, view))
        if period := targets.copy_period(run):
            periods = self._multiples_passed(end, period)
            moved = targets.after_periods(run, learner, state.copied_target, periods)
            state = state._replace(copied_target=select(arrived & (periods > 0), moved, state.copied_target))
        return state
