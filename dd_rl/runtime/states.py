"""A block's states: the first ones, and to and from its checkpoints."""

import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dd_rl.errors import InputError
from dd_rl.planning.plan import Plan
from dd_rl.program.background import in_background
from dd_rl.program.program import Program
from dd_rl.runtime.recorder import Recorder
from dd_rl.store import checkpoint, commits, migrations
from dd_rl.store.arrays import BUFFER, Arrays, Name, by_name
from dd_rl.store.block import BlockWriter
from dd_rl.store.manifest import Block
from dd_rl.store.status import marker_of
from dd_rl.training.state import State


def start(
    program: Program,
    writer: BlockWriter,
    reopened: np.ndarray,
    meanwhile: Callable[[], Any],
    check: Callable[[Program], None],
) -> list[State]:
    """Compile, and return the block's states.

    Args:
        program: The block's.
        writer: Holds the block.
        reopened: For each row, whether it had finished and its budget has been raised.
        meanwhile: Is called while XLA compiles, when Python has nothing else to do.
        check: Is called after that, before the states are on the devices.
    """

    def use_the_wait() -> None:
        in_background(checkpoint.import_orbax)  # where no signal can leave it half imported
        meanwhile()
        check(program)

    marker, started = writer.marker, time.perf_counter()
    saved, migrated = (
        _restore(program, writer.checkpoint_path()) if marker.notes.checkpoint else (None, False)
    )
    states = program.compile(saved, use_the_wait)
    if reopened.any():
        recorder = Recorder(program, writer)
        states, reports = program.remeasure(states, [reopened[rows] for rows in recorder.rows])
        # An older version's closing measurement stands, since today's would be taken on other states.
        recorder.take(jax.device_get(reports), keeping_latest=migrated)
    marker.notes.compile_seconds += time.perf_counter() - started
    return states


def save(program: Program, states: list[State], path: Path) -> None:
    """Write a checkpoint.

    Args:
        program: The block's.
        states: Its groups', on the devices.
        path: The new checkpoint's folder.
    """
    groups = [
        {name: _InRunOrder(leaf, batch.slots) for name, leaf in by_name(state.named()).items()}
        for batch, state in zip(program.batches, states, strict=True)
    ]
    checkpoint.write(path, groups, commits.previous_path(path))


class _InRunOrder:
    """An array on the devices, without its spare slots. Only the part that is asked for is gathered."""

    def __init__(self, array: jax.Array, slots: np.ndarray) -> None:
        self.shape, self.dtype = (len(slots), *array.shape[1:]), array.dtype
        self._array, self._slots = array, slots

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        slots = self._slots[key[0]]
        shape = np.broadcast_to(0, self.shape)[key].shape
        result = np.empty(shape, self.dtype)
        # On a CPU, NumPy can view one device's share where it is, but would copy the whole array.
        for shard in self._array.addressable_shards:
            start, stop, _ = shard.index[0].indices(len(self._array))
            here = (start <= slots) & (slots < stop)
            result[here] = np.asarray(shard.data)[slots[here] - start, *key[1:]]
        return result


def refuse_misfits(root: Path, plan: Plan, blocks: Iterable[Block]) -> None:
    """Refuse to go on from an older version's checkpoints if they cannot serve, before anything is changed.

    Args:
        root: The results folder.
        plan: The sweep's.
        blocks: The stored ones that are to go on, with their runs numbered as in the plan.
    """
    for block in blocks:
        if number := marker_of(root, plan.manifest, block).notes.checkpoint:
            path = commits.checkpoint_path(block.folder(root), number)
            for index, group in enumerate(block.groups):
                shapes = by_name(plan.blueprints[group].state_shapes.named())
                arrays = checkpoint.Checkpoint(path).group(index)
                _fitted_arrays(path, arrays, {name: shapes[name] for name in shapes if name in arrays})


def _restore(program: Program, path: Path) -> tuple[list[State], bool]:
    """The groups' states, and whether an older version saved them."""
    stored, first_states = checkpoint.Checkpoint(path), cache(partial(program.compile, None))

    def first(index: int) -> Arrays:
        return by_name(program.batches[index].to_runs(first_states()[index]).named())

    states, migrated = [], False
    for index, batch in enumerate(program.batches):
        group, named = stored.group(index), batch.blueprint.state_shapes.named()
        arrays = migrations.completed(group, partial(first, index))
        migrated |= arrays is not group
        leaves = _fitted_arrays(path, arrays, dict.fromkeys(arrays) | by_name(named))
        in_order = [leaves[name] for name in by_name(named)]
        states.append(State.from_named(jax.tree.unflatten(jax.tree.structure(named), in_order)))
    return states, migrated


def _fitted_arrays(path: Path, arrays: Arrays, shapes: dict[Name, Any]) -> dict[Name, Any]:
    leaves = {name: _fitted(name, arrays.get(name), like) for name, like in shapes.items()}
    if misfits := [name for name, leaf in leaves.items() if leaf is None]:
        raise InputError(
            f"the checkpoint {path} does not fit this version's training state, "
            f"at {'/'.join(misfits[0])}; resume with the dd-rl that wrote it, or use --fresh"
        )
    return leaves


def _fitted(name: Name, array: np.ndarray | None, like: Any) -> np.ndarray | None:
    """The stored array, if it is `like` today's for each run."""
    if array is None or like is None:
        return None
    # A replay buffer has no more rows than the budget can fill, so it lengthens when the budget is raised.
    if name == BUFFER and array.shape[1] < len(like):
        array = np.pad(array, ((0, 0), (0, len(like) - array.shape[1]), (0, 0)))
    return array if (array.shape[1:], array.dtype) == (like.shape, like.dtype) else None
