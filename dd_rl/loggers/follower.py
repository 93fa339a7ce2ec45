"""Passing each new checkpoint's measurements to a sink, once each."""

import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import Timeout
from pydantic import BaseModel, Field, ValidationError

from dd_rl.errors import InputError
from dd_rl.loggers.base import Sink
from dd_rl.loggers.curves import new_curves
from dd_rl.store import files
from dd_rl.store.access import file_lock
from dd_rl.store.dataset import load
from dd_rl.store.status import Status, snapshot

LEDGER = "sent.json"
_POLL_SECONDS = 1.0
_SHARE = 0.02  # of one core's time, at most, however often the sweep saves


class Ledger(BaseModel):
    """What a logger has sent, which a resumed sweep does not send again."""

    # With other seeds, or more episodes, the points that were sent would have other values.
    seeds: list[int]
    episodes: int | None
    edition: str = Field(default_factory=lambda: secrets.token_hex(4))
    steps: dict[str, int] = {}  # the last of each cell


class Follower:
    """Of all the workers of a sweep, one at a time logs for all.

    Args:
        folder: The logger's own, directly within the results.
        sink: Makes the sink from that folder and an edition.
    """

    def __init__(self, folder: Path, sink: Callable[[Path, str], Sink]) -> None:
        self._folder, self._root, self._make_sink = folder, folder.parent, sink
        self._lock = file_lock(folder / "lock")
        self._sink: Sink | None = None
        self._seen: Any = None

    def follow(self, ended: threading.Event) -> None:
        """Log until this worker's training has `ended`, and then what is left."""
        try:
            pause = 0.0
            while not ended.wait(pause):
                started = time.process_time()
                self._log(waiting=False)
                pause = max(_POLL_SECONDS, (time.process_time() - started) / _SHARE)
            # The last worker to finish must have the last word. Whoever is logging is then about to leave.
            manifest, markers = snapshot(self._root)
            self._log(waiting=manifest.workers == 1 or Status.of(markers, *manifest.budget).complete)
        finally:
            if self._sink is not None:
                self._sink.close()
            self._lock.release(force=True)

    def _log(self, waiting: bool) -> None:
        try:
            self._lock.acquire(blocking=waiting)
        except Timeout:
            return
        manifest, markers = snapshot(self._root)
        saves = [
            (block.name, marker.notes.checkpoint)
            for block, marker in zip(manifest.blocks, markers, strict=True)
        ]
        if saves == self._seen:
            return
        results = load(self._root)
        if tuple(results.diverged.shape) != tuple(map(len, manifest.axes.values())):
            return  # another process has just grown the sweep, and takes it over
        self._seen, ledger = saves, self._ledger(manifest.axes["seed"], manifest.sweep["episodes"])
        try:
            for curve in new_curves(results, manifest, markers, dict(ledger.steps)):
                self._sink_for(ledger).write(curve)
                ledger.steps[curve.name] = curve.points[-1].step
        finally:
            self._save(ledger)

    def _sink_for(self, ledger: Ledger) -> Sink:
        if self._sink is not None and self._sink.edition != ledger.edition:
            self._sink.close()
            self._sink = None
        if self._sink is None:
            self._save(ledger)  # so that a crash cannot lose the edition's name
            self._sink = self._make_sink(self._folder, ledger.edition)
        return self._sink

    def _ledger(self, seeds: list[int], episodes: int | None) -> Ledger:
        path, fresh = self._folder / LEDGER, Ledger(seeds=sorted(seeds), episodes=episodes)
        if not path.exists():
            return fresh
        try:
            stored = Ledger.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(f"{path} is damaged; delete it to send the curves anew") from None
        return stored if (stored.seeds, stored.episodes) == (fresh.seeds, episodes) else fresh

    def _save(self, ledger: Ledger) -> None:
        files.replace(self._folder / LEDGER, ledger.model_dump_json().encode())
