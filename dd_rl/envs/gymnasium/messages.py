"""What the compiled program and a worker say to each other: a row of 32-bit words for each simulator."""

import pickle
import struct
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

# digest (two words), run, status, length, seed, the next episode's seed; and then the action, in float32
REQUEST = struct.Struct("=8s5I")
RUN = 2  # its word
# digest, reward, flags, the digest to go on from; and then the observation, and the one to go on from
REPLY = struct.Struct("=8sfI8s")

PLAYING, RESTING, SPENT = range(3)  # a state's status. A spent simulator has ended its episode itself.
TERMINATED, TRUNCATED, CANNOT_GO_ON, LOST_LIFE, ABANDONED = (1 << bit for bit in range(5))


class Verb(IntEnum):
    """The methods of `Environment` that a worker serves."""

    RESET = 0
    MOVE = 1
    STEP = 2


class Abandoned(NamedTuple):
    """A worker's note that it could not replay an episode."""

    reason: str


class Failure(NamedTuple):
    """A worker's last message."""

    cause: str


class HungUp(BaseException):
    """The other end of a `Channel` is gone. No environment's own error can be taken for this."""


class Channel:
    """A pair of pipes. A message takes half as many system calls as with `multiprocessing`'s connections.

    Args:
        reading: The descriptor of the one.
        writing: That of the other.
    """

    def __init__(self, reading: int, writing: int) -> None:
        self._incoming, self._outgoing = open(reading, "rb"), open(writing, "wb")  # noqa: SIM115

    def send(self, message: Any) -> None:
        try:
            self._outgoing.write(pickle.dumps(message))
            self._outgoing.flush()
        except (BrokenPipeError, ValueError):  # the second if another thread has closed it
            raise HungUp from None

    def receive(self) -> Any:
        try:
            return pickle.load(self._incoming)
        except (EOFError, pickle.UnpicklingError):
            raise HungUp from None

    def hang_up(self) -> None:
        with suppress(BrokenPipeError):
            self._outgoing.close()

    def close(self) -> None:
        self.hang_up()
        self._incoming.close()


def no_outcome(observation_bytes: int) -> bytes:
    """The reply for a step that was not taken. It ends any loop, and its reward counts for nothing."""
    return REPLY.pack(b"", float("nan"), TERMINATED | CANNOT_GO_ON, b"") + bytes(2 * observation_bytes)
