"""Compiling for a GPU that is not there. The program cannot run, but it shows its kernels and its memory."""

from __future__ import annotations

import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dd_rl.backends import cuda_plugin
from dd_rl.backends.accelerator import Accelerator
from dd_rl.backends.census import Census, take_census
from dd_rl.deferred import jax
from dd_rl.errors import InputError, suggestion

_JAX_SHARE = 0.75  # of a GPU's memory, unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise


class _Model(NamedTuple):
    capability: int
    cores: int
    lanes_per_core: int
    gigahertz: float
    memory: int
    bytes_per_second: int
    cache: int
    shared_memory: int


_MODELS = {
    "a100": _Model(8, 108, 64, 1.41, 79 << 30, 2039 * 10**9, 40 << 20, 164 << 10),
    "h100": _Model(9, 132, 128, 1.98, 79 << 30, 3352 * 10**9, 50 << 20, 228 << 10),
    "h200": _Model(9, 132, 128, 1.98, 139 << 30, 4800 * 10**9, 50 << 20, 228 << 10),
}


class AbsentGPU(Accelerator):
    """One GPU, to plan and compile for. Making it starts JAX on a single CPU device, which stands in for it.

    Args:
        name: Its model, such as "h100".
    """

    def __init__(self, name: str) -> None:
        super().__init__("gpu")
        if name.lower() not in _MODELS:
            raise InputError(f"device: {name!r} is unknown; {suggestion(name, list(_MODELS))}")
        if not cuda_plugin.is_installed():
            raise InputError(
                "device: compiling for a GPU needs the extra compile-cuda, which is for Linux: "
                "pip install 'dd-rl[compile-cuda]'"
            )
        self.name, self._model = name.upper(), _MODELS[name.lower()]
        cuda_plugin.show()
        with _silenced():
            jax.config.update("jax_platforms", "cpu")  # the plug-in is loaded, and never asked for a device
            jax.config.update("jax_num_cpu_devices", 1)
            jax.config.update("jax_enable_compilation_cache", False)  # a cached program lists no thunks
            jax.devices()

    def free_memory(self) -> int:
        return int(self._model.memory * float(os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", _JAX_SHARE)))

    def host_memory_limit(self) -> float:
        return math.inf  # the GPU's host is not this one

    @cached_property
    def device(self) -> Any:
        """JAX's, for the shardings of a program's arguments."""
        from jax.experimental import topologies

        model = self._model
        description = f"""
            platform_name: "CUDA"  device_description_str: "{self.name}"
            dnn_version_info {{ major: 9 }}
            gpu_device_info {{
              cuda_compute_capability {{ major: {model.capability} }}
              core_count: {model.cores}  fpus_per_core: {model.lanes_per_core}
              clock_rate_ghz: {model.gigahertz}  l2_cache_size: {model.cache}
              device_memory_size: {model.memory}  memory_bandwidth: {model.bytes_per_second}
              shared_memory_per_core: {model.shared_memory}  shared_memory_per_block: 49152
              shared_memory_per_block_optin: {model.shared_memory - 1024}
              registers_per_core_limit: 65536  registers_per_block_limit: 65536
              threads_per_core_limit: 2048  threads_per_block_limit: 1024  threads_per_warp: 32
              thread_dim_limit_x: 1024  thread_dim_limit_y: 1024  thread_dim_limit_z: 64
              block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
              driver_version: "13.0.0"  runtime_version: "12.8.0"  compile_time_toolkit_version: "12.8.0"
            }}"""
        with _silenced():
            topology = topologies.get_topology_desc(
                platform="cuda", target_config=description, topology="1x1x1"
            )
        return topology.devices[0]

    def compile(self, lower: Callable[[], Any], steps: float, options: dict[str, Any]) -> tuple[Any, Census]:
        """The compiled program, and what it does in a step.

        Args:
            lower: Lowers it, with its arguments on `device`.
            steps: How many one call of it takes.
            options: XLA's.
        """
        try:
            lowered = lower()
        except RuntimeError as error:
            if "Unknown backend" not in str(error):
                raise
            raise InputError(
                "device: this sweep calls back to the host, as a Gymnasium environment does, and JAX "
                "compiles that only for a GPU that is present; leave out --device"
            ) from None
        with tempfile.TemporaryDirectory() as dump, _silenced():
            # Choosing among kernels by timing them needs the device.
            compiled = lowered.compile(options | {"xla_gpu_autotune_level": 0, "xla_dump_to": dump})
            # There is a second list only if XLA has made CUDA graphs, and it sorts last.
            thunks = max(Path(dump).glob("*thunk_sequence*.txt")).read_text()
        return compiled, take_census(compiled.as_text(), thunks, steps)


@contextmanager
def _silenced() -> Iterator[None]:
    """The plug-in's C++ keeps saying that it finds no driver. Its errors come as exceptions."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
