"""A group of runs laid out in tiles over devices, and its share of the compiled program."""

from functools import cached_property
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from dd_rl.planning.blueprint import Blueprint
from dd_rl.planning.layout import slot_count
from dd_rl.store.manifest import Group
from dd_rl.sweep import Sweep
from dd_rl.training.lanes import Lanes
from dd_rl.training.log import Log, Schedule, record
from dd_rl.training.loop import advance
from dd_rl.training.run import Run
from dd_rl.training.state import Budget, Inputs, Progress, State


class Report(NamedTuple):
    """What a chunk hands to the host."""

    progress: Progress
    log: Log


class Batch:
    """One group within a program.

    Its arrays have one slot for each run on their first axis, and spare slots to fill the tiles.

    Args:
        sweep: The one that the group belongs to.
        group: Its runs and lanes.
        blueprint: What they share.
        device_order: The order in which tiles are dealt to the devices, so that the first get any extra ones.
            On a CPU they are dealt to pieces instead.
    """

    def __init__(self, sweep: Sweep, group: Group, blueprint: Blueprint, device_order: np.ndarray) -> None:
        self.runs, self.blueprint, self.template = np.array(group.runs), blueprint, blueprint.template
        cells, self.setup_index = np.unique(self.runs // len(sweep.seeds), return_inverse=True)
        self.setups = [sweep.setups[cell] for cell in cells]
        self.lanes = Lanes(group.lanes)
        self._seeds = np.array(sweep.seeds, np.uint32)[self.runs % len(sweep.seeds)]

        tile, lane = np.divmod(np.arange(len(self.runs)), group.lanes)
        turn, place = np.divmod(tile, len(device_order))
        self.devices, self.slot_count = device_order[place], slot_count(group, len(device_order))
        self.slots = self.devices * (self.slot_count // len(device_order)) + turn * group.lanes + lane

    def to_slots(self, tree: Any) -> Any:
        """The arrays of `tree`, from run order to slot order. A spare slot repeats the first run."""
        source = np.zeros(self.slot_count, int)
        source[self.slots] = np.arange(len(self.runs))
        return jax.tree.map(lambda leaf: np.asarray(leaf)[source], tree)

    def to_runs(self, tree: Any) -> Any:
        """The arrays of `tree`, from slot order to run order, on the host."""
        return jax.tree.map(lambda leaf: np.asarray(leaf)[self.slots], tree)

    @cached_property
    def inputs(self) -> Inputs:
        """What tells the slots apart."""
        own = jax.tree.map(lambda leaf: leaf[self.setup_index], self.blueprint.inputs(self.setups))
        real = np.isin(np.arange(self.slot_count), self.slots)
        numbers = self.to_slots(self.runs.astype(np.uint32)) if self.template.env.on_host else None
        return Inputs(*self.to_slots((self._seeds, *own)), real, numbers)  # type: ignore[call-arg, arg-type]

    def start(self, inputs: Inputs) -> State:
        """The first states of one device's slots, from their `inputs`."""
        batch_size = self.lanes.count if self.lanes.count > 1 else None
        return jax.lax.map(self.blueprint.start, inputs, batch_size=batch_size)

    def remeasure(
        self, schedule: Schedule, budget: Budget, chosen: jax.Array, inputs: Inputs, state: State
    ) -> tuple[State, Report]:
        """Take the measurement that is due where some slots stand, as a longer run would have.

        Args:
            schedule: The constants that size a chunk.
            budget: Where each run ends.
            chosen: Whether to, for each of one device's slots.
            inputs: Those slots'.
            state: Those slots'.
        """

        def one_run(own: tuple[Any, ...]) -> tuple[State, Any]:
            chosen, inputs, state, records = own
            run = Run.of(self.template, inputs)
            return record(run, Lanes(1), schedule, budget, chosen, jnp.int32(0), state, records)

        empty = self._empty_log(schedule._replace(capacity=1), len(chosen)).records
        state, records = jax.lax.map(one_run, (chosen, inputs, state, empty))
        return state, Report(state.actor.progress, Log(None, records))

    def _empty_log(self, schedule: Schedule, slots: int) -> Log:
        shapes = self.blueprint.log_shapes(schedule)
        return jax.tree.map(lambda leaf: jnp.zeros((slots, *leaf.shape), leaf.dtype), shapes)

    def advance(
        self,
        schedule: Schedule,
        budget: Budget,
        steps: jax.Array,
        inputs: Inputs,
        state: State,
    ) -> tuple[State, Report]:
        """Advance one device's slots, a tile at a time and in place. Finished tiles are passed over.

        Args:
            schedule: The constants that size a chunk.
            budget: Where each run ends.
            steps: How far to go.
            inputs: Those slots'.
            state: Those slots'.
        """
        slots, count = len(inputs.seed), self.lanes.count
        chex.assert_tree_shape_prefix((inputs, state), (slots,))
        chex.assert_is_divisible(slots, count)
        log = self._empty_log(schedule, slots)

        def one_run(inputs: Inputs, state: State, log: Log) -> tuple[State, Log]:
            own_budget = budget._replace(episodes=jnp.where(inputs.real, budget.episodes, 0))
            return advance(Run.of(self.template, inputs), self.lanes, schedule, own_budget, steps, state, log)

        if slots == count:  # one tile holds them all
            state, log = self.lanes.map(one_run, inputs, state, log)
            return state, Report(state.actor.progress, log)

        waiting = (inputs.real & ~state.actor.progress.finished(budget)).reshape(-1, count).any(-1)
        tiles = slots // count

        def next_waiting(tile: jax.Array | int) -> jax.Array:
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
            return next_waiting(tile), whole

        state, log = jax.lax.while_loop(
            lambda carry: carry[0] < tiles, one_tile, (next_waiting(-1), (state, log))
        )[1]
        return state, Report(state.actor.progress, log)
