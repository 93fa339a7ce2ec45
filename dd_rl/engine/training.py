"""Training one block: call the program again and again, and save as it goes."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import wait

import jax

from dd_rl.engine.background import in_background
from dd_rl.engine.batch import Report
from dd_rl.engine.pace import Pace
from dd_rl.engine.program import Program
from dd_rl.engine.recorder import Recorder
from dd_rl.engine.run import State
from dd_rl.engine.states import save
from dd_rl.engine.stopping import Stop
from dd_rl.store.block import BlockWriter

_SAVING_SHARE = 0.025  # under the 3% that is promised, since a save's time varies
_PATIENCE_SECONDS = 10  # for the chunks in flight, once asked to stop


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
                    save(program, states, path)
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
