"""What the rest of dd-rl asks of a kind of device."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dd_rl.backends.loops import Loops
from dd_rl.deferred import jax, jnp

T = TypeVar("T")


@dataclass(frozen=True)
class Costs:
    """Rough times in seconds, on one device.

    Args:
        trace: Tracing an ordinary group, which Python does for one at a time.
        compile: That, and compiling it.
        launch: The fixed part of a step or an update, which a whole tile shares.
        read: Reading a parameter, once for a forward pass.
        update: The optimiser's pass over a parameter.
        multiply_add: One of those in a matrix product.
        state_byte: How long a chunk should last for each byte of state, if it has to copy the state.
    """

    trace: float
    compile: float
    launch: float
    read: float
    update: float
    multiply_add: float
    state_byte: float = 0.0


@dataclass(frozen=True)
class WaveLimits:
    """The size past which a wave trains no faster, and only takes longer to stop and save.

    Args:
        runs: On each device.
        state_bytes: On each device.
        chunk_seconds: Of the shortest chunk that is worth a call.
    """

    runs: float = math.inf
    state_bytes: float = math.inf
    chunk_seconds: float = math.inf


class Backend(ABC):
    """A kind of device. The methods that compute give the same results on all kinds, but for rounding."""

    platform: str  # JAX's name for it
    costs: Costs
    wave_limits: WaveLimits
    tile_draws: int  # how many random 32-bit numbers a tile may hold at once
    loops = Loops()
    has_own_memory: bool  # apart from the host's, so that the compiler knows all that it will hold
    compiles_apart = False  # whether each group has its own executable, or a wave has one
    calls_at_once = 1  # of executables, that one device runs side by side

    def devices(self) -> list[Any]:
        """Those that this process trains on."""
        return jax.local_devices()

    @abstractmethod
    def lanes(self, runs: int, working_bytes: int, steps: int) -> int:
        """How many runs a device should train at once.

        Args:
            runs: The device's share of a group.
            working_bytes: What one update of one run touches.
            steps: The most that a run takes.
        """

    def hosted_lanes(self, runs: int, working_bytes: int, steps: int) -> int:
        """`lanes`, if each step of a tile is a call to the host."""
        return self.lanes(runs, working_bytes, steps)

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that all local devices together can still allocate."""

    @abstractmethod
    def memory_limit(self, host_limit: float = math.inf) -> int:
        """The most that `peak_memory` may be.

        Args:
            host_limit: The bytes of the host's memory that this process was given, as by a cluster.
        """

    def host_memory_limit(self) -> float:
        """The most that a wave may take on the host, where `memory_limit` leaves that open."""
        return math.inf

    @abstractmethod
    def peak_memory(self, on_devices: int, on_host: int) -> int:
        """The bytes that count against a budget of memory.

        Args:
            on_devices: Those of the program's arrays.
            on_host: Those of the process itself, for compiling and saving.
        """

    def fetch(self, array: jax.Array, key: tuple[slice, ...]) -> np.ndarray:
        """The part `key` of `array`, which is on one device, on the host."""
        return np.asarray(array)[key]

    def compiler_options(self, devices: int, uses_library: bool, short_loops: bool = False) -> dict[str, Any]:
        """XLA's options for one program.

        Args:
            devices: How many it runs on.
            uses_library: Whether a library should compute its matrix products, if there is a choice.
            short_loops: Whether much of its time goes to loops of a vector's length or less.
        """
        return {}

    def quickest_width(self, units: int, rows: int) -> int:
        """The width, no less than `units`, to which a dense layer of a lone run is best padded.

        Args:
            units: The layer's own.
            rows: How many pass through it in an update.
        """
        return units

    def hasty_options(self) -> dict[str, Any]:
        """XLA's further options for a program that takes longer to compile than it will ever run."""
        return {}

    def product(self, left: jax.Array, right: jax.Array) -> jax.Array:
        """The product of the matrices `left` and `right`."""
        return left @ right

    def repeated(self, row: jax.Array, count: int) -> jax.Array:
        """A matrix of `count` copies of `row`, such as a bias."""
        return jnp.broadcast_to(row, (count, len(row)))

    def patches(self, images: jax.Array, sides: tuple[int, ...], strides: tuple[int, ...]) -> jax.Array:
        """What a convolution sees at each place: `[row × down × across, height × width × channel]`.

        Args:
            images: `[row, height, width, channel]`.
            sides: The kernel's height and width.
            strides: Down, and across.
        """

        def windows(array: jax.Array, axis: int) -> jax.Array:
            side, stride = sides[axis - 1], strides[axis - 1]
            reach = array.shape[axis] - side + 1
            slices = [jax.lax.slice_in_dim(array, at, at + reach, stride, axis) for at in range(side)]
            return jnp.stack(slices, 3)

        stacked = images if sides == images.shape[1:3] else windows(windows(images, 2), 1)
        return stacked.reshape(-1, math.prod(sides) * images.shape[3])

    def laid_out(self, tree: T) -> T:
        """The arrays of `tree`, stored in the order that suits a loop which updates them."""
        return tree

    def argsort(self, random_bits: jax.Array) -> jax.Array:
        """`jnp.argsort` of the `uint32` array `random_bits`, along its last axis."""
        return jnp.argsort(random_bits)

    def call_host(self, fill: Callable[..., None], result: Any, *arguments: jax.Array) -> jax.Array:
        """An array that Python computes. Under `vmap` there is one call, and every array has the new axes.

        Args:
            fill: Takes an array to fill, and then the `arguments`, each as something that NumPy can view.
            result: The shape and type of that array.
            *arguments: The first is a vector.
        """

        def filled(*arrays: Any) -> np.ndarray:
            array = np.empty((*arrays[0].shape[:-1], *result.shape), result.dtype)
            fill(array, *arrays)
            return array

        return jax.pure_callback(filled, result, *arguments, vmap_method="broadcast_all")

    def batchable(self, decompose: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """`decompose`, a routine of `jnp.linalg` that takes one matrix, in a form that is safe to `vmap`."""
        return decompose

    def singular_values(self, matrix: jax.Array) -> jax.Array:
        """Those of `matrix`, in any order."""
        return self.batchable(jnp.linalg.svdvals)(matrix)
