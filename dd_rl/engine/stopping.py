"""Holding back the signals that end a job until its work is saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

# With its default handler SIGUSR2 is no request to stop. submitit handles it, by requeueing the job.
_WARNINGS = [getattr(signal, name) for name in ["SIGUSR2"] if hasattr(signal, name)]


class Stop(BaseException):
    """The signals that have arrived. It is raised once there is no more to save."""

    def __init__(self) -> None:
        self.signals: list[int] = []
        self._since = float("inf")

    def receive(self, number: int, frame: object) -> None:
        self.signals.append(number)
        self._since = min(self._since, time.monotonic())

    @property
    def seconds_waited(self) -> float:
        return time.monotonic() - self._since

    def deliver(self) -> NoReturn:
        """Do what the signals would have done, and exit if their handlers let the process go on."""
        for number in dict.fromkeys(self.signals):
            signal.raise_signal(number)
        raise SystemExit(128 + self.signals[0])


@contextmanager
def signals_held() -> Iterator[Stop]:
    stop, usual = Stop(), {}
    if threading.current_thread() is threading.main_thread():  # the only one that may handle them
        for number in (signal.SIGINT, signal.SIGTERM, *_WARNINGS):
            handler = signal.getsignal(number)
            if callable(handler) or (handler is signal.SIG_DFL and number not in _WARNINGS):
                usual[number] = signal.signal(number, stop.receive)
    try:
        yield stop
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if stop.signals:
        raise stop
