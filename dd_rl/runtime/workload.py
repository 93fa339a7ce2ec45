"""The kinds of work in a stretch of a run's steps. What they cost is for `pace.py` to time.

Steps differ greatly in cost: those of a warm-up make no updates, and a few take a measurement. Each kind
counts its work in steps. The arrays have an entry for each run.
"""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import jax
import numpy as np

from dd_rl.settings import MAX_STEPS
from dd_rl.sweep import Setup


class Kind(Protocol):
    """One kind of work."""

    def done(self, start: np.ndarray, end: np.ndarray, unspent: np.ndarray) -> np.ndarray:
        """At least this much was done from step `start` to `end`, with `unspent` steps of the chunk over."""

    def reach(self, start: np.ndarray, owed: np.ndarray, amount: float) -> np.ndarray:
        """The longest chunk from `start` with at most `amount` of it, or the least that can be done at once.

        The chunk first spends `owed` steps on extra updates.
        """


class Steps:
    """What every step does."""

    def done(self, start: np.ndarray, end: np.ndarray, unspent: np.ndarray) -> np.ndarray:
        return end - start + unspent

    def reach(self, start: np.ndarray, owed: np.ndarray, amount: float) -> np.ndarray:
        return np.full(len(start), amount)


@dataclass(frozen=True)
class Periodic:
    """A measurement or an event, which counts for the steps of its period."""

    period: int
    grain: int = 1  # it waits for the next multiple of this

    def done(self, start: np.ndarray, end: np.ndarray, unspent: np.ndarray) -> np.ndarray:
        return (self._count(end) - self._count(start)) * self.period

    def reach(self, start: np.ndarray, owed: np.ndarray, amount: float) -> np.ndarray:
        one_too_many = (self._count(start) + max(1, amount // self.period) + 1) * self.period
        return owed + (one_too_many + self.grain - 1) // self.grain * self.grain - 1 - start

    def _count(self, step: np.ndarray) -> np.ndarray:
        return step // self.grain * self.grain // self.period


@dataclass(frozen=True)
class Updates:
    """Learning that pauses for a warm-up, at the start and whenever the memory is emptied."""

    warmup_steps: int
    emptyings: list[tuple[int, int]]  # the period and the last step of each intervention that does so
    extra_from: int | None  # the step from which a chunk may spend its steps on extra updates, as in priming

    def done(self, start: np.ndarray, end: np.ndarray, unspent: np.ndarray) -> np.ndarray:
        emptied = sum(
            np.minimum(end, last) // period - np.minimum(start, last) // period
            for period, last in self.emptyings
        )
        paused = self._pause(start) + emptied * self.warmup_steps - self._pause(end)
        return np.maximum(0, end - start - paused) + (0 if self.extra_from is None else unspent)

    def reach(self, start: np.ndarray, owed: np.ndarray, amount: float) -> np.ndarray:
        if self.extra_from is None:
            return self._pause(start) + amount
        return np.clip(self.extra_from - start, 0, self._pause(start)) + amount

    def _pause(self, step: np.ndarray) -> np.ndarray:
        """The steps of warm-up that are left."""
        since = np.zeros_like(step)
        for period, last in self.emptyings:
            since = np.maximum(since, np.minimum(step, last) // period * period)
        return np.maximum(0, since + self.warmup_steps - step)


def kinds_of(setup: Setup) -> list[Kind]:
    """The kinds of work that a run does.

    Args:
        setup: The run's, or its group's template.
    """
    experience, interventions = setup.experience, setup.interventions
    kinds: list[Kind] = [Steps(), Periodic(setup.probe_every)]
    own_periods = [each.steps_between() or 0 for each in setup.probes]
    kinds += [Periodic(period, setup.probe_every) for period in own_periods if period > setup.probe_every]
    kinds += [Periodic(period) for each in interventions if (period := each.period())]
    if experience.warmup_steps:
        emptyings = [
            (each.period() or 1, each.last_step() or MAX_STEPS)
            for each in interventions
            if each.empties_buffer()
        ]
        extra = [
            each.first_step() - experience.stride
            for each in interventions
            if jax.eval_shape(partial(each.extra_rounds, experience), np.int32(0)) is not None
        ]
        kinds.append(Updates(experience.warmup_steps, emptyings, min(extra, default=None)))
    return kinds
