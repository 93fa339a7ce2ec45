"""What the host has for this process: its cores and its memory."""

import os

import psutil

from dd_rl.backends import cgroups

VECTOR = 16  # floats in the widest register of a CPU


def usable_cores() -> int:
    """How many cores this process may run on, and its CPU quota can keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count()
    return int(min(cores or 1, cgroups.cores()))


def available_host_memory() -> int:
    """Bytes that the host can still give this process, within any limit of its container or job."""
    return int(min(psutil.virtual_memory().available, cgroups.free_memory()))


def free_host_memory() -> int:
    """As `available_host_memory`, but counting what this process has already."""
    return int(min(available_host_memory() + psutil.Process().memory_info().rss, cgroups.memory_limit()))
