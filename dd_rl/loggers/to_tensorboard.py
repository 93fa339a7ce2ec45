"""A TensorBoard run for each cell."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from dd_rl.loggers.base import Curve, Sink


class TensorBoard(Sink):
    def __init__(self, folder: Path, edition: str) -> None:
        super().__init__(folder, edition)
        # TensorBoard reads a run's files in the order of their names.
        self._file = f"events.out.tfevents.{time.time():.6f}.dd-rl"

    def write(self, curve: Curve) -> None:
        path, now = self.folder / curve.name / self._file, time.time()
        events = []
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            # This is how TensorBoard is told to drop whatever earlier files hold from that step on.
            restart = SessionLog(status=SessionLog.START)
            events.append(Event(wall_time=now, file_version="brain.Event:2"))
            events.append(Event(wall_time=now, step=curve.points[0].step, session_log=restart))
        for step, values in curve.points:
            scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
            events.append(Event(wall_time=now, step=step, summary=Summary(value=scalars)))
        # TensorBoard's own writers each keep a thread and an open file, and there may be thousands of cells.
        with path.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())

    def close(self) -> None:
        """Each write is complete in itself."""
