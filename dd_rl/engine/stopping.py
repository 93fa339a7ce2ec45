"""Holding back the signals that end a job until its work is saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# With its default handler SIGUSR2 is no request to stop. submitit handles it, by requeueing the job.
_WARNINGS = [getattr(signal, name) for name in ["SIGUSR2"] if hasattr(signal, name)]


class Stop(BaseException):
    """The signals that have arrived. It is raised as soon as there is nothing to save."""

    def __init__(self) -> None:
        self.signals: list[int] = []
        self._since, self._held = float("inf"), False

    def receive(self, number: int, frame: object) -> None:
        self.signals.append(number)
        if len(self.signals) == 1:
            self._since = time.monotonic()
            if not self._held:
                raise self

    @property
    def seconds_waited(self) -> float:
        return time.monotonic() - self._since

    @contextmanager
    def held(self) -> Iterator[None]:
        """While there is work to save. It also makes up for a `raise` that a finaliser swallowed."""
        self._held = True
        try:
            yield
        finally:
            self._held = False
        if self.signals:
            raise self


@contextmanager
def stopping_in_order() -> Iterator[Stop]:
    """On a signal, unwind; then do what it would have done, and exit if its handler does not."""
    stop, usual = Stop(), {}
    if threading.current_thread() is threading.main_thread():  # the only one that may handle them
        for number in (signal.SIGINT, signal.SIGTERM, *_WARNINGS):
            handler = signal.getsignal(number)
            if callable(handler) or (handler is signal.SIG_DFL and number not in _WARNINGS):
                usual[number] = signal.signal(number, stop.receive)
    try:
        with suppress(Stop):
            yield stop
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    for received in dict.fromkeys(stop.signals):
        signal.raise_signal(received)
    if stop.signals:
        raise SystemExit(128 + stop.signals[0])
