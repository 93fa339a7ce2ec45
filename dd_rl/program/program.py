"""A wave on the devices: its executables, its states, and the threads that call the one with the other."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Self

import jax
import numpy as np

from dd_rl.backends import backend
from dd_rl.planning import costs
from dd_rl.planning.blueprint import Blueprints
from dd_rl.planning.layout import device_count, piece_count, schedule_for
from dd_rl.planning.modes import compiler_options
from dd_rl.planning.plan import Plan
from dd_rl.program import gathering
from dd_rl.program.batch import Batch, Report
from dd_rl.program.compiler import Compiler, Source
from dd_rl.program.stopwatch import Stopwatch
from dd_rl.program.unit import Devices, Unit, sharding
from dd_rl.settings import MAX_STEPS, divide_up
from dd_rl.store.manifest import Block, Group
from dd_rl.sweep import Sweep
from dd_rl.training.state import Budget, State


class _Piece:
    """Some slots of a unit, which one call advances."""

    def __init__(self, unit: Unit, number: int) -> None:
        self.unit, self.number, self.devices = unit, number, unit.pieces[number]
        self.inputs: list[jax.Array] = []
        self.state: Future[list[jax.Array]] | None = None  # after the calls that have been queued

    def place(self, trees: Sequence[Any]) -> list[jax.Array]:
        return jax.device_put(self.unit.piece_of(trees, self.number), sharding(self.devices))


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
        self.budget = Budget(np.int32(sweep.last_step or MAX_STEPS), np.int32(sweep.episodes or MAX_STEPS))  # type: ignore[arg-type]
        self.compiler = Compiler(self.blueprints.memo)
        self._stopwatch = Stopwatch()
        self._executables: dict[str, Future[Any]] = {}
        self._needed: dict[tuple[str, Unit, Devices], Future[Any]] = {}

        if backend().compiles_apart:
            self._units, threads = list(map(self._alone, groups)), len(self.devices)
        else:  # one thread waits for a chunk's reports, while the other queues the next
            self._units, threads = [self._together()], 2
        self._threads = ThreadPoolExecutor(threads, "dd-rl training")
        self._pieces = {
            unit: [_Piece(unit, each) for each in range(len(unit.pieces))] for unit in self._units
        }
        self._unit_of = [unit for unit in self._units for _ in unit.batches]
        self.batches = [batch for unit in self._units for batch in unit.batches]
        # Each group's rows in the block, which holds their runs one group after another.
        stops = np.cumsum([len(group.runs) for group in groups])
        self.rows = np.split(np.arange(stops[-1]), stops[:-1])

    def _alone(self, group: Group) -> Unit:
        """Its pieces are for any thread to take, so they need only enough devices for all the calls."""
        blueprint = self.blueprints[group]
        count = piece_count(self.sweep, blueprint.template, group, self.schedule)
        homes = self.devices[: divide_up(len(self.devices), backend().calls_at_once)]
        first = sum(len(each.runs) for each in self.groups[: self.groups.index(group)])
        pieces = [(homes[(first + number) % len(homes)],) for number in range(count)]
        batch = Batch(self.sweep, group, blueprint, np.arange(count))
        return Unit(self.sweep, [batch], self.schedule, pieces, self._compiler_options([group]))

    def _together(self) -> Unit:
        batches, load = [], np.zeros(len(self.devices))
        for group in self.groups:
            # The devices with the least work so far get the next group's extra tiles.
            batch = Batch(self.sweep, group, self.blueprints[group], np.argsort(load, kind="stable"))
            np.add.at(load, batch.devices, costs.step_seconds(batch.template, backend()))
            batches.append(batch)
        options = self._compiler_options(self.groups)
        return Unit(self.sweep, batches, self.schedule, [tuple(self.devices)], options)

    @classmethod
    def of(cls, plan: Plan, block: Block) -> Self:
        """The program of one `block` of `plan`. Nothing is compiled yet."""
        return cls(plan.sweep, plan.groups_of(block), plan.blueprints)

    def after(self, previous: "Program | None") -> Self:
        """Take over what the sweep's `previous` wave has compiled, where only its runs were different."""
        known = {} if previous is None else previous._executables
        for unit in self._units:
            for devices in set(unit.pieces):
                names = (make(devices).name for make in (unit.start, unit.chunk, unit.remeasure))
                self._executables |= {name: known[name] for name in names if name in known}
        return self

    @property
    def is_compiled(self) -> bool:
        """Whether `compile` has been called, or an earlier wave has left nothing for it to do."""
        return all(unit.chunk(unit.pieces[0]).name in self._executables for unit in self._units)

    @property
    def executable(self) -> Any:
        """The compiled chunk of the first group, and so on an accelerator of all. It waits for it."""
        return self._executable("chunk", self._units[0], self._units[0].pieces[0]).result()

    def lowered(self, devices: Sequence[Any]) -> Any:
        """An accelerator's chunk, lowered from shapes alone, for `devices` that need not be present."""
        (unit,) = self._units
        return unit.chunk(tuple(devices)).lower()

    def compile(self, saved: list[State] | None = None) -> Self:
        """Begin to compile, a group after another, and return at once.

        Args:
            saved: The states to go on from, in run order; or None for first ones. Each is taken from the
                list as soon as the devices have it.
        """
        for unit in self._units:
            for devices in dict.fromkeys(unit.pieces):
                for name in ("start", "chunk") if saved is None else ("chunk",):
                    self._executable(name, unit, devices)
        self.compiler.afterwards(self.blueprints.memo.save)
        for unit, pieces in self._pieces.items() if saved is not None else ():
            placed: list[list[jax.Array]] = [[] for _ in pieces]
            for batch in unit.batches:
                arrays = jax.tree.leaves(saved.pop(0))  # type: ignore[union-attr]
                runs = np.split(batch.to_slots(np.arange(len(batch.runs))), len(pieces))
                for piece, own, leaves in zip(pieces, runs, placed, strict=True):
                    leaves += [gathering.in_slots(array, own, sharding(piece.devices)) for array in arrays]
            for piece, leaves in zip(pieces, placed, strict=True):
                piece.state = Future()
                piece.state.set_result(leaves)
        return self

    def compiled(self) -> np.ndarray:
        """For each group, whether it could train now. Raises the error of any that failed to compile."""
        waiting = set()
        for (_, unit, _), executable in self._needed.items():
            if executable.done():
                executable.result()
            else:
                waiting.add(unit)
        return np.array([unit not in waiting for unit in self._unit_of])

    def wait(self, seconds: float | None = None) -> None:
        """Until another function is compiled, for at most so many `seconds`. With None, until all are."""
        pending = [each for each in self._needed.values() if not each.done()]
        if seconds is None:
            wait(pending)
        else:
            wait(pending, seconds, FIRST_COMPLETED)

    def share_of_compiling(self) -> float:
        """Of the time for which threads have compiled or trained since the last call, from 0 to 1."""
        compiling, training = self.compiler.stopwatch.lap(), self._stopwatch.lap()
        return compiling / (compiling + training) if training else 0.0

    def advance(self, steps: int, moving: Sequence[bool] | None = None) -> "Future[list[Report | None]]":
        """Queue a chunk, and return each group's future report, on the host; or None if it stood still.

        Args:
            steps: How far to go, if the schedule has room for that many.
            moving: For each group, whether it should. By default all do.
        """
        units = [unit for index, unit in enumerate(self._unit_of) if moving is None or moving[index]]
        shared = [*self.budget, np.int32(min(steps, self.schedule.capacity))]
        calls = {
            unit: [self._call("chunk", piece, shared) for piece in self._begun(unit)]
            for unit in sorted(dict.fromkeys(units), key=_seconds_for_a_piece, reverse=True)
        }
        return self._reports(calls, has_episodes=True)

    def remeasure(self, chosen: Sequence[np.ndarray]) -> "Future[list[Report | None]]":
        """Measure again the runs whose budget has been raised. Returns what `advance` does.

        Args:
            chosen: For each group, whether each of its runs is one of those.
        """
        in_slots, calls = [batch.to_slots(own) for batch, own in zip(self.batches, chosen, strict=True)], {}
        for unit in self._units:
            own = [slots for slots, owner in zip(in_slots, self._unit_of, strict=True) if owner is unit]
            calls[unit] = [
                self._call("remeasure", piece, list(self.budget), piece.place(own))
                for piece in self._begun(unit)
            ]
        return self._reports(calls, has_episodes=False)

    def has_state(self, index: int) -> bool:
        """Whether the group at `index` has been given a state, or been asked for one."""
        return self._pieces[self._unit_of[index]][0].state is not None

    def state(self, index: int) -> State:
        """That of the group at `index`, after the queued chunks. It can be read until another is queued.

        Its arrays are `InRunOrder`, which `jax.device_get` turns into NumPy's.
        """
        unit, batch = self._unit_of[index], self.batches[index]
        pieces = [piece.state.result() for piece in self._begun(unit)]  # type: ignore[union-attr]
        states = [unit.states_from(leaves)[unit.batches.index(batch)] for leaves in pieces]
        return jax.tree.map(lambda *leaves: gathering.InRunOrder(leaves, batch.slots), *states)

    def edit(self, change: Callable[[State, Batch], State]) -> None:
        """Replace each state by `change(state, its group)`. That sees some of the slots, on the devices."""
        for unit in self._units:
            for piece in self._begun(unit):
                leaves = piece.state.result()  # type: ignore[union-attr]
                leaves[:] = jax.tree.leaves(list(map(change, unit.states_from(leaves), unit.batches)))

    def close(self) -> None:
        """Give up all work that has not begun, and the states."""
        self.compiler.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._pieces.clear()

    def _executable(self, name: str, unit: Unit, devices: Devices) -> Future[Any]:
        if (name, unit, devices) not in self._needed:
            source: Source = getattr(unit, name)(devices)
            if source.name not in self._executables:
                self._executables[source.name] = self.compiler.compile(source)
            self._needed[name, unit, devices] = self._executables[source.name]
        return self._needed[name, unit, devices]

    def _begun(self, unit: Unit) -> list[_Piece]:
        """The unit's pieces, with their inputs and at least a future state."""
        for piece in self._pieces[unit]:
            if not piece.inputs:
                piece.inputs = piece.place([batch.inputs for batch in unit.batches])
            if piece.state is None:
                self._call("start", piece, [])
        return self._pieces[unit]

    def _call(self, name: str, piece: _Piece, shared: list[Any], own: Sequence[Any] = ()) -> Future[Any]:
        """The threads take calls in order, so the one that this waits for has already been taken."""
        executable = self._executable(name, piece.unit, piece.devices)
        before, after = piece.state, Future[list[jax.Array]]()

        def call() -> list[np.ndarray]:
            state, function = [] if before is None else before.result(), executable.result()
            with self._stopwatch.running():
                state, report = function(state, [*piece.inputs, *own], shared)
                after.set_result(state)
                jax.block_until_ready(report or state)
            return list(map(np.asarray, report))

        def pass_on(task: Future[Any]) -> None:
            if task.cancelled():
                after.cancel()
            elif not after.done():
                after.set_exception(task.exception())

        piece.state, task = after, self._threads.submit(call)
        task.add_done_callback(pass_on)
        return task

    def _reports(self, calls: dict[Unit, list[Future[Any]]], has_episodes: bool) -> Future[Any]:
        def collect() -> list[Report | None]:
            reports: list[Report | None] = []
            for unit in self._units:
                if unit not in calls:
                    reports += [None] * len(unit.batches)
                    continue
                pieces = [call.result() for call in calls[unit]]
                leaves = (
                    pieces[0] if len(pieces) == 1 else list(map(np.concatenate, zip(*pieces, strict=True)))
                )
                reports += unit.reports_from(leaves, has_episodes)
            return reports

        # In a thread of its own, since one of the pool's would leave a core idle while it waits.
        collector = ThreadPoolExecutor(1)
        reports = collector.submit(collect)
        collector.shutdown(wait=False)
        return reports

    def _compiler_options(self, groups: Sequence[Group]) -> dict[str, Any]:
        return compiler_options(self.blueprints, self.groups, groups)


def _seconds_for_a_piece(unit: Unit) -> float:
    """The longest go first, so that the threads end a chunk together."""
    batch = unit.batches[0]
    return costs.step_seconds(batch.template, backend()) * batch.slot_count / len(unit.pieces)
