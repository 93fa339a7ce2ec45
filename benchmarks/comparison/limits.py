"""The machine's greatest rates of arithmetic and of memory traffic, on all its devices at once."""

import platform
import timeit
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np

from comparison.record import Limits
from dd_rl.backends import backend
from dd_rl.deferred import jax, jnp

_PACKAGES = ("dd-rl", "jax", "gymnax", "rejax", "stable-baselines3", "torch")
_SIZES = [1 << power for power in range(14, 29, 2)]


def _least_seconds(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(lambda: jax.block_until_ready(call()), number=1, repeat=6))


def _on_each_device(function: Callable[[Any], Any], shape: tuple[int, ...]) -> float:
    """The seconds that all devices take for `function` of an array of their own."""
    each = jax.sharding.PartitionSpec("devices")
    mesh = jax.sharding.Mesh(np.array(backend().devices()), ("devices",))
    whole = np.ones((mesh.size * shape[0], *shape[1:]), np.float32)
    array = jax.device_put(whole, jax.sharding.NamedSharding(mesh, each))
    alone = backend().compiler_options(mesh.size, uses_library=True)  # a device keeps to its own core
    mapped = jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=each, out_specs=each), compiler_options=alone
    )
    return _least_seconds(partial(mapped, array))


def _flops(on_cpu: bool) -> float:
    side = 2048 if on_cpu else 8192
    seconds = _on_each_device(lambda matrix: jnp.dot(matrix, matrix, precision="highest"), (side, side))
    rates = [len(backend().devices()) / seconds]
    if on_cpu:  # where NumPy's library may beat XLA's
        left, right = np.ones((2, side, side), np.float32)
        rates.append(1 / _least_seconds(lambda: left @ right))
    return 2 * side**3 * max(rates)


def _bandwidth(size: int) -> float:
    passes = min(max(8, (1 << 30) // size), 1 << 14)

    def update(array: Any) -> Any:
        return jax.lax.fori_loop(0, passes, lambda _, values: 0.5 * values + 1, array)

    return 2 * size * passes * len(backend().devices()) / _on_each_device(update, (size // 4,))


def measure_limits() -> Limits:
    devices, on_cpu = backend().devices(), jax.default_backend() == "cpu"
    found = {name: each.version for name in _PACKAGES for each in metadata.distributions(name=name)}
    return Limits(
        device=f"{len(devices)} × {devices[0].device_kind}",
        versions={"Python": platform.python_version(), **found},
        flops=_flops(on_cpu),
        bandwidths={size: _bandwidth(size) for size in _SIZES},
        runs_in_turn=on_cpu,
    )
