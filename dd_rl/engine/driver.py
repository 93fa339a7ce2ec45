"""Running a sweep: call the program again and again, and save as it goes."""

import time
from collections import deque
from os import PathLike
from pathlib import Path
from typing import Any

import xarray

from dd_rl.engine.batch import Report
from dd_rl.engine.pace import Pace
from dd_rl.engine.plan import Plan
from dd_rl.engine.planner import Batching, typical_steps
from dd_rl.engine.program import Program
from dd_rl.engine.recorder import Recorder
from dd_rl.engine.run import State
from dd_rl.networks.normalizer import Normalizer
from dd_rl.store import checkpoint, folder
from dd_rl.store.block import BlockWriter
from dd_rl.store.dataset import load
from dd_rl.store.status import Status, status
from dd_rl.sweep import Sweep
from dd_rl.terminal import Display

_SAVING_SHARE = 0.03


def run(
    sweep: Sweep,
    out: str | PathLike[str] | None = None,
    *,
    batching: Batching = "auto",
    fresh: bool = False,
    progress: bool = True,
) -> xarray.Dataset:
    """Train `sweep`, saving into the folder `out`, and return its results.

    If `out` holds this sweep, it resumes with the stored plan. If it holds another, it is refused
    unless `fresh`, which moves the old results aside. `out` defaults to `results/<file stem>`.
    """
    path = (sweep.default_folder if out is None else Path(out)).expanduser().resolve()
    stored = folder.stored_manifest(path)
    with Display(enabled=progress) as display:
        if stored and not fresh:
            folder.refuse_if_different(path, stored, sweep.resolved(), sweep.sources)
            if status(path).complete:
                display.say(f"All {sweep.runs:,} runs in {path} are finished; there is nothing to train.")
                return load(path)
        for remark in sweep.idle_interventions():
            display.say(remark)
        display.begin(f"Planning {sweep.runs:,} runs")
        plan = Plan.of(sweep, batching, None if fresh else stored)
        plan.refuse_if_too_large()
        if stored and fresh:
            display.say(f"Moved the old results to {folder.move_aside(path, stored)}")
        if fresh or not stored:
            folder.create(path, plan.manifest)
        measurements = max(typical_steps(sweep, setup) for setup in sweep.setups) // sweep.probe_every + 1
        lengths = {"episode": sweep.episodes or 0, "step": measurements}
        for block, program in zip(plan.manifest.blocks, plan.programs, strict=True):
            with BlockWriter(path, block, lengths) as writer:
                if not writer.marker.finished.all():
                    _train(sweep, program, writer, display)
    return load(path)


def _train(sweep: Sweep, program: Program, writer: BlockWriter, display: Display) -> None:
    marker, started = writer.marker, time.perf_counter()
    saved = None
    if marker.notes.checkpoint:
        display.say(f"Resuming from {marker.steps.sum():,} steps")
        saved = _restore(program, writer.checkpoint_path())
    display.begin(f"Compiling {len(program.batches)} group{'s' * (len(program.batches) > 1)} of runs")
    states = program.compile(saved)
    del saved
    marker.notes.compile_seconds += time.perf_counter() - started

    recorder, pace = Recorder(program, writer), Pace(program, marker, sweep.checkpoint_seconds)
    running: deque[list[Report]] = deque()
    last_chunk = last_save = time.perf_counter()
    interval = sweep.checkpoint_seconds

    def record_oldest() -> None:
        nonlocal last_chunk
        recorder.take(running.popleft())
        pace.observe(time.perf_counter() - last_chunk)
        last_chunk = time.perf_counter()
        writer.announce()
        display.show(Status.of([marker], sweep.episodes, sweep.last_step))

    while True:
        # One chunk is always queued, so the devices never wait for the host.
        while len(running) < 2:
            states, reports = program.advance(states, pace.chunk_steps)
            running.append(reports)
        record_oldest()
        if marker.finished.all() or writer.crowded or last_chunk - last_save >= interval:
            record_oldest()
            with writer.commit() as path:
                _save(program, states, path)
            last_save = time.perf_counter()
            interval = max(sweep.checkpoint_seconds, (last_save - last_chunk) / _SAVING_SHARE)
            if marker.finished.all():
                return


def _networks(state: State) -> dict[str, Any]:
    """What `load_policy` needs."""
    normalizer = state.learner.normalizer
    return {"params": state.learner.params, **({"normalizer": normalizer._asdict()} if normalizer else {})}


def _with_networks(state: State, params: Any = None, normalizer: Any = None) -> State:
    return state._replace(
        learner=state.learner._replace(params=params, normalizer=normalizer and Normalizer(**normalizer))
    )


def _save(program: Program, states: list[State], path: Path) -> None:
    groups = (batch.to_runs(state) for batch, state in zip(program.batches, states, strict=True))
    checkpoint.save(path, ((_networks(state), _with_networks(state)) for state in groups))


def _restore(program: Program, path: Path) -> list[State]:
    groups = checkpoint.restore(path, [_with_networks(batch.state_shapes) for batch in program.batches])
    return [_with_networks(rest, **networks) for networks, rest in groups]
