"""Holding back the signals that end a job until its work is saved, and saying what became of that work."""

import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType
from typing import NoReturn

from dd_rl.errors import InputError, SavingError

_REQUESTS = (signal.SIGINT, signal.SIGTERM)
# With its default handler SIGUSR2 is no request to stop. submitit handles it, by requeueing the job.
_WARNINGS = [getattr(signal, name) for name in ["SIGUSR2"] if hasattr(signal, name)]
# A stop may take 10 s. After the first of these it gives up the steps under way, which leaves time to save
# those that arrive just before. After the second, a command ends wherever it is.
PATIENCE_SECONDS, _DEADLINE_SECONDS = 7.0, 9.0


@dataclass
class Outcome:
    """What stopping now would keep and lose of this process's share of the sweep."""

    unit: str = "steps"
    saved: int = 0
    unsaved: int | None = None  # None if nothing has been started since the last save
    finished: bool = False

    def __str__(self) -> str:
        kept = f"{self.saved:,} {self.unit} are saved, and the same command, without --fresh, resumes there."
        if self.finished:
            return "Stopped. Training had finished, and all of it is saved."
        if self.unsaved is None:
            return f"Stopped. {kept}" if self.saved else "Stopped before training began. Nothing was lost."
        lost = f"That work is lost, and so are {self.unsaved:,} {self.unit} before it."
        return " ".join(
            [
                "Stopped without saving: an iteration or a measurement did not end in time.",
                lost if self.unsaved else "That work is lost.",
                kept if self.saved else "There is no checkpoint yet, so the same command starts again.",
            ]
        )


class Stop(BaseException):
    """The signals that have arrived. It is raised as soon as there is nothing to save."""

    def __init__(self) -> None:
        self.signals: list[int] = []
        self.outcome = Outcome()
        self.saving = threading.RLock()  # held through a save, which no deadline cuts short
        self._since, self._held = float("inf"), False

    def receive(self, number: int, frame: FrameType | None) -> None:
        """The handler of the signal `number`, which arrived in `frame`."""
        self.signals.append(number)
        if len(self.signals) == 1:
            self._since = time.monotonic()
            if not self._held:
                self.interrupt(frame)

    def interrupt(self, frame: FrameType | None) -> NoReturn:
        """Leave the code that is running in `frame`."""
        raise self

    @property
    def seconds_waited(self) -> float:
        return time.monotonic() - self._since

    @contextmanager
    def held(self) -> Iterator[None]:
        """While there is work to save. It also makes up for a `raise` that a finaliser swallowed."""
        self._held = True
        try:
            if self.signals:
                raise self
            yield
        finally:
            self._held = False
        if self.signals:
            raise self


class _CommandStop(Stop):
    def interrupt(self, frame: FrameType | None) -> NoReturn:
        # An exception while JAX's compiled modules are being imported would abort the process.
        if any("importlib._bootstrap" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame)):
            _leave(self, self.signals[0])
        raise self


@contextmanager
def stopping_in_order(quiet: bool = False) -> Iterator[Stop]:
    """On a signal, unwind; then do what it would have done, and exit if its handler does not.

    Args:
        quiet: Whether to leave out the line that says what was kept.
    """
    stop = Stop()
    with _receiving(stop):
        yield stop
    if not stop.signals:
        return
    if not quiet:
        print(stop.outcome, file=sys.stderr, flush=True)
    for received in dict.fromkeys(stop.signals):
        signal.raise_signal(received)
    raise SystemExit(128 + stop.signals[0])


@contextmanager
def stopping_the_process() -> Iterator[Stop]:
    """For a command: on a signal, unwind and end the process, by the deadline at the latest."""
    stop = _CommandStop()
    with _watching(stop), _receiving(stop):
        try:
            yield stop
        except Stop:
            _leave(stop, stop.signals[0])  # while a second signal is still held back
    if stop.signals:
        _leave(stop, stop.signals[0])


def _leave(stop: Stop, number: int) -> NoReturn:
    """Python's own exit would wait for whatever XLA is still compiling or running."""
    with stop.saving:
        with suppress(OSError):  # the reader of a pipe may have had the signal too
            sys.stdout.flush()
        with suppress(OSError):
            # A progress bar that had no time to close has left the cursor hidden.
            print(
                "\r\x1b[2K\x1b[?25h" * sys.stderr.isatty(), stop.outcome, sep="", file=sys.stderr, flush=True
            )
        os._exit(128 + number)


def _may_handle_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _receiving(stop: Stop) -> Iterator[None]:
    usual = {}
    try:
        for number in (*_REQUESTS, *_WARNINGS) if _may_handle_signals() else ():
            handler = signal.getsignal(number)
            if callable(handler) or (handler is signal.SIG_DFL and number in _REQUESTS):
                usual[number] = signal.signal(number, stop.receive)
        yield
    except Stop:
        pass
    except Exception as error:
        # A library that is being imported may turn the stop into an error of its own.
        if (
            not stop.signals
            or stop.outcome.unsaved is not None
            or isinstance(error, InputError | SavingError)
        ):
            raise
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


@contextmanager
def _watching(stop: Stop) -> Iterator[None]:
    """Keep the deadline in another thread: Python runs no handler while the main one is inside a library."""
    if not _may_handle_signals():
        yield
        return
    receiver, sender = socket.socketpair()
    done = threading.Event()

    def watch() -> None:
        with receiver:
            while received := receiver.recv(1):
                if received[0] in _REQUESTS and not done.wait(_DEADLINE_SECONDS):
                    _leave(stop, received[0])

    sender.setblocking(False)
    usual = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        signal.set_wakeup_fd(usual)
        sender.close()
