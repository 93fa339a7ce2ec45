"""Timing work that several threads do at once."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Adds up the seconds of every thread that is within `running`."""

    def __init__(self) -> None:
        self._lock, self._threads, self._seconds, self._since = threading.Lock(), 0, 0.0, 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count this thread meanwhile."""
        self._add(threads=1)
        try:
            yield
        finally:
            self._add(threads=-1)

    def lap(self) -> float:
        """The seconds since the last lap, also of work that is not over."""
        self._add(threads=0)
        with self._lock:
            seconds, self._seconds = self._seconds, 0.0
        return seconds

    def _add(self, threads: int) -> None:
        with self._lock:
            now = time.perf_counter()
            self._seconds += self._threads * (now - self._since)
            self._threads, self._since = self._threads + threads, now
