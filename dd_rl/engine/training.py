"""Training one block: call the program again and again, and save as it goes."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import wait
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dd_rl.engine.background import in_background
from dd_rl.engine.batch import Report
from dd_rl.engine.pace import Pace
from dd_rl.engine.program import Program
from dd_rl.engine.recorder import Recorder
from dd_rl.engine.run import State
from dd_rl.engine.stopping import Stop
from dd_rl.errors import InputError
from dd_rl.networks.normalizer import Normalizer
from dd_rl.store import checkpoint
from dd_rl.store.block import BlockWriter

_SAVING_SHARE = 0.025  # under the 3% that is promised, since a save's time varies
_PATIENCE_SECONDS = 10  # for the chunks in flight, once asked to stop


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


def train(
    program: Program,
    states: list[State],
    writer: BlockWriter,
    pace: Pace,
    stop: Stop,
    show: Callable[[], None],
) -> None:
    """Until the block is finished, or a signal asks for a stop."""
    marker, recorder, every = writer.marker, Recorder(program, writer), program.sweep.checkpoint_seconds
    running: deque[list[Report]] = deque()
    last_chunk = last_save = time.perf_counter()
    interval = every

    def record_oldest() -> None:
        nonlocal last_chunk
        recorder.take(_wait_for(running.popleft(), stop))
        pace.observe(time.perf_counter() - last_chunk)
        last_chunk = time.perf_counter()
        writer.announce()
        show()

    with stop.held():
        while True:
            # One chunk is always queued, so the devices never wait for the host.
            while len(running) < 2 - bool(stop.signals):
                states, reports = program.advance(states, pace.chunk_steps)
                running.append(reports)
            record_oldest()
            if marker.finished.all() or stop.signals or writer.crowded or last_chunk - last_save >= interval:
                while running:
                    record_oldest()
                with writer.commit() as path:
                    _save(program, states, path)
                last_save = time.perf_counter()
                interval = max(every, (last_save - last_chunk) / _SAVING_SHARE)
                last_chunk = last_save
                if marker.finished.all() or stop.signals:
                    return


def _wait_for(reports: list[Report], stop: Stop) -> list[Report]:
    """A chunk cannot be cut short, and one with priming in it can take minutes."""
    arriving = in_background(jax.device_get, reports)
    while not wait([arriving], timeout=0.2).done:
        if stop.seconds_waited > _PATIENCE_SECONDS:
            raise stop
    return arriving.result()


def _networks(state: State) -> dict[str, Any]:
    """What `load_policy` needs."""
    normalizer = state.learner.normalizer
    return {"params": state.learner.params, **({"normalizer": normalizer._asdict()} if normalizer else {})}


def _with_networks(state: State, params: Any = None, normalizer: Any = None) -> State:
    return state._replace(
        learner=state.learner._replace(params=params, normalizer=normalizer and Normalizer(**normalizer))
    )


def _save(program: Program, states: list[State], path: Path) -> None:
    groups = zip(program.batches, states, strict=True)
    checkpoint.write(
        path,
        (
            checkpoint.Saved.of(_networks(state), _with_networks(state), batch.slots)
            for batch, state in groups
        ),
    )


def _restore(program: Program, path: Path) -> list[State]:
    states = []
    for index, batch in enumerate(program.batches):
        saved = checkpoint.read(path, index)
        rest = saved.rest(_with_networks(batch.blueprint.state_shapes))
        if rest is None:
            raise InputError(
                f"the checkpoint {path} does not fit this version's training state; "
                "resume with the dd-rl that wrote it, or use --fresh"
            )
        states.append(_with_networks(rest, **saved.networks))
    return states
