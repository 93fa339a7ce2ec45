"""A process that steps simulators. It has a GIL of its own, and a crash in it spares the sweep's process."""

import mmap
import os
import pickle
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection

from dd_rl.envs.gymnasium.messages import Abandoned, Failure
from dd_rl.envs.gymnasium.simulators import Simulators
from dd_rl.errors import InputError
from dd_rl.plugins import users_code

CLOSING_SECONDS = 2.0


class _Program:
    def __init__(self, connection: Connection, run: memoryview) -> None:
        self._connection, self.run = connection, run

    def actions(self, row: int) -> list[bytes]:
        self._connection.send(row)
        return [action.tobytes() for action in self._connection.recv()]

    def abandoned(self, reason: str) -> None:
        self._connection.send(Abandoned(reason))


def main(socket: int, shared_file: int) -> None:
    """Serve requests until the other end closes.

    Args:
        socket: The descriptor that they come through.
        shared_file: That of the file in which to keep the number of the run that is being served.
    """
    # A scheduler signals every process of a job, and the sweep needs its simulators until it has saved.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_leave_with_the_parent, daemon=True).start()
    connection = Connection(socket)
    program = _Program(connection, memoryview(mmap.mmap(shared_file, 4)).cast("I"))
    served: dict[int, Simulators] = {}
    try:
        with users_code("it"):
            _serve(connection, program, served)
    except InputError as error:
        if not isinstance(error.__cause__, EOFError | ConnectionError) or not _has_hung_up(connection):
            connection.send(Failure(str(error).removeprefix("it failed: ")))
    for simulators in served.values():
        simulators.close()


def _serve(connection: Connection, program: _Program, served: dict[int, Simulators]) -> None:
    while True:
        key, introduction, *request = connection.recv()
        if introduction is not None:
            path, recipe = introduction
            sys.path[:] = path
            served[key] = Simulators(pickle.loads(recipe), program)
        connection.send(served[key].serve(*request))


def _has_hung_up(connection: Connection) -> bool:
    """Nothing else can arrive while a reply is awaited. An environment may raise the same errors itself."""
    return connection.poll()


def _leave_with_the_parent() -> None:
    """Even if that is killed while a simulator hangs."""
    os.read(sys.stdin.fileno(), 1)
    time.sleep(CLOSING_SECONDS)
    os._exit(0)
