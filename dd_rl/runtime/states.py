"""A block's states: the first ones, and to and from its checkpoints."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dd_rl.errors import InputError
from dd_rl.planning.plan import Plan
from dd_rl.program.batch import Batch
from dd_rl.program.program import Program
from dd_rl.runtime.recorder import Recorder
from dd_rl.store import checkpoint, commits, migrations
from dd_rl.store.arrays import BUFFER, Arrays, Name, by_name
from dd_rl.store.block import BlockWriter
from dd_rl.store.manifest import Block
from dd_rl.store.status import marker_of
from dd_rl.training.state import State


def start(
    program: Program, writer: BlockWriter, reopened: np.ndarray, check: Callable[[Program], None]
) -> None:
    """Begin to compile, and give the program the block's states.

    Args:
        program: The block's.
        writer: Holds the block.
        reopened: For each row, whether it had finished and its budget has been raised.
        check: Is called before the states are on the devices.
    """
    marker, started = writer.marker, time.perf_counter()
    saved, migrated = None, False
    if marker.notes.checkpoint:
        check(program)
        begun = [(marker.steps[rows] > 0).any() or marker.diverged[rows].any() for rows in program.rows]
        saved, migrated = _restore(program, writer.checkpoint_path(), begun)
    program.compile(saved)
    if saved is None:  # first states are made only when they are needed, and their program compiles meanwhile
        check(program)
    if reopened.any():
        reports = program.remeasure([reopened[rows] for rows in program.rows]).result()
        # An older version's closing measurement stands, since today's would be taken on other states.
        Recorder(program, writer).take(reports, keeping_latest=migrated)
    marker.notes.compile_seconds += time.perf_counter() - started


def save(program: Program, path: Path) -> None:
    """Write a checkpoint. A group that a stop found still compiling has zeros in it.

    Args:
        program: The block's, with no chunk under way.
        path: The new checkpoint's folder.
    """
    states = [
        program.state(index) if program.has_state(index) else _zeros(batch)
        for index, batch in enumerate(program.batches)
    ]
    checkpoint.write(path, [by_name(state.named()) for state in states], commits.previous_path(path))


def _zeros(batch: Batch) -> State:
    def zeros(leaf: Any) -> np.ndarray:
        return np.broadcast_to(np.zeros((), leaf.dtype), (len(batch.runs), *leaf.shape))

    return jax.tree.map(zeros, batch.blueprint.state_shapes)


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


def _restore(program: Program, path: Path, begun: Sequence[bool]) -> tuple[list[State], bool]:
    """The groups' states, and whether an older version saved them. Those not `begun` get first ones."""
    stored = checkpoint.Checkpoint(path)

    def first(index: int) -> Arrays:
        return by_name(jax.device_get(program.state(index)).named())

    states, migrated = [], False
    for index, batch in enumerate(program.batches):
        group = stored.group(index) if begun[index] else first(index)
        named = batch.blueprint.state_shapes.named()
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
