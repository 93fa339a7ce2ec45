"""GPUs and TPUs, which wait on kernel launches and so train all their runs at once."""

import math

from dd_rl.backends.base import Backend, Costs, WaveLimits
from dd_rl.backends.loops import Loops
from dd_rl.deferred import jax


class Accelerator(Backend):
    """A device with memory of its own.

    Args:
        platform: JAX's name for it.
    """

    # From data sheets, not from measurement: some tens of kernels a step, 1 TB/s, and 10 TFLOP/s.
    costs = Costs(compile=4.0, launch=6e-5, read=4e-12, update=3e-11, multiply_add=2e-13)
    wave_limits = WaveLimits()
    tile_draws = 1 << 26
    loops = Loops(lane_draws=1 << 20, blocks=True, unroll=4, packed_size=32)

    def __init__(self, platform: str = "gpu") -> None:
        self.platform = platform

    def lanes(self, runs: int, working_bytes: int, steps: int) -> int:
        return runs

    def free_memory(self) -> int:
        statistics = [device.memory_stats() for device in jax.local_devices()]
        return sum(each["bytes_limit"] - each["bytes_in_use"] for each in statistics)

    def memory_limit(self, host_limit: float = math.inf) -> int:
        return self.free_memory()

    def peak_memory(self, on_devices: int, on_host: int) -> int:
        return on_devices
