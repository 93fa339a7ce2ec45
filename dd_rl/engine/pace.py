"""How long the next chunk should be, how fast training goes, and how much of it is left."""

import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from dd_rl.engine import costs, footprint
from dd_rl.engine.blueprint import Blueprints
from dd_rl.engine.planner import hardware
from dd_rl.engine.program import Program
from dd_rl.store.manifest import Group
from dd_rl.store.marker import Marker

_CHUNK_SECONDS = 1.0
# On a CPU, a chunk copies each tile's state, which should stay a small share of it.
_STATE_BYTES_PER_SECOND = 1e8
_FIRST_CHUNK = 64
_RECENT_CHUNKS = 16  # that the estimates go by, so that a warm-up or priming is soon forgotten


def step_costs(blueprints: Blueprints, groups: Sequence[Group]) -> np.ndarray:
    """For each group, the planner's seconds for a step of one of its runs."""
    tiles = [costs.step_seconds(blueprints[group].template, hardware(), group.lanes) for group in groups]
    return np.divide(tiles, [group.lanes for group in groups])


def run_costs(blueprints: Blueprints, groups: Sequence[Group]) -> np.ndarray:
    return np.repeat(step_costs(blueprints, groups), [len(group.runs) for group in groups])


class Pace:
    def __init__(self, program: Program, marker: Marker, later_cost: float) -> None:
        """`later_cost` is that of a step of the runs in later waves, as far as they are unfinished."""
        self._program, self._marker, self._later_cost = program, marker, later_cost
        copied = footprint.state_bytes(program.blueprints, program.groups) * (hardware() is costs.CPU)
        self._chunk_seconds = max(
            min(_CHUNK_SECONDS, program.sweep.checkpoint_seconds),
            copied / len(program.devices) / _STATE_BYTES_PER_SECOND,
        )
        self._cost = run_costs(program.blueprints, program.groups)
        self._recent: deque[tuple[float, float, float]] = deque(maxlen=_RECENT_CHUNKS)
        self._earlier = marker.steps.copy(), marker.episodes.copy()
        self._episode_length = np.ones(len(marker.steps))
        self.chunk_steps = _FIRST_CHUNK

    def observe(self, seconds: float) -> None:
        """Note that the latest chunk took `seconds`, and update the marker's estimates."""
        marker, budget = self._marker, self._program.budget
        marker.notes.run_seconds += seconds
        steps, episodes = marker.steps - self._earlier[0], marker.episodes - self._earlier[1]
        self._earlier = marker.steps.copy(), marker.episodes.copy()
        self._recent.append((seconds, steps.sum(), steps @ self._cost))
        recent_seconds, recent_steps, recent_cost = np.sum(self._recent, axis=0)
        seconds_per_cost = recent_seconds / max(recent_cost, 1e-12)

        left = (budget.steps - marker.steps).astype(float)
        if self._program.schedule.logs_episodes:
            self._episode_length = np.where(
                episodes > 0, steps / np.maximum(episodes, 1), np.maximum(self._episode_length, steps)
            )
            left = (budget.episodes - marker.episodes) * self._episode_length
        going = ~marker.finished
        marker.notes.steps_per_second = float(recent_steps / recent_seconds)
        later = self._later_cost * np.mean(marker.steps + going * left)
        marker.notes.seconds_left = float((left[going] @ self._cost[going] + later) * seconds_per_cost)
        marker.notes.estimated_at = time.time()

        step_seconds = max(self._cost[going].sum() * seconds_per_cost, 1e-12)
        shortest = _FIRST_CHUNK if _FIRST_CHUNK * step_seconds < _CHUNK_SECONDS else 1
        self.chunk_steps = int(np.clip(self._chunk_seconds / step_seconds, shortest, 8 * self.chunk_steps))
        self.chunk_steps = min(self.chunk_steps, self._program.schedule.capacity)
