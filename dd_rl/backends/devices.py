"""Using the machine's devices. JAX accepts some of the set-up only before its back end starts."""

import os
from collections.abc import Callable
from typing import Any

import psutil

from dd_rl.backends import cgroups
from dd_rl.deferred import jax

_OWN_PRODUCTS = "xla_force_enable_experimental_llvm_ir_gemm"
_EXTRA_OPTIONS = (
    f"xla_cpu_small_while_loop_byte_threshold={2**40}",
    f"{_OWN_PRODUCTS}=true",  # for any size; the alternative within a single kernel is 30 times slower
    "xla_llvm_ir_gemm_tile_size=8:2:1*vectwidth",  # keep the 1: XLA miscounts the rest of wider tiles
)


def usable_cores() -> int:
    """How many cores this process may run on, and its CPU quota can keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count()
    return int(min(cores or 1, cgroups.cores()))


def available_host_memory() -> int:
    """Bytes that the host can still give this process, within any limit of its container or job."""
    return int(min(psutil.virtual_memory().available, cgroups.free_memory()))


def use_all_cores() -> None:
    """Make each core a device, and let XLA compile whole loops to single CPU kernels.

    Whatever the user has already chosen stays, and so does a back end that has started.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and "xla_force_host_platform_device_count" not in flags:
        try:
            jax.config.update("jax_num_cpu_devices", usable_cores())
        except RuntimeError:
            return
    # XLA takes these from the environment only, not as an option of one compilation.
    if "xla_backend_extra_options" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --xla_backend_extra_options={','.join(_EXTRA_OPTIONS)}".strip()


def cpu_compiler_options(devices: int, uses_library: bool) -> dict[str, Any]:
    """For a program on `devices` cores, whose matrix products are a library's calls or XLA's own code.

    A library call stops a loop from becoming one kernel, so it pays only for large products.
    """
    # Leave `xla_cpu_copy_insertion_use_region_analysis` off: it miscompiles single-kernel loops.
    options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
    one_thread = {"xla_cpu_multi_thread_eigen": False, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
    if uses_library or _OWN_PRODUCTS not in os.environ.get("XLA_FLAGS", ""):
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
        return options | one_thread if devices > 1 else options  # or each core is busy with its own runs
    # XLA's own products need one thread, and factors that are not transposed.
    return {
        **options,
        **one_thread,
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner,transpose-folding,reshape-mover",
        "xla_cpu_experimental_ynn_fusion_type": "",
        "xla_backend_optimization_level": 1,  # higher ones only take longer to compile
    }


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
        return available_host_memory()
    statistics = [device.memory_stats() for device in jax.local_devices()]
    return sum(each["bytes_limit"] - each["bytes_in_use"] for each in statistics)
