"""How long the next chunk should be.

A chunk cannot be cut short, so a stop waits for it. If a chunk took a second, each kind of work in it took at
most that second. So the next may hold as much of each kind, and little of a kind that has not been timed.
"""

from collections import deque

import numpy as np

from dd_rl.planning import costs, footprint
from dd_rl.planning.planner import hardware
from dd_rl.program.program import Program
from dd_rl.runtime.forecast import run_costs
from dd_rl.runtime.workload import Kind, kinds_of
from dd_rl.settings import divide_up
from dd_rl.store.marker import Marker

_CHUNK_SECONDS = 1.0
_LONG_SECONDS = 3.0  # two such chunks could outlast a stop's patience
# On a CPU, a chunk copies each tile's state, which should stay a small share of it.
_STATE_BYTES_PER_SECOND = 1e8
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

    def amount_in(self, seconds: float) -> float:
        if not self.timed:
            return self._first
        per_second = 1 / max(self.seconds_for(1), 1e-12)
        wanted = max(seconds * per_second, min(_FEW_STEPS, _CHUNK_SECONDS * per_second))
        return min(wanted, _GROWTH * max(amount for amount, _ in self.timed))


class Pace:
    """Sizes a block's chunks to take about a second."""

    def __init__(self, program: Program, marker: Marker) -> None:
        """
        Args:
            program: The block's.
            marker: Its progress, which is brought up to date before each call of `observe`.
        """
        self._marker, self._capacity = marker, program.schedule.capacity
        copied = footprint.state_bytes(program.blueprints, program.groups) * (hardware() is costs.CPU)
        self._chunk_seconds = max(
            min(_CHUNK_SECONDS, program.sweep.checkpoint_seconds),
            copied / len(program.devices) / _STATE_BYTES_PER_SECOND,
        )
        step_seconds = run_costs(program.blueprints, program.groups).sum() / len(program.devices)
        first = min(_FIRST_STEPS, _CHUNK_SECONDS / step_seconds)
        stops = np.cumsum([len(batch.runs) for batch in program.batches])
        self._rows = np.split(np.arange(stops[-1]), stops[:-1])
        self._strides = [batch.template.experience.stride for batch in program.batches]
        self._speeds = [[_Speed(kind, first) for kind in kinds_of(each.template)] for each in program.batches]
        self._earlier = marker.steps.copy(), ~marker.finished
        self._under_way: deque[int] = deque()
        self._plan()

    @property
    def next_is_long(self) -> bool:
        """Whether the next chunk may keep a stop waiting, as one slow iteration or measurement does."""
        return self._next_seconds > _LONG_SECONDS

    def take(self) -> int:
        """The steps of the next chunk, which now counts as under way."""
        self._under_way.append(self.chunk_steps)
        self._plan()
        return self._under_way[-1]

    def observe(self, seconds: float) -> None:
        """Note that the oldest chunk under way has ended.

        Args:
            seconds: How long it took.
        """
        marker, steps = self._marker, self._under_way.popleft()
        (before, was_going), self._earlier = self._earlier, (marker.steps.copy(), ~marker.finished)
        for all_rows, stride, speeds in zip(self._rows, self._strides, self._speeds, strict=True):
            rows = all_rows[was_going[all_rows]]
            if not rows.size:
                continue
            start, end = before[rows], marker.steps[rows]
            unspent = np.maximum(0, start + _rounded(steps, stride) - end) * ~marker.finished[rows]
            for speed in speeds:
                if (amount := float(speed.kind.done(start, end, unspent).mean())) > 0:
                    speed.timed.append((amount, seconds))
        self._plan()

    def _plan(self) -> None:
        marker, ahead = self._marker, []
        for all_rows, stride, speeds in zip(self._rows, self._strides, self._speeds, strict=True):
            if (rows := all_rows[~marker.finished[all_rows]]).size:
                start = np.unique(marker.steps[rows]) + sum(
                    _rounded(each, stride) for each in self._under_way
                )
                ahead += [(speed, start, stride) for speed in speeds]
        reaches = [
            speed.kind.reach(start, speed.amount_in(self._chunk_seconds)).min() for speed, start, _ in ahead
        ]
        self.chunk_steps = max(1, int(min([self._capacity, *reaches])))
        self._next_seconds = 0.0
        for speed, start, stride in ahead:
            amount = speed.kind.done(start, start + _rounded(self.chunk_steps, stride), np.zeros_like(start))
            self._next_seconds = max(self._next_seconds, speed.seconds_for(amount.mean()))


def _rounded(steps: int, stride: int) -> int:
    """A chunk makes whole iterations."""
    return divide_up(steps, stride) * stride
