"""Training one block: call the program again and again, and save as it goes."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache

from dd_rl.program.batch import Report
from dd_rl.program.program import Program
from dd_rl.runtime.forecast import Forecast
from dd_rl.runtime.pace import Pace
from dd_rl.runtime.recorder import Recorder
from dd_rl.runtime.states import save
from dd_rl.runtime.stopping import PATIENCE_SECONDS, Stop
from dd_rl.store import checkpoint
from dd_rl.store.block import BlockWriter

_SAVING_SHARE = 0.025  # under the 3% that is promised, since a save's time varies
_POLL_SECONDS = 0.2  # between looks at the signals
_LOADING_SECONDS = 0.5  # a wait that is longer is for XLA, and not for the cache


def train(
    program: Program,
    writer: BlockWriter,
    forecast: Forecast,
    stop: Stop,
    show: Callable[[], None],
) -> None:
    """Until the block is finished, or a signal asks for a stop.

    Args:
        program: The block's, which may still be compiling.
        writer: Takes its metrics and checkpoints.
        forecast: Is told of each chunk.
        stop: The signals. Its outcome is kept up to date.
        show: Shows the progress, after each chunk.
    """
    marker, outcome = writer.marker, stop.outcome
    recorder, pace = Recorder(program, writer), Pace(program, marker)
    running: deque[Future[list[Report | None]]] = deque()
    last_chunk = last_save = time.perf_counter()
    saved_steps, saving_seconds = int(marker.steps.sum()), 0.0

    @cache
    def prepare_to_save() -> None:
        """While XLA compiles; or after the first chunk, if the cache has made that wait short."""
        program.compiler.afterwards(checkpoint.import_orbax)

    def queue() -> None:
        """A second chunk is queued too, so that the devices never wait for the host."""
        while not stop.signals and pace.can_queue:
            outcome.unsaved = outcome.unsaved or 0
            running.append(program.advance(*pace.take()))

    def lap() -> float:
        nonlocal last_chunk
        seconds, last_chunk = time.perf_counter() - last_chunk, time.perf_counter()
        return seconds

    def record_oldest() -> None:
        reports = _wait_for(running.popleft(), stop)
        prepare_to_save()
        recorder.take(reports)
        outcome.unsaved = int(marker.steps.sum()) - saved_steps
        # While both go on, compiling and training divide the time by how many threads each kept busy.
        seconds, compiling = lap(), program.share_of_compiling()
        marker.notes.compile_seconds += compiling * seconds
        pace.observe(seconds, reports)
        forecast.observe((1 - compiling) * seconds)
        writer.announce()
        # Ctrl-C also ends a pipe's reader, and writing to it would then prevent the save.
        if not stop.signals:
            show()

    def is_time_to_save() -> bool:
        if marker.finished.all() or stop.signals or writer.crowded:
            return True
        # A stop may have to give up a long chunk, and should then lose nothing else.
        interval = 0 if pace.next_is_long else program.sweep.checkpoint_seconds
        return last_chunk - last_save >= max(interval, saving_seconds / _SAVING_SHARE)

    def await_compiling(everything: bool) -> None:
        while not stop.signals and not pace.has_all and (everything or not any(pace.moving)):
            program.wait(_POLL_SECONDS)
            pace.admit(program.compiled())
            if time.perf_counter() - last_chunk > _LOADING_SECONDS:
                prepare_to_save()
        marker.notes.compile_seconds += lap()
        program.share_of_compiling()

    with stop.held():
        while True:
            if not pace.has_all:
                pace.admit(program.compiled())
                if not running and not any(pace.moving):
                    await_compiling(everything=False)
            queue()
            if running:
                record_oldest()
            if not is_time_to_save():
                continue
            while running:
                record_oldest()
            if not pace.has_all and not stop.signals:  # only a stop is worth a save that lacks some groups
                await_compiling(everything=True)
                continue
            if stop.signals and outcome.unsaved is None:
                return
            with stop.saving:
                with writer.commit() as path:
                    save(program, path)
                outcome.saved, outcome.unsaved = outcome.saved + (outcome.unsaved or 0), None
            saved_steps, saving_seconds = int(marker.steps.sum()), time.perf_counter() - last_chunk
            last_chunk = last_save = time.perf_counter()
            if marker.finished.all() or stop.signals:
                return


def _wait_for(reports: "Future[list[Report | None]]", stop: Stop) -> list[Report | None]:
    """A chunk cannot be cut short, and a single iteration or measurement may take minutes."""
    while not wait([reports], timeout=_POLL_SECONDS).done:
        if stop.seconds_waited > PATIENCE_SECONDS:
            raise stop
    return reports.result()
