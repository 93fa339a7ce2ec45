"""Running a sweep: plan it, then train this worker's blocks one after another."""

import time
from contextlib import closing
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import jax

from dd_rl.errors import InputError
from dd_rl.planning.plan import Plan
from dd_rl.planning.planner import Batching, typical_steps
from dd_rl.planning.resources import Worker, parse_memory
from dd_rl.program.program import Program
from dd_rl.runtime import chunks, interpreter, loggers, shortage, states
from dd_rl.runtime.forecast import Forecast, run_costs
from dd_rl.runtime.hosting import hosting
from dd_rl.runtime.jobs import Submission
from dd_rl.runtime.preparation import prepare
from dd_rl.runtime.stopping import Stop, stopping_in_order
from dd_rl.store.block import BlockWriter
from dd_rl.store.status import Status, marker_of, snapshot
from dd_rl.sweep import Sweep
from dd_rl.terminal import Display, counted

if TYPE_CHECKING:
    import xarray

_POLL_SECONDS = 1.0


def run(
    sweep: Sweep,
    out: str | PathLike[str] | None = None,
    *,
    batching: Batching = "auto",
    fresh: bool = False,
    progress: bool = True,
    memory: int | float | str | None = None,
    worker: tuple[int, int] | str | None = None,
) -> "xarray.Dataset":
    """Train a sweep, saving as it goes, and return its results.

    If the folder holds this sweep, or one with fewer seeds, axis values or steps, only what is missing is
    trained. If it holds another, it is refused with an `InputError`.

    Args:
        sweep: What to train.
        out: The folder for the results. By default it is `results/<file stem>`, or `results/sweep` for a
            sweep that was made in Python.
        batching: Whether architectures share a "padded" shape, each stay "exact", or are chosen by cost
            ("auto"). It changes only the speed and the rounding.
        fresh: Whether to move any old results aside, and start again.
        progress: Whether to show the progress and any notes.
        memory: A size such as "4GiB", or a number of bytes. What does not fit in it trains in waves. By
            default it is most of what is free.
        worker: `(i, n)` trains only the i-th of n shares, counting from 0. Under `jax.distributed`, each
            process takes its share unasked, and waits for the others.
    """
    with interpreter.tuned():
        from dd_rl.store.dataset import load  # with xarray and pandas, which the command does without

    with interpreter.tuned(), stopping_in_order(quiet=not progress) as stop:
        root = run_until(
            stop, sweep, out, batching=batching, fresh=fresh, progress=progress, memory=memory, worker=worker
        )
        return load(root)


def run_until(
    stop: Stop,
    sweep: Sweep,
    out: str | PathLike[str] | None,
    *,
    batching: Batching,
    fresh: bool,
    progress: bool,
    memory: int | float | str | None,
    worker: tuple[int, int] | str | None,
) -> Path:
    """`run`, for a caller that already receives the signals in `stop`. Returns the folder.

    The other arguments are `run`'s.
    """
    root = (sweep.default_folder if out is None else Path(out)).expanduser().resolve()
    budget, place = parse_memory(memory), Worker.of(worker)
    if fresh and place.count > 1:
        raise InputError(
            f"fresh: each of the {place.count} workers would move the others' results aside; "
            f"rename {root} yourself, or choose another folder"
        )
    loggers.require_installed(sweep.loggers)
    stop.outcome.unit = "updates" if sweep.updates else "steps"
    with Display(progress, stop.outcome.unit) as display:
        display.begin(f"Planning {counted(sweep.runs, 'run')}")
        plan = prepare(sweep, root, batching, budget, place, fresh, display.say)
        for remark in plan.remarks():
            display.say(remark)
        if worker is None:
            Submission.forget(root)
        train = partial(_train, root=root, worker=place, stop=stop, display=display)
        with loggers.logging_to(sweep.loggers, root):
            shortage.splitting(train, plan, root, display.say)
            stop.outcome.finished = True
        if worker is None and jax.process_count() > 1:
            _wait_for_the_others(root, display)
    return root


def _train(
    plan: Plan,
    root: Path,
    worker: Worker,
    stop: Stop,
    display: Display,
) -> None:
    sweep, manifest = plan.sweep, plan.manifest
    blocks = [block for block in manifest.blocks if block.worker == worker.index]
    markers = {block.name: marker_of(root, manifest, block) for block in blocks}
    stop.outcome.unsaved = None
    stop.outcome.saved = sum(int(marker.steps.sum()) for marker in markers.values())
    waiting = [block for block in blocks if not markers[block.name].finished.all()]
    if not waiting:
        if manifest.workers == 1:
            display.say(f"All {sweep.runs:,} runs in {root} are finished; there is nothing to train.")
        else:
            display.say("For this worker, there is nothing to train.")
    if steps := sum(markers[block.name].steps.sum() for block in waiting):
        display.say(f"Resuming from {steps:,} steps")
    costs_left = [
        run_costs(plan.blueprints, block.groups).sum()
        * (1 - Status.of([markers[block.name]], *manifest.budget).fraction)
        for block in waiting
    ]
    measurements = max(typical_steps(sweep, setup) for setup in sweep.setups) // sweep.probe_every + 1
    lengths = {"episode": sweep.episodes or 0, "step": measurements}
    program, say_once = None, cache(display.say)
    for number, block in enumerate(waiting, 1):
        simulators = hosting(sweep, plan.groups_of(block), say_once)
        with shortage.watching(block), BlockWriter(root, block, lengths) as writer, simulators:
            writer.refuse_if_replanned(manifest)
            marker = markers[block.name] = writer.marker
            reopened = marker.reopen(*manifest.budget, sweep.probe_every)
            if marker.finished.all():
                continue
            program = Program.of(plan, block).after(program)
            if not program.is_compiled:
                wave = f"wave {number} of {len(waiting)}: " if len(waiting) > 1 else ""
                display.begin(f"Compiling {wave}{counted(len(block.groups), 'group')} of runs")
            marker.notes.worker, marker.notes.device = block.worker, plan.device
            with closing(program):
                states.start(program, writer, reopened, partial(shortage.check_program, plan, block))
                chunks.train(
                    program,
                    writer,
                    Forecast(program, marker, later_cost=sum(costs_left[number:])),
                    stop,
                    lambda: display.show(Status.of_blocks(manifest, blocks, list(markers.values()))),
                )


def _wait_for_the_others(root: Path, display: Display) -> None:
    """`jax.distributed` ends every process soon after the first one leaves, and also if one dies."""
    while True:
        manifest, markers = snapshot(root)
        if (status := Status.of_blocks(manifest, manifest.blocks, markers)).complete:
            return
        display.show(status)
        time.sleep(_POLL_SECONDS)
