"""How fast training goes, and how much of it is left."""

import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from dd_rl.backends import backend
from dd_rl.planning import costs
from dd_rl.planning.blueprint import Blueprints
from dd_rl.program.program import Program
from dd_rl.store.manifest import Group
from dd_rl.store.marker import Marker

_RECENT_CHUNKS = 16  # that the estimates go by, so that a warm-up is soon forgotten
_LEAST_SECONDS = 1.0  # of chunks, before the time left is told. The first ones are too short to go by.


def step_costs(blueprints: Blueprints, groups: Sequence[Group]) -> np.ndarray:
    """For each group, the planner's seconds for a step of one of its runs.

    Args:
        blueprints: The sweep's.
        groups: A wave's.
    """
    tiles = [costs.step_seconds(blueprints[group].template, backend(), group.lanes) for group in groups]
    return np.divide(tiles, [group.lanes for group in groups])


def run_costs(blueprints: Blueprints, groups: Sequence[Group]) -> np.ndarray:
    """`step_costs`, with an entry for each run.

    Args:
        blueprints: The sweep's.
        groups: A wave's.
    """
    return np.repeat(step_costs(blueprints, groups), [len(group.runs) for group in groups])


class Forecast:
    """Keeps the estimates in a block's marker."""

    def __init__(self, program: Program, marker: Marker, later_cost: float) -> None:
        """
        Args:
            program: The block's.
            marker: Its progress, which is brought up to date before each call of `observe`.
            later_cost: That of a step of the runs in later waves, as far as they are unfinished.
        """
        self._program, self._marker, self._later_cost = program, marker, later_cost
        self._cost = run_costs(program.blueprints, program.groups)
        self._recent: deque[tuple[float, float, float]] = deque(maxlen=_RECENT_CHUNKS)
        self._earlier = marker.steps.copy(), marker.episodes.copy()
        self._episode_length = np.ones(len(marker.steps))

    def observe(self, seconds: float) -> None:
        """Note that a chunk has ended.

        Args:
            seconds: How long it took.
        """
        marker, budget = self._marker, self._program.budget
        marker.notes.run_seconds += seconds
        steps, episodes = marker.steps - self._earlier[0], marker.episodes - self._earlier[1]
        self._earlier = marker.steps.copy(), marker.episodes.copy()
        marker.notes.estimated_at = time.time()
        if not steps.any():  # as in priming, which says nothing about the steps to come
            if marker.finished.all():  # the chunk was queued before that was known
                return
            marker.notes.steps_per_second, marker.notes.seconds_left = 0.0, None
            return
        self._recent.append((seconds, steps.sum(), steps @ self._cost))
        recent_seconds, recent_steps, recent_cost = np.sum(self._recent, axis=0)

        left = (budget.steps - marker.steps).astype(float)
        if self._program.schedule.logs_episodes:
            self._episode_length = np.where(
                episodes > 0, steps / np.maximum(episodes, 1), np.maximum(self._episode_length, steps)
            )
            left = (budget.episodes - marker.episodes) * self._episode_length
        going = ~marker.finished
        later = self._later_cost * np.mean(marker.steps + going * left)
        marker.notes.steps_per_second = float(recent_steps / recent_seconds)
        seconds_left = float((left[going] @ self._cost[going] + later) * recent_seconds / recent_cost)
        too_early = going.any() and recent_seconds < _LEAST_SECONDS and len(self._recent) < _RECENT_CHUNKS
        marker.notes.seconds_left = None if too_early else seconds_left
