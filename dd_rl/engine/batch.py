"""A group of runs laid out in tiles over devices, and its share of the compiled program."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dd_rl.engine.lanes import Lanes
from dd_rl.engine.loop import Log, Schedule, advance, empty_log
from dd_rl.engine.planner import setup_of, template
from dd_rl.engine.run import Budget, Inputs, Progress, Run, State
from dd_rl.networks.shapes import Extent
from dd_rl.plugins import users_code
from dd_rl.store.manifest import Group
from dd_rl.sweep import Sweep


class Report(NamedTuple):
    """What a chunk hands to the host."""

    progress: Progress
    log: Log


def size_in_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


class Batch:
    """Arrays have one slot for each run on their first axis, and spare slots to fill the tiles."""

    def __init__(self, sweep: Sweep, group: Group, device_order: np.ndarray) -> None:
        """Tiles are dealt to the devices in `device_order`, so the first get any extra ones."""
        self.runs = np.array(group.runs)
        self.setups = [setup_of(sweep, run) for run in group.runs]
        self.template = template(self.setups)
        self.padded = any(setup.network != self.template.network for setup in self.setups)
        self.lanes = Lanes(group.lanes)
        self._seeds = np.array(sweep.seeds, np.uint32)[self.runs % len(sweep.seeds)]
        self._has_users_code = bool(sweep.sources)

        tile, lane = np.divmod(np.arange(len(self.runs)), group.lanes)
        turn, place = np.divmod(tile, len(device_order))
        self.devices = device_order[place]
        slots_per_device = (turn[-1] + 1) * group.lanes
        self.slots = self.devices * slots_per_device + turn * group.lanes + lane
        self.slot_count = int(slots_per_device * len(device_order))

    def to_slots(self, tree: Any) -> Any:
        """From run order to slot order. A spare slot repeats the first run."""
        source = np.zeros(self.slot_count, int)
        source[self.slots] = np.arange(len(self.runs))
        return jax.tree.map(lambda leaf: np.asarray(leaf)[source], tree)

    def to_runs(self, tree: Any) -> Any:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[self.slots], tree)

    @cached_property
    def inputs(self) -> Inputs:
        cells = {id(setup): setup for setup in self.setups}
        position = {identity: index for index, identity in enumerate(cells)}
        cell = np.array([position[id(setup)] for setup in self.setups])
        with np.errstate(over="ignore"):  # a number too large for float32 makes its run diverge
            numbers = jax.tree.map(
                lambda *values: np.array(values, np.float32)[cell],
                *(setup.numbers() for setup in cells.values()),
            )
        extent = None
        if self.padded:
            extents = [
                Extent.of(setup.network, len(self.template.network.hidden)) for setup in cells.values()
            ]
            fields = [np.array(field, np.int32)[cell] for field in zip(*extents, strict=True)]
            # An empty array among the inputs crashes the compiler of JAX 0.11.2.
            extent = Extent(*(field if field.size else () for field in fields))
        real = np.isin(np.arange(self.slot_count), self.slots)
        return Inputs(*self.to_slots((self._seeds, numbers, extent)), real)  # type: ignore[call-arg, arg-type]

    @cached_property
    def _one_input(self) -> Inputs:
        return jax.tree.map(lambda leaf: leaf[0], self.inputs)

    @cached_property
    def _start(self) -> Any:
        # Jitted so that the shapes and the program come from one trace.
        return jax.jit(lambda inputs: Run.of(self.template, inputs).initial_state())

    @cached_property
    def state_shapes(self) -> State:
        """One run's state. Tracing it is where faults in the user's code or parameters come to light."""

        def rehearse(inputs: Inputs) -> State:
            run, state, one = Run.of(self.template, inputs), self._start(inputs), jnp.int32(1)
            schedule = Schedule(1, 1, True, 1)
            return advance(
                run, Lanes(1), schedule, Budget(one, one), one, state, empty_log(run, state, schedule)
            )[0]

        with users_code(f"running {self.template.agent.kind()} in {self.template.env.kind()}"):
            return jax.eval_shape(rehearse if self._has_users_code else self._start, self._one_input)

    def describe(self, schedule: Schedule) -> tuple[list[str], Log]:
        """The names of the per-step statistics, and the shapes of one run's log."""
        names: list[str] = []

        def log(inputs: Inputs, state: State) -> Log:
            run = Run.of(self.template, inputs)
            names.extend(run.statistic_names(state.learner, state.actor.observation))
            return empty_log(run, state, schedule)

        return names, jax.eval_shape(log, self._one_input, self.state_shapes)

    def start(self, inputs: Inputs) -> State:
        """The first states of one device's slots."""
        return jax.lax.map(self._start, inputs, batch_size=self.lanes.count if self.lanes.count > 1 else None)

    def advance(
        self,
        schedule: Schedule,
        log_shapes: Log,
        budget: Budget,
        steps: jax.Array,
        inputs: Inputs,
        state: State,
    ) -> tuple[State, Report]:
        """Advance one device's slots, a tile at a time and in place. Finished tiles are passed over."""
        slots, count = len(inputs.seed), self.lanes.count
        log = jax.tree.map(lambda leaf: jnp.zeros((slots, *leaf.shape), leaf.dtype), log_shapes)

        def one_run(inputs: Inputs, state: State, log: Log) -> tuple[State, Log]:
            own_budget = budget._replace(episodes=jnp.where(inputs.real, budget.episodes, 0))
            return advance(Run.of(self.template, inputs), self.lanes, schedule, own_budget, steps, state, log)

        if slots == count > 1:
            state, log = self.lanes.map(one_run, inputs, state, log)
            return state, Report(state.actor.progress, log)

        waiting = (inputs.real & ~state.actor.progress.finished(budget)).reshape(-1, count).any(-1)
        tiles = math.ceil(slots / count)

        def following(tile: jax.Array | int) -> jax.Array:
            return jnp.where(waiting & (jnp.arange(tiles) > tile), jnp.arange(tiles), tiles).min()

        def one_tile(carry: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
            tile, whole = carry
            parts = jax.tree.map(
                lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, tile * count, count), (inputs, *whole)
            )
            whole = jax.tree.map(
                lambda leaf, part: jax.lax.dynamic_update_slice_in_dim(leaf, part, tile * count, 0),
                whole,
                self.lanes.map(one_run, *parts),
            )
            return following(tile), whole

        state, log = jax.lax.while_loop(
            lambda carry: carry[0] < tiles, one_tile, (following(-1), (state, log))
        )[1]
        return state, Report(state.actor.progress, log)
