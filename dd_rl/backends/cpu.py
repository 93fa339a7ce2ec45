"""The CPU, where each core is a device, and a loop with no library call in it is one kernel."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from dd_rl.backends.base import Backend, Costs, T, WaveLimits
from dd_rl.backends.devices import VECTOR, available_host_memory, free_host_memory, usable_cores
from dd_rl.backends.extra_options import extra_options
from dd_rl.deferred import jax, jnp

_CACHE_BYTES = 1 << 20
_MANY_LANES, _MANY_STEPS = 128, 10_000_000
# A small table's step is all latency, which lanes hide. So they soon make up for their longer compiling.
_TINY_BYTES, _TINY_LANES, _TINY_STEPS = 4096, 32, 2_000_000
_MOST_HOSTED_LANES = 16
# The reshape mover would undo how `product.py` arranges its transpositions.
_ONE_THREAD = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,reshape-mover",
}
_SINGLE_KERNEL_LOOPS = {
    "xla_cpu_small_while_loop_byte_threshold": str(2**40),
    "xla_force_enable_experimental_llvm_ir_gemm": "true",  # the alternative in a kernel is 30 times slower
}


class CPU(Backend):
    """The host's own cores and memory."""

    platform = "cpu"
    costs = Costs(
        trace=0.3,
        compile=1.1,
        launch=1.8e-7,
        read=1e-11,
        update=1.3e-10,
        multiply_add=1.3e-11,
        state_byte=1e-8,
    )
    wave_limits = WaveLimits(runs=8192, state_bytes=128 << 20, chunk_seconds=1.0)
    tile_draws = 1 << 19
    has_own_memory = False
    compiles_apart = True
    calls_at_once = 32  # XLA's limit. Each gets a core, if they come from different threads.

    def devices(self) -> list[Any]:
        """One for each core, unless the user has told JAX how many to make."""
        flagged = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
        chosen = flagged or jax.config.values["jax_num_cpu_devices"] >= 0
        return _own_client(jax.local_device_count() if chosen else _cores()).local_devices()

    def lanes(self, runs: int, working_bytes: int, steps: int) -> int:
        """One, since a lone run's loop is quicker to compile. Only very many small runs beat it."""
        most = _CACHE_BYTES // working_bytes
        if working_bytes <= _TINY_BYTES and runs >= _TINY_LANES and runs * steps >= _TINY_STEPS:
            most = _TINY_LANES
        elif most < _MANY_LANES or runs * steps < _MANY_STEPS:
            return 1
        tiles = math.ceil(runs / most)
        return math.ceil(runs / tiles)

    def hosted_lanes(self, runs: int, working_bytes: int, steps: int) -> int:
        """A call costs more than a small network's step, so as many runs share one as the cache holds."""
        most = min(_MOST_HOSTED_LANES, max(1, _CACHE_BYTES // working_bytes))
        return math.ceil(runs / math.ceil(runs / most))

    def free_memory(self) -> int:
        return available_host_memory()

    def memory_limit(self, host_limit: float = math.inf) -> int:
        return int(min(host_limit, free_host_memory()))

    def peak_memory(self, on_devices: int, on_host: int) -> int:
        return on_devices + on_host

    def compiler_options(self, devices: int, uses_library: bool, short_loops: bool = False) -> dict[str, Any]:
        """A library call stops a loop from becoming one kernel, so it pays only for large products."""
        # Leave `xla_cpu_copy_insertion_use_region_analysis` off: it miscompiles single-kernel loops.
        options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
        extra = _SINGLE_KERNEL_LOOPS | {"xla_llvm_ir_gemm_tile_size": _product_tile()}
        if short_loops and not uses_library:  # which would be unrolled first, and then never vectorised
            extra["xla_cpu_disable_loop_unrolling"] = "true"
        options |= extra_options(extra)
        if uses_library:
            options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
            if devices == 1:
                return options | {"xla_disable_hlo_passes": "reshape-mover"}
            return options | _ONE_THREAD  # each core is busy with its own runs
        # XLA's own products need one thread, and factors that are not transposed.
        return {
            **options,
            **_ONE_THREAD,
            **_quick_emitters(),
            "xla_disable_hlo_passes": "cpu-parallel-task-assigner,transpose-folding,reshape-mover",
            "xla_cpu_experimental_ynn_fusion_type": "",
            "xla_backend_optimization_level": 1,  # higher ones only take longer to compile
        }

    def hasty_options(self) -> dict[str, Any]:
        return _quick_emitters() | {
            "xla_backend_optimization_level": 0,
            "xla_cpu_parallel_codegen_split_count": 1,
        }

    def quickest_width(self, units: int, rows: int) -> int:
        """Whole vectors. With one row the remainder is scalar code, and with more only shorter vectors."""
        spare = -units % VECTOR
        pays = units > VECTOR and (rows == 1 or spare <= VECTOR // 2)
        return units + spare if pays else units

    def product(self, left: jax.Array, right: jax.Array) -> jax.Array:
        from dd_rl.backends.product import product  # which imports JAX

        return product(left, right) if left.dtype == right.dtype == jnp.float32 else left @ right

    def repeated(self, row: jax.Array, count: int) -> jax.Array:
        """The gradient is then a product, which is vectorised where a sum is not."""
        if count == 1:
            return super().repeated(row, count)
        return self.product(jnp.ones_like(row, shape=(count, 1)), row[None])

    def patches(self, images: jax.Array, sides: tuple[int, ...], strides: tuple[int, ...]) -> jax.Array:
        from dd_rl.backends.patches import patches

        return patches(images, sides, strides)

    def laid_out(self, tree: T) -> T:
        from dd_rl.backends.product import narrow_by_columns

        return jax.tree.map(narrow_by_columns, tree)

    def argsort(self, random_bits: jax.Array) -> jax.Array:
        """A CPU sorts plain numbers many times faster than pairs, so each position is put in a number."""
        length = random_bits.shape[-1]
        position_bits = (length - 1).bit_length()
        if not 0 < position_bits <= 16:
            return super().argsort(random_bits)

        def by_low_bits(keys: jax.Array) -> jax.Array:
            tagged = keys << position_bits | jnp.arange(length, dtype=jnp.uint32)
            return (jnp.sort(tagged, stable=False) & (1 << position_bits) - 1).astype(jnp.int32)

        # A radix sort with two digits: the bits that fit beside a position, then the rest.
        along = partial(jnp.take_along_axis, axis=-1, mode="promise_in_bounds")
        first = by_low_bits(random_bits)
        return along(first, by_low_bits(along(random_bits, first) >> 32 - position_bits))

    def call_host(self, fill: Callable[..., None], result: Any, *arguments: jax.Array) -> jax.Array:
        """The arrays are in the host's memory already, so nothing is copied."""
        from jax.experimental.buffer_callback import buffer_callback

        return buffer_callback(lambda _, *arrays: fill(*arrays), result, vmap_method="broadcast_all")(
            *arguments
        )

    def batchable(self, decompose: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """LAPACK gets one matrix at a time.

        Given a batch, jaxlib waits for helpers from the thread pool, and deadlocks if each of its threads is
        a device doing the same.
        """
        # Through a lambda, or the routine's default arguments would be traced too.
        return jax.custom_batching.sequential_vmap(lambda matrix: decompose(matrix))


def _quick_emitters() -> dict[str, Any]:
    """The older ones, which a single kernel uses anyway, compile the rest faster. JAX 0.11 has no choice."""
    return {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}


_cores = cache(usable_cores)  # a plan and its programs must agree on the devices


@cache
def _own_client(devices: int) -> Any:
    """JAX's own client is the user's: it may have started already, and its devices are not ours to change."""
    from jaxlib.xla_client import make_cpu_client

    return make_cpu_client(num_devices=devices)


@cache
def _product_tile() -> str:
    """Rows, inner steps and vectors of columns. The tile's sums must fit in the vector registers.

    It may be at most two vectors wide: past that, XLA miscounts the remaining columns and corrupts memory.
    """
    extensions: Any = np.show_config(mode="dicts")
    has_32_registers = re.search("AVX512|X86_V4|ASIMD", str(extensions["SIMD Extensions"].get("found")))
    return "8:2:2*vectwidth" if has_32_registers else "6:2:2*vectwidth"
