"""GPUs and TPUs, which wait on kernel launches and so train all their runs at once."""

from __future__ import annotations

import math

import numpy as np

from dd_rl.backends.base import Backend, Costs, WaveLimits
from dd_rl.backends.devices import available_host_memory
from dd_rl.backends.loops import Loops
from dd_rl.deferred import jax, jnp

_FETCHED_WHOLE = 64 << 20  # bytes. Each shape of a part costs a small compilation.


class Accelerator(Backend):
    """A device with memory of its own.

    Args:
        platform: JAX's name for it.
    """

    # From data sheets, not from measurement: some tens of kernels a step, 1 TB/s, and 10 TFLOP/s.
    costs = Costs(trace=0.3, compile=4.0, launch=6e-5, read=4e-12, update=3e-11, multiply_add=2e-13)
    wave_limits = WaveLimits()
    tile_draws = 1 << 26
    loops = Loops(lane_draws=1 << 20, blocks=True, unroll=4, packed_size=32)
    has_own_memory = True

    def __init__(self, platform: str = "gpu") -> None:
        self.platform = platform

    def lanes(self, runs: int, working_bytes: int, steps: int) -> int:
        return runs

    def free_memory(self) -> int:
        statistics = [device.memory_stats() for device in jax.local_devices()]
        return sum(each["bytes_limit"] - each["bytes_in_use"] for each in statistics)

    def memory_limit(self, host_limit: float = math.inf) -> int:
        return self.free_memory()

    def host_memory_limit(self) -> float:
        return available_host_memory()

    def peak_memory(self, on_devices: int, on_host: int) -> int:
        return on_devices

    def fetch(self, array: jax.Array, key: tuple[slice, ...]) -> np.ndarray:
        """JAX keeps the host's copy of an array for as long as the array, so a large one is cut first."""
        if array.nbytes <= _FETCHED_WHOLE:
            return super().fetch(array, key)
        whole = [slice(None)] * (array.ndim - len(key))
        spans = [range(size)[each] for size, each in zip(array.shape, [*key, *whole], strict=True)]
        return np.asarray(jax.lax.dynamic_slice(array, [each.start for each in spans], list(map(len, spans))))

    def singular_values(self, matrix: jax.Array) -> jax.Array:
        """cuSOLVER takes a batch of SVDs one by one, past 32 by 32, but a batch of eigenproblems at once.

        The eigenvalues of [[0, A], [Aᵀ, 0]] are ± the singular values of A, and as precise. Those of AᵀA
        would lose the smaller half of the digits.
        """
        tall = matrix if len(matrix) >= matrix.shape[1] else matrix.T
        square = jnp.linalg.qr(tall, mode="r") if len(tall) > tall.shape[1] else tall
        zeros = jnp.zeros_like(square)
        return jnp.abs(jnp.linalg.eigvalsh(jnp.block([[zeros, square], [square.T, zeros]]))[len(square) :])
