"""How long the next chunk should be.

A chunk cannot be cut short, so a stop waits for it. If a chunk took a second, each kind of work in it took at
most that second. So the next may hold as much of each kind, and little of a kind that has not been timed.
"""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from dd_rl.backends import backend
from dd_rl.planning import footprint
from dd_rl.program.batch import Batch, Report
from dd_rl.program.program import Program
from dd_rl.runtime.forecast import run_costs
from dd_rl.runtime.workload import Kind, kinds_of
from dd_rl.settings import divide_up
from dd_rl.store.marker import Marker

_CHUNK_SECONDS = 1.0
_LONG_SECONDS = 3.0  # two such chunks could outlast a stop's patience
_FIRST_STEPS, _GROWTH = 8, 16
_FEW_STEPS = 64  # frequent saves ask for no shorter chunks than this
_TIMED_CHUNKS = 2  # since the host may notice one's end late, and the next then seems too quick


class _Speed:
    """Of one kind of work in one group, from the latest chunks that held any."""

    def __init__(self, kind: Kind, first: float) -> None:
        self.kind, self._first = kind, first
        self.timed: deque[tuple[float, float]] = deque(maxlen=_TIMED_CHUNKS)  # amounts and seconds

    def seconds_for(self, amount: float) -> float:
        """At most; or 0 if that is not known yet."""
        if not self.timed:
            return 0.0
        amounts, seconds = zip(*self.timed, strict=True)
        return amount * sum(seconds) / sum(amounts)

    @property
    def most(self) -> float:
        """The amount that the times so far can speak for."""
        return _GROWTH * max(amount for amount, _ in self.timed) if self.timed else self._first

    def amount_in(self, seconds: float) -> float:
        if not self.timed:
            return self.most
        per_second = 1 / max(self.seconds_for(1), 1e-12)
        return min(max(seconds * per_second, min(_FEW_STEPS, _CHUNK_SECONDS * per_second)), self.most)


class _Group:
    """Where a group's runs stand, and how fast each kind of their work goes."""

    def __init__(self, batch: Batch, marker: Marker, rows: np.ndarray, first: float) -> None:
        self._batch, self._marker, self._rows = batch, marker, rows
        self._stride = batch.template.experience.stride
        self.speeds = [_Speed(kind, first) for kind in kinds_of(batch.template)]
        self.going, self._steps = ~marker.finished[rows], marker.steps[rows]
        self._owed = np.zeros_like(self._steps)  # the steps that chunks must first spend on extra updates

    def observe(self, steps: int, seconds: float, report: Report) -> None:
        start, was_going = self._steps, self.going
        if report.progress.rounds_left is not None:
            self._owed = self._stride * self._batch.to_runs(report.progress.rounds_left).astype(np.int64)
        # A step is not over until its extra updates are, and its measurement waits for them.
        self._steps = self._marker.steps[self._rows] - (self._owed > 0)
        self.going = ~self._marker.finished[self._rows]
        if not was_going.any():
            return
        unspent = np.maximum(0, start + self._rounded(steps) - self._steps) * self.going
        for speed in self.speeds:
            if (amount := float(speed.kind.done(start, self._steps, unspent)[was_going].mean())) > 0:
                speed.timed.append((amount, seconds))

    def after(self, chunks: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """Where the unfinished runs will stand after chunks of so many steps, and what they will owe."""
        past_owed = sum(map(self._rounded, chunks)) - self._owed[self.going]
        return self._steps[self.going] + np.maximum(0, past_owed), np.maximum(0, -past_owed)

    def seconds_for(self, steps: int, start: np.ndarray, owed: np.ndarray) -> float:
        unspent = np.minimum(self._rounded(steps), owed)
        end = start + self._rounded(steps) - unspent
        return max(speed.seconds_for(speed.kind.done(start, end, unspent).mean()) for speed in self.speeds)

    def _rounded(self, steps: int) -> int:
        """A chunk makes whole iterations."""
        return divide_up(steps, self._stride) * self._stride


class Pace:
    """Sizes a block's chunks to take about a second."""

    def __init__(self, program: Program, marker: Marker) -> None:
        """
        Args:
            program: The block's.
            marker: Its progress, which is brought up to date before each call of `observe`.
        """
        self._capacity = program.schedule.capacity
        state_bytes = footprint.state_bytes(program.blueprints, program.groups) / len(program.devices)
        self._chunk_seconds = max(
            min(_CHUNK_SECONDS, program.sweep.checkpoint_seconds),
            state_bytes * backend().costs.state_byte,
        )
        step_seconds = run_costs(program.blueprints, program.groups).sum() / len(program.devices)
        first = min(_FIRST_STEPS, _CHUNK_SECONDS / step_seconds)
        self._groups = [
            _Group(batch, marker, own, first)
            for batch, own in zip(program.batches, program.rows, strict=True)
        ]
        self._admitted = np.zeros(len(self._groups), bool)
        self._under_way: deque[tuple[int, list[bool]]] = deque()
        self._plan()

    @property
    def moving(self) -> list[bool]:
        """For each group, whether the next chunk is for it."""
        return [own and group.going.any() for own, group in zip(self._admitted, self._groups, strict=True)]

    @property
    def has_all(self) -> bool:
        """Whether every group has been admitted."""
        return bool(self._admitted.all())

    def admit(self, compiled: np.ndarray) -> None:
        """Let the groups that are `compiled` train. As that takes some short chunks, they join in crowds."""
        if compiled.all() or not any(self.moving) or compiled.sum() >= 2 * self._admitted.sum():
            self._admitted = compiled
            self._plan()

    @property
    def next_is_long(self) -> bool:
        """Whether the next chunk may keep a stop waiting, as one slow iteration or measurement does."""
        return self._next_seconds > _LONG_SECONDS

    @property
    def can_queue(self) -> bool:
        """Whether the next chunk should start now. One that grows with each timing waits for the last."""
        if not any(self.moving):
            return False
        return len(self._under_way) < (1 if self.next_is_long or self._is_growing else 2)

    def take(self) -> tuple[int, list[bool]]:
        """The steps of the next chunk, which now counts as under way, and which groups take them."""
        self._under_way.append((self.chunk_steps, self.moving))
        self._plan()
        return self._under_way[-1]

    def observe(self, seconds: float, reports: Sequence[Report | None]) -> None:
        """Note that the oldest chunk under way has ended.

        Args:
            seconds: How long it took.
            reports: What it handed to the host.
        """
        steps, _ = self._under_way.popleft()
        for group, report in zip(self._groups, reports, strict=True):
            if report is not None:
                group.observe(steps, seconds, report)
        self._plan()

    def _plan(self) -> None:
        ahead = [
            (group, *group.after(steps for steps, moving in self._under_way if moving[index]))
            for index, (group, moves) in enumerate(zip(self._groups, self.moving, strict=True))
            if moves
        ]
        reaches = [
            (max(1, int(speed.kind.reach(start, owed, amount).min())), amount == speed.most)
            for group, start, owed in ahead
            for speed in group.speeds
            for amount in [speed.amount_in(self._chunk_seconds)]
        ]
        self.chunk_steps = min([self._capacity, *(steps for steps, _ in reaches)])
        self._is_growing = (self.chunk_steps, True) in reaches
        self._next_seconds = max(
            (group.seconds_for(self.chunk_steps, start, owed) for group, start, owed in ahead), default=0.0
        )
