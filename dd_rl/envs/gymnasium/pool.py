"""The worker processes of one wave, and the calls that the compiled program makes to them."""

from __future__ import annotations

import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dd_rl.backends.devices import usable_cores
from dd_rl.envs.gymnasium import messages
from dd_rl.errors import InputError

_START = "import sys; sys.path[:] = sys.argv[4:]; import {0}; {0}.main(*map(int, sys.argv[1:4]))"
_WORKERS_PER_CORE = 2  # so that tiles which train at the same time seldom wait for the same worker
_CLOSING_SECONDS = 3.0


@dataclass(frozen=True)
class Served:
    """An environment, as workers know it.

    Args:
        key: Its own number in this process.
        name: For messages.
        introduction: The Python path under which it was found, and its pickled recipe.
        no_outcome: The reply for a step that is not taken.
        renders: Whether it needs OpenGL.
    """

    key: int
    name: str
    introduction: tuple[list[str], bytes]
    no_outcome: bytes
    renders: bool


class _Worker:
    """It is started when it is first asked for something. Hold its lock from `ask` to the last reply."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._known: set[int] = set()

    def _start(self, renders: bool) -> None:
        (requests, asking), (listening, replies) = os.pipe(), os.pipe()
        self.channel = messages.Channel(listening, asking)
        # There is a worker for each core, and none may take an accelerator's memory if it imports JAX.
        environment = {"OMP_NUM_THREADS": "1", "PYGAME_HIDE_SUPPORT_PROMPT": "1", **os.environ}
        environment["JAX_PLATFORMS"] = "cpu"
        if renders and sys.platform == "linux":
            environment.setdefault("MUJOCO_GL", "egl")  # which needs no display
        with closing(messages.Channel(requests, replies)), tempfile.TemporaryFile() as shared:
            shared.truncate(4)
            self.run = memoryview(mmap.mmap(shared.fileno(), 4)).cast("I")
            descriptors = requests, replies, shared.fileno()
            code = _START.format(f"{__package__}.worker")
            self._process = subprocess.Popen(
                [sys.executable, "-B", "-c", code, *map(str, descriptors), *sys.path],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
                env=environment,
                process_group=0,  # Ctrl-C is for the sweep, which then saves
            )

    def ask(self, env: Served, verb: int, caller: int, rows: np.ndarray) -> None:
        if self._process is None:
            self._start(env.renders)
        introduction = None
        if env.key not in self._known:
            self._known.add(env.key)
            introduction, self.run[0] = env.introduction, int(rows[0, messages.RUN])
        with suppress(messages.HungUp):  # reading the reply will show that it has died
            self.channel.send((env.key, introduction, verb, caller, rows.strides[0], rows.tobytes()))

    def cause_of_death(self) -> str:
        assert self._process is not None
        status = self._process.wait()
        if status >= 0:
            return f"its process exited with status {status}"
        return f"its process crashed with {signal.Signals(-status).name} ({signal.strsignal(-status)})"

    def hang_up(self) -> None:
        if self._process is None and self.lock.acquire(timeout=1):  # a thread may be starting it
            self.lock.release()
        if self._process is not None:
            self.channel.hang_up()

    def close(self) -> None:
        if self._process is not None:
            with self._process:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_CLOSING_SECONDS)
                self._process.kill()
            with self.lock:
                self.channel.close()


class Pool:
    """Each tile has its own workers, so that a simulator is found where it was left.

    Args:
        groups: The wave's runs, by group and tile.
        describe: Names the run with a number.
        say: Shows a note to the user.
    """

    def __init__(
        self,
        groups: Sequence[Sequence[Sequence[int]]],
        describe: Callable[[int], str],
        say: Callable[[str], None],
    ) -> None:
        self._describe, self._say = describe, say
        cores = usable_cores()
        count = _WORKERS_PER_CORE * cores
        # Those that render are apart: MuJoCo chooses its OpenGL once, and others should not need any.
        self._workers = [_Worker() for _ in range(2 * count)]
        self._of_run: dict[int, tuple[list[_Worker], list[_Worker]]] = {}
        dealt = 0
        for tiles in groups:
            share = max(1, cores // len(tiles))
            for tile in tiles:
                # In order, which is then also the order in which their locks are taken.
                numbers = sorted((dealt + each) % count for each in range(share))
                plain, rendering = ([self._workers[first + each] for each in numbers] for first in (0, count))
                self._of_run |= dict.fromkeys(tile, (plain, rendering))
                dealt += share
        self.failure: str | None = None
        self._stopped = False

    def call(
        self, env: Served, verb: int, caller: int, replies: np.ndarray, rows: np.ndarray, actions: Any
    ) -> bool:
        """Fill `replies`, and return whether that could be done. See `call` below for the arguments."""
        workers = self._of_run[rows.item(0, messages.RUN)][env.renders]
        if len(workers) == 1 or len(rows) == 1:
            with workers[0].lock:
                if not self._stopped:
                    workers[0].ask(env, verb, caller, rows)
                    self._receive(env, workers[0], replies, actions, 0)
            return not self._stopped
        size = -(-len(rows) // len(workers))
        shares = list(zip(workers, range(0, len(rows), size), strict=False))
        with ExitStack() as locks:
            for worker, _ in shares:
                locks.enter_context(worker.lock)
            if not self._stopped:
                for worker, start in shares:
                    worker.ask(env, verb, caller, rows[start : start + size])
                for worker, start in shares:
                    self._receive(env, worker, replies[start : start + size], actions, start)
        return not self._stopped

    def _receive(self, env: Served, worker: _Worker, replies: np.ndarray, actions: Any, start: int) -> None:
        try:
            while type(message := worker.channel.receive()) is not bytes:
                if isinstance(message, messages.Failure):
                    return self._fail(env, worker, message.cause)
                if isinstance(message, messages.Abandoned):
                    self._say(
                        f"Note: an unfinished episode of {env.name} could not be replayed: {message.reason}. "
                        "Such episodes start afresh, and `restarted_episodes` counts them."
                    )
                else:
                    logs = np.asarray(actions)
                    own = logs.reshape(-1, *logs.shape[-2:])[start + message]
                    worker.channel.send(own.astype(np.float32))
        except messages.HungUp:
            return None if self._stopped else self._fail(env, worker, worker.cause_of_death())
        replies.data.cast("B")[:] = message

    def _fail(self, env: Served, worker: _Worker, cause: str) -> None:
        if not self._stopped:
            self.failure = (
                f"{env.name} failed in the run {self._describe(worker.run[0])}: {cause}. "
                "All that was saved before is kept"
            )
            self._stopped = True

    def close(self) -> None:
        self._stopped = True
        for worker in self._workers:
            worker.hang_up()
        for worker in self._workers:
            worker.close()


_open: list[Pool] = []  # with several, as for sweeps in threads, the workers could not tell their runs apart
_one_at_a_time = threading.RLock()


@contextmanager
def serving(pool: Pool) -> Iterator[None]:
    """Let `pool` answer the compiled programs' calls, and end its workers afterwards."""
    with _one_at_a_time:
        _open.append(pool)
        try:
            yield
            raise_any_failure()
        finally:
            _open.pop().close()


def call(env: Served, verb: int, caller: int, replies: Any, rows: Any, actions: Any = None) -> None:
    """Answer one call of the compiled program. Its arrays may have any leading axes.

    An exception would reach the user wrapped in XLA's. So after a failure no step is taken, which soon ends
    every loop, and `raise_any_failure` is called before the results are recorded.

    Args:
        env: Whose simulators are asked.
        verb: What they are to do.
        caller: The number of the place in the program.
        replies: To be filled.
        rows: The requests.
        actions: Each state's, since its episode began. They are read only for a replay.
    """
    replies, rows = np.asarray(replies), np.asarray(rows)
    replies, rows = replies.reshape(-1, replies.shape[-1]), rows.reshape(-1, rows.shape[-1])
    if not any(pool.call(env, verb, caller, replies, rows, actions) for pool in _open[-1:]):
        replies[:] = np.frombuffer(env.no_outcome, np.uint32)


def raise_any_failure() -> None:
    for pool in _open:
        if pool.failure is not None:
            raise InputError(pool.failure)
