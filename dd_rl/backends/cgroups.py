"""The limits that Linux's control groups put on this process, as in a container or a cluster's job.

A limit may be set on the process's own group or on any above it, in version 1 or 2 of the interface.
"""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")


def cores() -> float:
    """How many cores the CPU quota keeps busy, rounded up; infinity without a quota."""
    found = math.inf
    for folder in _folders("cpu"):
        quota = _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:  # without a quota, there is only its period
            found = min(found, math.ceil(quota[0] / quota[1]))
    return found


def memory_limit() -> float:
    """The lowest limit in bytes; infinity without one."""
    return min((_limit(folder) for folder in _folders("memory")), default=math.inf)


def free_memory() -> float:
    """The bytes that may still be allocated; infinity without a limit."""
    return min((max(0, _limit(folder) - _used(folder)) for folder in _folders("memory")), default=math.inf)


def _limit(folder: Path) -> float:
    return min(_numbers(folder, *_MEMORY_LIMITS), default=math.inf)


def _used(folder: Path) -> int:
    """Without cached files, which the system drops when it needs the room."""
    statistics = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
    # In version 1, only the totals include the groups below.
    cached = sum(
        int(statistics.get(f"total_{name}", statistics.get(name, 0)))
        for name in ("active_file", "inactive_file")
    )
    return max(0, sum(_numbers(folder, "memory.current", "memory.usage_in_bytes")) - cached)


def _folders(controller: str) -> Iterator[Path]:
    """Those of this process's group, and of the groups above it as far as they are mounted."""
    groups = {}
    for line in _read(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    for line in _read(PROCESS / "mountinfo").splitlines():
        fields = line.split(" ")
        top, mount, kind, options = fields[3], Path(fields[4]), fields[-3], fields[-1].split(",")
        if kind in groups and (kind == "cgroup2" or controller in options):
            # A container may have only its own group mounted.
            own = groups[kind].relative_to(top) if groups[kind].is_relative_to(top) else PurePosixPath()
            yield from (mount / each for each in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """All that those files hold. No limit is written as "max" or -1, which are left out."""
    return [int(word) for name in names for word in _read(folder / name).split() if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:  # another system, or the other version's file
        return ""
