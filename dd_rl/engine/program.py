"""The compiled program: every group of a block advances in one call, on all devices."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dd_rl.devices import cpu_compiler_options
from dd_rl.engine import costs
from dd_rl.engine.batch import Batch, Report, size_in_bytes
from dd_rl.engine.loop import Schedule
from dd_rl.engine.planner import hardware
from dd_rl.engine.run import Budget, Inputs, State
from dd_rl.errors import InputError
from dd_rl.settings import MAX_STEPS, divide_up
from dd_rl.store.manifest import Group
from dd_rl.sweep import Sweep

_LOG_BYTES = 64 << 20  # for all runs in one chunk
_CACHE_BYTES = 2 << 30
_CAPACITIES = [1 << power for power in range(13, 3, -1)]
_SLOTS, _SHARED = PartitionSpec("slots"), PartitionSpec()


class Program:
    def __init__(self, sweep: Sweep, groups: Sequence[Group]) -> None:
        tiles = sum(divide_up(len(group.runs), group.lanes) for group in groups)
        self.devices = jax.local_devices()[:tiles]
        self._mesh = Mesh(np.array(self.devices), ("slots",))
        self._precision = sweep.precision
        self.budget = Budget(np.int32(sweep.last_step or MAX_STEPS), np.int32(sweep.episodes or MAX_STEPS))  # type: ignore[arg-type]

        self.batches: list[Batch] = []
        load = np.zeros(len(self.devices))
        for group in groups:
            batch = Batch(sweep, group, np.argsort(load, kind="stable"))
            np.add.at(load, batch.devices, costs.step_seconds(batch.template, hardware()))
            self.batches.append(batch)

        logs_episodes = sweep.episodes is not None
        slots = sum(batch.slot_count for batch in self.batches)
        bytes_per_step = slots * (
            16 * logs_episodes + (256 + 32 * len(sweep.setups[0].lags)) / sweep.probe_every
        )
        capacity = next(
            (each for each in _CAPACITIES if each * bytes_per_step <= _LOG_BYTES), _CAPACITIES[-1]
        )
        self.schedule = Schedule(sweep.probe_every, capacity, logs_episodes, hardware().tile_words)
        with self._numerics():
            self.statistic_names, self._log_shapes = zip(
                *(batch.describe(self.schedule) for batch in self.batches), strict=True
            )

        for name in {name for log in self._log_shapes for name in log.records.measurement.values} & set(
            sweep.axes
        ):
            raise InputError(
                f"{name!r} names both a measurement and an axis of the grid; rename the measurement"
            )

    @property
    def state_bytes(self) -> int:
        return sum(size_in_bytes(batch.state_shapes) * len(batch.runs) for batch in self.batches)

    @property
    def device_bytes(self) -> int:
        """The states, two chunks' logs, and a tile's working copies on each device."""
        total = tile = 0
        for batch, log in zip(self.batches, self._log_shapes, strict=True):
            state = size_in_bytes(batch.state_shapes)
            total += batch.slot_count * (state + 2 * size_in_bytes(log))
            tile = max(tile, batch.lanes.count * (2 * state + costs.working_bytes(batch.template)))
        return total + len(self.devices) * tile

    def compile(self, saved: list[State] | None) -> list[State]:
        """Compile, and return the states on the devices: `saved` ones, in run order, or first ones."""
        self._inputs = self._place([batch.inputs for batch in self.batches])

        def start(inputs: list[Inputs]) -> list[State]:
            return [batch.start(each) for batch, each in zip(self.batches, inputs, strict=True)]

        def chunk(states: list[State], inputs: list[Inputs], budget: Budget, steps: jax.Array) -> Any:
            results = [
                batch.advance(self.schedule, log, budget, steps, own_inputs, state)
                for batch, log, own_inputs, state in zip(
                    self.batches, self._log_shapes, inputs, states, strict=True
                )
            ]
            return [state for state, _ in results], [report for _, report in results]

        shapes = [
            jax.tree.map(lambda leaf, slots=batch.slot_count: self._abstract(slots, leaf), batch.state_shapes)
            for batch in self.batches
        ]
        with self._numerics(), _compile_cache(), ThreadPoolExecutor(1) as background:
            # XLA compiles the first program while Python traces the second.
            if saved is None:
                first = self._sharded(start, _SLOTS).lower(self._inputs)
                starting = background.submit(first.compile, self._compiler_options())
            specs = (_SLOTS, _SLOTS, _SHARED, _SHARED)
            lowered = self._sharded(chunk, specs, donate=0).lower(
                shapes, self._inputs, self.budget, np.int32(0)
            )
            self.executable = lowered.compile(self._compiler_options())
            if saved is None:
                return starting.result()(self._inputs)
        return self._place([batch.to_slots(state) for batch, state in zip(self.batches, saved, strict=True)])

    def advance(self, states: list[State], steps: int) -> tuple[list[State], list[Report]]:
        """Start a chunk, and return at once. `states` is used up."""
        return self.executable(
            states, self._inputs, self.budget, np.int32(min(steps, self.schedule.capacity))
        )

    def _sharded(self, function: Callable[..., Any], specs: Any, donate: int | None = None) -> Any:
        # Runs are independent, so devices never communicate.
        mapped = jax.shard_map(function, mesh=self._mesh, in_specs=specs, out_specs=_SLOTS, check_vma=False)
        return jax.jit(mapped, donate_argnums=donate)

    def _abstract(self, slots: int, leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(
            (slots, *leaf.shape), leaf.dtype, sharding=NamedSharding(self._mesh, _SLOTS)
        )

    def _place(self, tree: Any) -> Any:
        return jax.device_put(tree, NamedSharding(self._mesh, _SLOTS))

    @contextmanager
    def _numerics(self) -> Iterator[None]:
        with jax.default_matmul_precision(self._precision), jax.enable_x64(False):
            yield

    def _compiler_options(self) -> dict[str, Any]:
        if jax.default_backend() != "cpu":
            return {}
        devices = len(self.devices)
        spare = jax.local_device_count() // devices
        return cpu_compiler_options(
            devices, any(costs.suits_library(each.template, spare) for each in self.batches)
        )


@contextmanager
def _compile_cache() -> Iterator[None]:
    """Keep compiled programs in a folder private to the user, unless JAX has been given one."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        yield
        return
    folder = platformdirs.user_cache_path("dd-rl")
    size = jax.config.values["jax_compilation_cache_max_size"]
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:  # as on a cluster node with a read-only home
        yield
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    compilation_cache.reset_cache()
    try:
        yield
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
        jax.config.update("jax_compilation_cache_max_size", size)
        compilation_cache.reset_cache()
