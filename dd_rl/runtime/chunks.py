"""Training one block: call the program again and again, and save as it goes."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import wait

import jax

from dd_rl.program.background import in_background
from dd_rl.program.batch import Report
from dd_rl.program.program import Program
from dd_rl.runtime.forecast import Forecast
from dd_rl.runtime.pace import Pace
from dd_rl.runtime.recorder import Recorder
from dd_rl.runtime.states import save
from dd_rl.runtime.stopping import PATIENCE_SECONDS, Stop
from dd_rl.store.block import BlockWriter
from dd_rl.training.state import State

_SAVING_SHARE = 0.025  # under the 3% that is promised, since a save's time varies


def train(
    program: Program,
    states: list[State],
    writer: BlockWriter,
    forecast: Forecast,
    stop: Stop,
    show: Callable[[], None],
) -> None:
    """Until the block is finished, or a signal asks for a stop.

    Args:
        program: The block's, compiled.
        states: Its groups', on the devices. They are used up.
        writer: Takes its metrics and checkpoints.
        forecast: Is told of each chunk.
        stop: The signals. Its outcome is kept up to date.
        show: Shows the progress, after each chunk.
    """
    marker, outcome = writer.marker, stop.outcome
    recorder, pace = Recorder(program, writer), Pace(program, marker)
    running: deque[list[Report]] = deque()
    last_chunk = last_save = time.perf_counter()
    saved_steps, saving_seconds = int(marker.steps.sum()), 0.0

    def record_oldest() -> None:
        nonlocal last_chunk
        reports = _wait_for(running.popleft(), stop)
        recorder.take(reports)
        outcome.unsaved = int(marker.steps.sum()) - saved_steps
        seconds, last_chunk = time.perf_counter() - last_chunk, time.perf_counter()
        pace.observe(seconds, reports)
        forecast.observe(seconds)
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

    with stop.held():
        while True:
            # A second chunk is queued, so that the devices never wait for the host.
            while not running or (len(running) < 2 and not stop.signals and not pace.next_is_long):
                outcome.unsaved = outcome.unsaved or 0
                states, reports = program.advance(states, pace.take())
                running.append(reports)
            record_oldest()
            if not is_time_to_save():
                continue
            while running:
                record_oldest()
            with stop.saving:
                with writer.commit() as path:
                    save(program, states, path)
                outcome.saved, outcome.unsaved = outcome.saved + (outcome.unsaved or 0), None
            saved_steps, saving_seconds = int(marker.steps.sum()), time.perf_counter() - last_chunk
            last_chunk = last_save = time.perf_counter()
            if marker.finished.all() or stop.signals:
                return


def _wait_for(reports: list[Report], stop: Stop) -> list[Report]:
    """A chunk cannot be cut short, and a single iteration or measurement may take minutes."""
    arriving = in_background(jax.device_get, reports)
    while not wait([arriving], timeout=0.2).done:
        if stop.seconds_waited > PATIENCE_SECONDS:
            raise stop
    return arriving.result()
