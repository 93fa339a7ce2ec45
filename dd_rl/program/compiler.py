"""Compiling in the background: one thread traces, while others run XLA or load what it compiled before."""

import math
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import jax
from jax._src.config import config_states
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from dd_rl.backends.devices import usable_cores
from dd_rl.identity.values import digest
from dd_rl.planning import cache
from dd_rl.planning.memo import Memo
from dd_rl.program.stopwatch import Stopwatch

# Such a program holds the addresses of Python's objects, which mean nothing to another process.
_CALLS_PYTHON = re.compile(r"custom_call @\w*callback|is_host_transfer = true")
# Lowering such a call also sets up its library. Without that, a call of LAPACK crashes the process.
_CALLS_A_LIBRARY = re.compile(r"custom_call @(?!LayoutConstraint|Sharding|xla\.sdy\.|mhlo\.)")


class Source(NamedTuple):
    """A function to compile.

    Args:
        name: Within a sweep, it is equal only for functions that one executable serves.
        lower: Traces it.
        options: XLA's.
        devices: Those that it runs on.
    """

    name: str
    lower: Callable[[], jax.stages.Lowered]
    options: Mapping[str, Any]
    devices: Sequence[Any]


class Compiler:
    """Takes its work in order. It follows JAX's settings as they are in the thread that makes it.

    Args:
        memo: The sweep's, which may know a function's entry in the cache without tracing it.
    """

    def __init__(self, memo: Memo) -> None:
        self._memo = memo
        # JAX's own cache would store each program a second time.
        self._settings = jax.config.values | {"jax_persistent_cache_min_compile_time_secs": math.inf}
        self._tracing = ThreadPoolExecutor(1, "dd-rl tracing")
        self._compiling = ThreadPoolExecutor(usable_cores(), "dd-rl compiling")
        # With more threads at work than cores, the first group would be ready no sooner than the next few.
        self._cores = threading.Semaphore(max(2, usable_cores()))
        self.stopwatch = Stopwatch()

    def compile(self, source: Source) -> "Future[jax.stages.Compiled]":
        """The executable of `source`, from the cache if it is there."""
        executable: Future[jax.stages.Compiled] = Future()
        self._submit(self._tracing, executable, self._trace, source, executable)
        return executable

    def afterwards(self, work: Callable[[], Any]) -> None:
        """Do `work` once the tracing is done, when Python has time to spare. Its errors are not reported."""
        self._tracing.submit(work)

    def close(self) -> None:
        """Give up what has not begun, without waiting for the rest."""
        for threads in (self._tracing, self._compiling):
            threads.shutdown(wait=False, cancel_futures=True)

    def _submit(self, threads: ThreadPoolExecutor, result: Future[Any], work: Any, *arguments: Any) -> None:
        """If the work fails or is given up, so is `result`."""

        def with_settings() -> None:
            with self._cores, self.stopwatch.running(), ExitStack() as stack:
                for name, state in config_states.items():
                    if state.value != self._settings.get(name, state.value):
                        stack.enter_context(state(self._settings[name]))
                work(*arguments)

        def pass_on(task: Future[None]) -> None:
            if task.cancelled():
                result.cancel()
            elif task.exception() is not None and not result.done():
                result.set_exception(task.exception())

        threads.submit(with_settings).add_done_callback(pass_on)

    def _trace(self, source: Source, executable: Future[Any]) -> None:
        key = self._memo.get(source.name)
        if key is None or (stored := cache.read(key)) is None:
            lowered, key, stored = source.lower(), None, None
            if not _CALLS_PYTHON.search(text := lowered.as_text()):
                key = digest(repr([source.options, cache.circumstances(source.devices)]) + text)
                if not _CALLS_A_LIBRARY.search(text):
                    self._memo.put(source.name, key)
                stored = cache.read(key)
            if stored is None:
                self._submit(self._compiling, executable, _compile, lowered, key, source, executable)
                return
        self._submit(self._compiling, executable, _load, stored, source, executable)


def _load(stored: Any, source: Source, executable: Future[Any]) -> None:
    (content, inputs, outputs), devices = stored, source.devices
    executable.set_result(deserialize_and_load(content, inputs, outputs, devices[0].client, devices))


def _compile(lowered: jax.stages.Lowered, key: str | None, source: Source, executable: Future[Any]) -> None:
    executable.set_result(compiled := lowered.compile(dict(source.options)))
    if key is not None:
        with suppress(NotImplementedError):  # JAX's answer if it has made constants into arguments
            cache.write(key, serialize(compiled))
