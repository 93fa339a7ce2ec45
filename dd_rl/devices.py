"""Using the machine's devices. JAX accepts some of the set-up only before its back end starts."""

import os
from collections.abc import Callable
from typing import Any

import psutil

from dd_rl.deferred import jax

_LOOP_THRESHOLD = "xla_cpu_small_while_loop_byte_threshold"


def use_all_cores() -> None:
    """Make each core a device, and let XLA compile whole loops to single CPU kernels.

    Whatever the user has already chosen stays, and so does a back end that has started.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and "xla_force_host_platform_device_count" not in flags:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count()
        try:
            jax.config.update("jax_num_cpu_devices", cores)
        except RuntimeError:
            return
    # XLA takes this one from the environment only, not as an option of one compilation.
    if "xla_backend_extra_options" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --xla_backend_extra_options={_LOOP_THRESHOLD}={2**40}".strip()


def unbatched_on_cpu(decompose: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A LAPACK routine that takes one matrix at a time under `vmap`.

    Given a batch, jaxlib waits for helpers from the thread pool, and deadlocks if each of its threads is a
    device doing the same.
    """
    if jax.default_backend() != "cpu":
        return decompose
    # Through a lambda, or the routine's default arguments would be traced too.
    return jax.custom_batching.sequential_vmap(lambda matrix: decompose(matrix))


def free_memory() -> int:
    """Bytes that all local devices together can still allocate."""
    if jax.default_backend() == "cpu":
        return int(psutil.virtual_memory().available)
    statistics = [device.memory_stats() for device in jax.local_devices()]
    return sum(each["bytes_limit"] - each["bytes_in_use"] for each in statistics)
