"""Compiling in the background: one thread traces, while others run XLA or load what it compiled before."""

import math
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import jax
import psutil
from jax._src.config import config_states
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from dd_rl.backends.devices import usable_cores
from dd_rl.identity.values import digest
from dd_rl.planning import cache

# Such a program holds the addresses of Python's objects, which mean nothing to another process.
_CALLS_PYTHON = re.compile(r"custom_call @\w*callback|is_host_transfer = true")
_MOST_SHARE = 0.95  # since a thread's time is counted in coarse ticks


class Source(NamedTuple):
    """A function to compile.

    Args:
        lower: Traces it.
        options: XLA's.
        devices: Those that it runs on.
    """

    lower: Callable[[], jax.stages.Lowered]
    options: Mapping[str, Any]
    devices: Sequence[Any]


class Compiler:
    """Takes its work in order. It follows JAX's settings as they are in the thread that makes it."""

    def __init__(self) -> None:
        # JAX's own cache would store each program a second time.
        self._settings = jax.config.values | {"jax_persistent_cache_min_compile_time_secs": math.inf}
        self._thread_seconds = seconds = dict[int, float]()

        def enlist() -> None:
            seconds[threading.get_native_id()] = 0.0

        self._tracing = ThreadPoolExecutor(1, "dd-rl tracing", enlist)
        self._compiling = ThreadPoolExecutor(usable_cores(), "dd-rl compiling", enlist)
        self._tasks: list[Future[Any]] = []
        self._process_seconds, self._was_busy = time.process_time(), False

    def compile(self, source: Source) -> "Future[jax.stages.Compiled]":
        """The executable of `source`, from the cache if it is there."""
        executable: Future[jax.stages.Compiled] = Future()
        self._submit(self._tracing, executable, self._trace, source, executable)
        return executable

    def afterwards(self, work: Callable[[], Any]) -> None:
        """Do `work` once the tracing is done, when Python has time to spare. Its errors are not reported."""
        self._submit(self._tracing, Future(), work)

    def share_of_time(self) -> float:
        """How much of the process's CPU time since the last call was spent here, from 0 to 1."""
        before, self._process_seconds = self._process_seconds, time.process_time()
        was_busy, self._was_busy = self._was_busy, not all(task.done() for task in self._tasks)
        if not was_busy:
            return 0.0
        spent = 0.0
        for thread in psutil.Process().threads():
            if thread.id in self._thread_seconds:
                spent += (seconds := thread.user_time + thread.system_time) - self._thread_seconds[thread.id]
                self._thread_seconds[thread.id] = seconds
        return min(_MOST_SHARE, spent / max(self._process_seconds - before, 1e-9))

    def close(self) -> None:
        """Give up what has not begun, without waiting for the rest."""
        for threads in (self._tracing, self._compiling):
            threads.shutdown(wait=False, cancel_futures=True)

    def _submit(self, threads: ThreadPoolExecutor, result: Future[Any], work: Any, *arguments: Any) -> None:
        """If the work fails or is given up, so is `result`."""

        def with_settings() -> None:
            with ExitStack() as stack:
                for name, state in config_states.items():
                    if state.value != self._settings.get(name, state.value):
                        stack.enter_context(state(self._settings[name]))
                work(*arguments)

        def pass_on(task: Future[None]) -> None:
            if task.cancelled():
                result.cancel()
            elif task.exception() is not None and not result.done():
                result.set_exception(task.exception())

        self._was_busy = True
        self._tasks.append(task := threads.submit(with_settings))
        task.add_done_callback(pass_on)

    def _trace(self, source: Source, executable: Future[Any]) -> None:
        lowered = source.lower()
        text, key = lowered.as_text(), None
        if not _CALLS_PYTHON.search(text):
            key = digest(repr([source.options, cache.circumstances(source.devices)]) + text)
        if key is not None and (stored := cache.read(key)) is not None:
            self._submit(self._compiling, executable, _load, stored, source, executable)
        else:
            self._submit(self._compiling, executable, _compile, lowered, key, source, executable)


def _load(stored: Any, source: Source, executable: Future[Any]) -> None:
    (content, inputs, outputs), devices = stored, source.devices
    executable.set_result(deserialize_and_load(content, inputs, outputs, devices[0].client, devices))


def _compile(lowered: jax.stages.Lowered, key: str | None, source: Source, executable: Future[Any]) -> None:
    executable.set_result(compiled := lowered.compile(dict(source.options)))
    if key is not None:
        with suppress(NotImplementedError):  # JAX's answer if it has made constants into arguments
            cache.write(key, serialize(compiled))
