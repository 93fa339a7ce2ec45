"""How long the next chunk should be, how fast training goes, and how much of it is left."""

from collections import deque

import numpy as np

from dd_rl.engine import costs
from dd_rl.engine.planner import hardware
from dd_rl.engine.program import Program
from dd_rl.store.marker import Marker

_CHUNK_SECONDS = 1.0
_STATE_BYTES_PER_SECOND = 1e8  # a chunk copies each tile's state, which should stay a small share of it
_FIRST_CHUNK = 64
_RECENT_CHUNKS = 16  # that the estimates go by, so that a warm-up or priming is soon forgotten


class Pace:
    def __init__(self, program: Program, marker: Marker, checkpoint_seconds: float) -> None:
        self._program, self._marker = program, marker
        self._chunk_seconds = max(
            min(_CHUNK_SECONDS, checkpoint_seconds), program.state_bytes / _STATE_BYTES_PER_SECOND
        )
        self._cost = np.concatenate(
            [
                np.full(
                    len(batch.runs),
                    costs.step_seconds(batch.template, hardware(), batch.lanes.count) / batch.lanes.count,
                )
                for batch in program.batches
            ]
        )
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
        marker.notes.seconds_left = float(left[going] @ self._cost[going] * seconds_per_cost)

        step_seconds = max(self._cost[going].sum() * seconds_per_cost, 1e-12)
        self.chunk_steps = int(
            np.clip(self._chunk_seconds / step_seconds, _FIRST_CHUNK, 8 * self.chunk_steps)
        )
        self.chunk_steps = min(self.chunk_steps, self._program.schedule.capacity)
