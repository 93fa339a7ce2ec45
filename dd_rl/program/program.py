"""The compiled program: every group of a block advances in one call, on all devices."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dd_rl.backends import backend
from dd_rl.planning import costs
from dd_rl.planning.blueprint import Blueprints, numerics
from dd_rl.planning.layout import device_count, schedule_for
from dd_rl.planning.modes import compiler_options
from dd_rl.planning.plan import Plan
from dd_rl.program.background import in_background
from dd_rl.program.batch import Batch, Report
from dd_rl.program.compile_cache import compile_cache
from dd_rl.settings import MAX_STEPS
from dd_rl.store.manifest import Block, Group
from dd_rl.sweep import Sweep
from dd_rl.training.state import Budget, Inputs, State

_SLOTS, _SHARED = PartitionSpec("slots"), PartitionSpec()


class Program:
    """Trains one wave, a chunk at a time.

    Args:
        sweep: The one that the wave belongs to.
        groups: The wave's.
        blueprints: The sweep's, if planning has made them already.
    """

    def __init__(self, sweep: Sweep, groups: Sequence[Group], blueprints: Blueprints | None = None) -> None:
        self.sweep, self.groups = sweep, groups
        self.blueprints = Blueprints(sweep) if blueprints is None else blueprints
        self.devices = backend().devices()[: device_count(groups)]
        self.schedule = schedule_for(sweep, groups)
        self._mesh = Mesh(np.array(self.devices), ("slots",))
        self.budget = Budget(np.int32(sweep.last_step or MAX_STEPS), np.int32(sweep.episodes or MAX_STEPS))  # type: ignore[arg-type]
        self._compiled: dict[str, Any] = {}

        self.batches: list[Batch] = []
        # The devices with the least work so far get the next group's extra tiles.
        load = np.zeros(len(self.devices))
        for group in groups:
            batch = Batch(sweep, group, self.blueprints[group], np.argsort(load, kind="stable"))
            np.add.at(load, batch.devices, costs.step_seconds(batch.template, backend()))
            self.batches.append(batch)

    @classmethod
    def of(cls, plan: Plan, block: Block) -> Self:
        """The program of one `block` of `plan`. Nothing is compiled yet."""
        return cls(plan.sweep, plan.groups_of(block), plan.blueprints)

    def after(self, previous: "Program | None") -> Self:
        """Take over what the `previous` wave has compiled, if only its runs were different."""
        if previous is not None and previous._shape() == self._shape():
            self._compiled = previous._compiled
        return self

    def _shape(self) -> Any:
        return self.devices, [(batch.blueprint, batch.lanes, batch.slot_count) for batch in self.batches]

    @property
    def is_compiled(self) -> bool:
        return bool(self._compiled)

    @property
    def executable(self) -> Any:
        """The compiled chunk, once `compile` has been called."""
        return self._compiled["chunk"].result()

    def compile(self, saved: list[State] | None, meanwhile: Callable[[], Any] = lambda: None) -> list[State]:
        """Compile, and return the states on the devices.

        Args:
            saved: The states to go on from, in run order; or None for first ones.
            meanwhile: Is called once XLA is compiling, when Python has nothing else to do.
        """
        self._inputs = self._place([batch.inputs for batch in self.batches])

        def start(inputs: list[Inputs]) -> list[State]:
            return [batch.start(each) for batch, each in zip(self.batches, inputs, strict=True)]

        with compile_cache():
            # XLA compiles the first program while Python traces the second.
            if saved is None:
                starting = self._compiling(self._sharded(start, _SLOTS), self._inputs)
            compiling = self._compiling(*self._chunk())
            meanwhile()
            compiling.result()
            if saved is None:
                return starting.result()(self._inputs)
        # Each is dropped from the host as soon as the devices have it.
        return [self._place(batch.to_slots(saved.pop(0))) for batch in self.batches]

    def lowered(self, devices: Sequence[Any]) -> Any:
        """The chunk, lowered from shapes alone, for `devices` that need not be present."""
        self._mesh = Mesh(np.array(devices), ("slots",))
        function, *arguments = self._chunk()
        with numerics(self.sweep):
            return function.lower(*arguments)

    def _chunk(self) -> tuple[Any, ...]:
        """The function, and then the shapes of its arguments."""

        def chunk(states: list[State], inputs: list[Inputs], budget: Budget, steps: jax.Array) -> Any:
            return _unzipped(
                batch.advance(self.schedule, budget, steps, own_inputs, state)
                for batch, own_inputs, state in zip(self.batches, inputs, states, strict=True)
            )

        states, inputs = [], []
        for batch in self.batches:
            in_slots = partial(jax.tree.map, partial(self._abstract, batch.slot_count))
            states.append(in_slots(batch.blueprint.state_shapes))
            inputs.append(in_slots(jax.tree.map(lambda leaf: leaf[0], batch.inputs)))
        sharded = self._sharded(chunk, (_SLOTS, _SLOTS, _SHARED, _SHARED), donate=0)
        return sharded, states, inputs, self.budget, np.int32(0)

    def remeasure(self, states: list[State], chosen: list[np.ndarray]) -> tuple[list[State], list[Report]]:
        """Measure again the runs whose budget has been raised, and return the new states and reports.

        Args:
            states: Each group's. They are used up.
            chosen: For each group, whether each of its runs is one of those.
        """

        def again(states: list[State], inputs: list[Inputs], chosen: list[jax.Array], budget: Budget) -> Any:
            return _unzipped(
                batch.remeasure(self.schedule, budget, slots, own_inputs, state)
                for batch, slots, own_inputs, state in zip(self.batches, chosen, inputs, states, strict=True)
            )

        slots = self._place([batch.to_slots(each) for batch, each in zip(self.batches, chosen, strict=True)])
        arguments = states, self._inputs, slots, self.budget
        with compile_cache():
            sharded = self._sharded(again, (_SLOTS, _SLOTS, _SLOTS, _SHARED), donate=0)
            return self._compiling(sharded, *arguments).result()(*arguments)

    def _compiling(self, function: Any, *arguments: Any) -> Any:
        if function.__name__ not in self._compiled:
            with numerics(self.sweep):
                lowered = function.lower(*arguments)
            self._compiled[function.__name__] = in_background(lowered.compile, self._compiler_options())
        return self._compiled[function.__name__]

    def advance(self, states: list[State], steps: int) -> tuple[list[State], list[Report]]:
        """Start a chunk, and return its future states and reports at once.

        Args:
            states: Each group's. They are used up.
            steps: How far to go, if the schedule has room for that many.
        """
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

    def _compiler_options(self) -> dict[str, Any]:
        return compiler_options(self.blueprints, self.groups)


def _unzipped(results: Iterable[tuple[State, Report]]) -> tuple[list[Any], ...]:
    return tuple(map(list, zip(*results, strict=True)))
