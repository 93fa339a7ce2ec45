"""Groups that are compiled together: all of a wave's on an accelerator, and one on a CPU."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding, SingleDeviceSharding

from dd_rl.backends import backend
from dd_rl.identity.values import digest
from dd_rl.planning.blueprint import numerics
from dd_rl.program.batch import Batch, Report
from dd_rl.program.compiler import Source
from dd_rl.sweep import Sweep
from dd_rl.training.log import Log, Schedule
from dd_rl.training.state import Budget, State

_SLOTS, _SHARED = PartitionSpec("slots"), PartitionSpec()
_COUNT = jax.ShapeDtypeStruct((), np.int32)

Devices = tuple[Any, ...]


def sharding(devices: Devices) -> Sharding:
    """That of an array whose slots are spread over `devices`."""
    if len(devices) == 1:
        return SingleDeviceSharding(devices[0])
    return NamedSharding(Mesh(np.array(devices), ("slots",)), _SLOTS)


class Unit:
    """What some groups' executables compute. Each call is for one piece of their slots.

    An executable takes and gives flat lists of arrays, and so holds none of our types. Its arguments are the
    states, which it uses up; other arrays with a row for each slot; and shared numbers. It returns the new
    states and any reports.

    Args:
        sweep: The one that the groups belong to.
        batches: The groups.
        schedule: The constants that size a chunk.
        pieces: The devices of each piece.
        options: XLA's.
    """

    def __init__(
        self,
        sweep: Sweep,
        batches: Sequence[Batch],
        schedule: Schedule,
        pieces: Sequence[Devices],
        options: Mapping[str, Any],
    ) -> None:
        self.batches, self.pieces = batches, pieces
        self._sweep, self._schedule, self._options = sweep, schedule, options
        self._slots = [batch.slot_count // len(pieces) for batch in batches]

    def start(self, devices: Devices) -> Source:
        """The first states on `devices`, from the inputs."""

        def start(_: None, inputs: list[Any], __: None) -> Any:
            return [batch.start(own) for batch, own in zip(self.batches, inputs, strict=True)], []

        # It is little work, unless it gathers fixed data or plays a costly simulator.
        templates = [batch.template for batch in self.batches]
        is_light = not any(each.data or each.env.compile_cost > 1 for each in templates)
        options = {**self._options, **(backend().hasty_options() if is_light else {})}
        return self._function(start, devices, options, (None, self._input_shapes, None))

    def chunk(self, devices: Devices) -> Source:
        """A chunk on `devices`, from the states, the inputs, and the budget and the steps."""

        def chunk(states: list[State], inputs: list[Any], shared: Any) -> Any:
            each = zip(self.batches, inputs, states, strict=True)
            return _unzipped([batch.advance(self._schedule, *shared, *own) for batch, *own in each])

        shared = Budget(_COUNT, _COUNT), _COUNT  # type: ignore[arg-type]
        return self._function(chunk, devices, self._options, (self._state_shapes, self._input_shapes, shared))

    def remeasure(self, devices: Devices) -> Source:
        """Measuring again on `devices`, from the states, the inputs and the chosen slots, and the budget."""

        def remeasure(states: list[State], own: Any, budget: Budget) -> Any:
            inputs, chosen = own
            each: Any = zip(self.batches, chosen, inputs, states, strict=True)
            return _unzipped([batch.remeasure(self._schedule, budget, *own) for batch, *own in each])

        own = self._input_shapes, self._in_slots([np.False_] * len(self.batches))
        budget = Budget(_COUNT, _COUNT)  # type: ignore[arg-type]
        return self._function(remeasure, devices, self._options, (self._state_shapes, own, budget))

    def piece_of(self, trees: Sequence[Any], piece: int) -> list[Any]:
        """The arrays of a `piece`, in a flat list. `trees` has some groups', in slot order."""
        count = len(self.pieces)
        return [
            leaf.reshape(count, len(leaf) // count, *leaf.shape[1:])[piece] for leaf in jax.tree.leaves(trees)
        ]

    def states_from(self, leaves: Sequence[Any]) -> list[State]:
        """Each group's state, from the `leaves` of all."""
        return jax.tree.unflatten(jax.tree.structure(self._state_shapes), leaves)

    def reports_from(self, leaves: Sequence[Any], has_episodes: bool) -> list[Report]:
        """Each group's report, from the `leaves` of all. `has_episodes` is false after measuring again."""
        shapes = []
        for batch in self.batches:
            episodes, records = batch.blueprint.log_shapes(self._schedule)
            log = Log(episodes if has_episodes else None, records)
            shapes.append(Report(batch.blueprint.state_shapes.actor.progress, log))
        return jax.tree.unflatten(jax.tree.structure(shapes), leaves)

    @cached_property
    def _state_shapes(self) -> list[State]:
        return self._in_slots([batch.blueprint.state_shapes for batch in self.batches])

    @cached_property
    def _input_shapes(self) -> list[Any]:
        return self._in_slots([jax.tree.map(lambda leaf: leaf[0], batch.inputs) for batch in self.batches])

    def _in_slots(self, trees: Sequence[Any]) -> list[Any]:
        def shape(slots: int, leaf: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((slots, *leaf.shape), leaf.dtype)

        return [
            jax.tree.map(partial(shape, slots), tree) for slots, tree in zip(self._slots, trees, strict=True)
        ]

    def _function(
        self, function: Callable[..., Any], devices: Devices, options: Mapping[str, Any], shapes: Any
    ) -> Source:
        def flat(*leaves: list[Any]) -> tuple[list[Any], ...]:
            arguments = map(jax.tree.unflatten, map(jax.tree.structure, shapes), leaves)
            return tuple(map(jax.tree.leaves, function(*arguments)))

        def lower() -> jax.stages.Lowered:
            flat.__name__, mapped = function.__name__, flat
            placed = sharding(devices)
            if isinstance(placed, NamedSharding):  # runs are independent, so devices never communicate
                specs = _SLOTS, _SLOTS, _SHARED
                mapped = jax.shard_map(
                    flat, mesh=placed.mesh, in_specs=specs, out_specs=_SLOTS, check_vma=False
                )
            states, own, shared = map(jax.tree.leaves, shapes)
            states, own = ([leaf.update(sharding=placed) for leaf in each] for each in (states, own))
            with numerics(self._sweep):
                # With every argument kept, the program's text tells all that a caller must know.
                return jax.jit(mapped, donate_argnums=0, keep_unused=True).lower(states, own, shared)

        groups = [(batch.blueprint.name, batch.lanes) for batch in self.batches]
        name = function.__name__, groups, self._slots, self._schedule, options, devices
        return Source(digest(repr(name)), lower, options, devices)


def _unzipped(results: Sequence[tuple[State, Report]]) -> tuple[Any, ...]:
    return tuple(zip(*results, strict=True))
