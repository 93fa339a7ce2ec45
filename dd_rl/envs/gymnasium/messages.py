"""What the compiled program and a worker say to each other: a row of 32-bit words for each simulator."""

import struct
from enum import IntEnum
from typing import NamedTuple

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


def no_outcome(observation_bytes: int) -> bytes:
    """The reply for a step that was not taken. It ends any loop, and its reward counts for nothing."""
    return REPLY.pack(b"", float("nan"), TERMINATED | CANNOT_GO_ON, b"") + bytes(2 * observation_bytes)
