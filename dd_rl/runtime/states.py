"""A block's states: the first ones, and to and from its checkpoints."""

import time
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dd_rl.errors import InputError
from dd_rl.networks.normalizer import Normalizer
from dd_rl.program.program import Program
from dd_rl.runtime.recorder import Recorder
from dd_rl.store import checkpoint
from dd_rl.store.block import BlockWriter
from dd_rl.store.manifest import FORMAT_VERSION
from dd_rl.store.migrations.states import upgraded
from dd_rl.training.state import State


def start(program: Program, writer: BlockWriter, reopened: np.ndarray) -> list[State]:
    """Compile, and return the block's states. `reopened` are the rows whose budget has been raised."""
    marker, started = writer.marker, time.perf_counter()
    states = program.compile(_restore(program, writer.checkpoint_path()) if marker.notes.checkpoint else None)
    if reopened.any():
        recorder = Recorder(program, writer)
        states, reports = program.remeasure(states, [reopened[rows] for rows in recorder.rows])
        recorder.take(jax.device_get(reports))
    marker.notes.compile_seconds += time.perf_counter() - started
    return states


def _networks(state: State) -> dict[str, Any]:
    """What `load_policy` needs."""
    normalizer = state.learner.normalizer
    return {"params": state.learner.params, **({"normalizer": normalizer._asdict()} if normalizer else {})}


def _with_networks(state: State, params: Any = None, normalizer: Any = None) -> State:
    return state._replace(
        learner=state.learner._replace(params=params, normalizer=normalizer and Normalizer(**normalizer))
    )


def save(program: Program, states: list[State], path: Path) -> None:
    groups = zip(program.batches, states, strict=True)
    checkpoint.write(
        path,
        (
            checkpoint.Saved.of(_networks(state), _with_networks(state), batch.slots)
            for batch, state in groups
        ),
    )


def _restore(program: Program, path: Path) -> list[State]:
    states, first_states = [], cache(partial(program.compile, None))
    for index, batch in enumerate(program.batches):
        saved = checkpoint.read(path, index)
        arrays = saved.arrays()
        if saved.format_version < FORMAT_VERSION:
            first = batch.to_runs(_with_networks(first_states()[index]))
            arrays = upgraded(arrays, checkpoint.by_path(first), saved.networks["params"])
        shapes = _with_networks(batch.blueprint.state_shapes)
        leaves = [_fitted(name, arrays.get(name), like) for name, like in checkpoint.by_path(shapes).items()]
        if len(leaves) != len(arrays) or any(leaf is None for leaf in leaves):
            raise InputError(
                f"the checkpoint {path} does not fit this version's training state; "
                "resume with the dd-rl that wrote it, or use --fresh"
            )
        states.append(
            _with_networks(jax.tree.unflatten(jax.tree.structure(shapes), leaves), **saved.networks)
        )
    return states


def _fitted(name: str, array: np.ndarray | None, like: Any) -> np.ndarray | None:
    """The stored array, if it is `like` today's for each run."""
    if array is None:
        return None
    # A replay buffer has no more rows than the budget can fill, so it lengthens when the budget is raised.
    if name == ".actor.memory['buffer']" and array.shape[1] < len(like):
        array = np.pad(array, ((0, 0), (0, len(like) - array.shape[1]), (0, 0)))
    return array if (array.shape[1:], array.dtype) == (like.shape, like.dtype) else None
