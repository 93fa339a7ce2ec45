"""A process that steps simulators. It has a GIL of its own, and a crash in it spares the sweep's process."""

import mmap
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress

from dd_rl.envs.gymnasium.messages import Abandoned, Channel, Failure, HungUp
from dd_rl.envs.gymnasium.simulators import Simulators
from dd_rl.errors import InputError
from dd_rl.plugins import users_code

_CLOSING_SECONDS = 2.0


class _Program:
    def __init__(self, channel: Channel, run: memoryview) -> None:
        self._channel, self.run = channel, run

    def actions(self, row: int) -> list[bytes]:
        self._channel.send(row)
        return [action.tobytes() for action in self._channel.receive()]

    def abandoned(self, reason: str) -> None:
        self._channel.send(Abandoned(reason))


def main(requests: int, replies: int, shared_file: int) -> None:
    """Serve requests until the other end closes.

    Args:
        requests: The descriptor of the pipe that they come through.
        replies: That of the pipe back.
        shared_file: That of the file in which to keep the number of the run that is being served.
    """
    # A scheduler signals every process of a job, and the sweep needs its simulators until it has saved.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    for descriptor in (requests, replies):  # or a simulator's own children would hide our death
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_leave_with_the_parent, daemon=True).start()
    channel = Channel(requests, replies)
    program = _Program(channel, memoryview(mmap.mmap(shared_file, 4)).cast("I"))
    served: dict[int, Simulators] = {}
    with suppress(HungUp):
        try:
            with users_code("it"):
                _serve(channel, program, served)
        except InputError as error:
            channel.send(Failure(str(error).removeprefix("it failed: ")))
    for simulators in served.values():
        simulators.close()


def _serve(channel: Channel, program: _Program, served: dict[int, Simulators]) -> None:
    while True:
        key, introduction, *request = channel.receive()
        if introduction is not None:
            path, recipe = introduction
            sys.path[:] = path
            with warnings.catch_warnings(action="ignore"):  # those of imports, such as of a missing display
                recipe = pickle.loads(recipe)
            served[key] = Simulators(recipe, program)
        channel.send(served[key].serve(*request))


def _leave_with_the_parent() -> None:
    """Even if that is killed while a simulator hangs."""
    os.read(sys.stdin.fileno(), 1)
    time.sleep(_CLOSING_SECONDS)
    os._exit(0)
