"""What this process has to work with: its place among the workers, and its memory."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

from pydantic import ByteSize, TypeAdapter, ValidationError

from dd_rl.backends import backend
from dd_rl.deferred import jax
from dd_rl.errors import InputError

MAX_WORKERS = 1000  # the size of a job array under SLURM's defaults
_LEAST_BYTES = 1 << 20


class Worker(NamedTuple):
    """A process's place among those that share a sweep.

    Args:
        index: Its own number, from 0.
        count: How many there are.
    """

    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]

    @staticmethod
    def of(given: tuple[int, int] | str | None) -> "Worker":
        """The place `given` as (I, N) or "I/N". With None, this process's under `jax.distributed`."""
        if given is None:
            return Worker(jax.process_index(), jax.process_count())
        text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
        numbers = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not numbers or not int(numbers[1]) < int(numbers[2]) <= MAX_WORKERS:
            raise InputError(
                f"worker: {given!r} should be I/N, for worker I of N: I counts from 0, "
                f"and N is at most {MAX_WORKERS:,}"
            )
        return Worker(int(numbers[1]), int(numbers[2]))


def parse_memory(given: int | float | str | None) -> int | None:
    """The bytes in a size `given` as a number or as text, such as "4GiB". None stays None."""
    if given is None:
        return None
    spelled = re.sub(r"(?i)([kmgt])$", r"\1iB", str(given).strip())  # SLURM's 4G is 4 GiB
    with suppress(ValueError):
        spelled = f"{float(spelled):.0f}"
    with suppress(ValidationError):
        if (size := TypeAdapter(ByteSize).validate_python(spelled)) >= _LEAST_BYTES and "," not in spelled:
            return int(size)
    raise InputError(f"memory: {given!r} should be a size with its unit, such as 4GiB or 800MB")


def memory_budget(asked: int | None, host_limit: float = math.inf) -> int:
    """The bytes that a wave may take: on the CPU for the whole process, on accelerators for all together.

    Args:
        asked: What the user allows, or None for most of what is free.
        host_limit: The bytes of the host's memory that this process was given, as by a cluster.
    """
    if asked is not None:
        return asked
    return backend().memory_limit(host_limit) * 9 // 10
