"""Starting a sweep's loggers beside its training. Nothing that they do can stop it."""

import importlib.util
import re
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dd_rl.errors import InputError
from dd_rl.subprocesses import start_module

_PATIENCE_SECONDS = 60
_EXCEPTION = re.compile(r"[\w.]+(Error|Exception)\b")  # how a traceback ends


def require_installed(loggers: Sequence[str]) -> None:
    """Refuse a logger whose library is missing, before any training is spent without it."""
    for name in loggers:
        found = importlib.util.find_spec(name)
        if found is None or found.origin is None:  # a mere folder of that name has no origin
            raise InputError(f"loggers: {name} is not installed; install dd-rl[{name}], or remove the logger")


@contextmanager
def logging_to(loggers: Sequence[str], root: Path) -> Iterator[None]:
    """Run the loggers, and then wait for their last points. After an error or a stop, they finish alone.

    Args:
        loggers: Their names.
        root: The results folder, which holds its manifest.
    """
    running: list[_Logger] = []
    try:
        for name in loggers:
            try:
                running.append(_Logger(root / name))
            except OSError as error:
                _warn(f"the logger {name} could not start: {error}. Training goes on without it.")
        yield
    finally:
        for each in running:
            each.end()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for each in running:
        each.wait(deadline)


class _Logger:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._name, self._log = folder.name, folder / "logger.log"
        with self._log.open("ab") as log:
            self._start = log.tell()
            self._process = start_module("dd_rl.loggers", str(folder), stdout=log, stderr=log)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def end(self) -> None:
        """Tell it that training has ended."""
        assert self._process.stdin is not None
        # A byte and not only the pipe's end, since a forked process may hold the pipe open too.
        with suppress(OSError), self._process.stdin as pipe:
            pipe.write(b".")

    def wait(self, deadline: float) -> None:
        self._watcher.join(max(0.0, deadline - time.monotonic()))
        if self._watcher.is_alive():
            _warn(f"the logger {self._name} is still sending, and goes on as process {self._process.pid}.")

    def _watch(self) -> None:
        if status := self._process.wait():
            _warn(
                f"the logger {self._name} failed: {self._last_error() or f'exit status {status}'}. "
                f"Training is not affected. See {self._log}; running the sweep again sends the rest."
            )

    def _last_error(self) -> str:
        try:
            lines = self._log.read_bytes()[self._start :].decode(errors="replace").splitlines()
        except OSError:
            return ""
        return next((line for line in reversed(lines) if _EXCEPTION.match(line)), "").rstrip(".")[:300]


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)
