"""Using the machine's devices. JAX accepts some of the set-up only before its back end starts."""

import os

import psutil

from dd_rl.backends import cgroups
from dd_rl.deferred import jax

OWN_PRODUCTS = "xla_force_enable_experimental_llvm_ir_gemm"
_EXTRA_OPTIONS = (
    f"xla_cpu_small_while_loop_byte_threshold={2**40}",
    f"{OWN_PRODUCTS}=true",  # for any size; the alternative within a single kernel is 30 times slower
    "xla_llvm_ir_gemm_tile_size=8:2:1*vectwidth",  # keep the 1: XLA miscounts the rest of wider tiles
)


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
