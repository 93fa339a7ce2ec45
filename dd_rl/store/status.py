"""How far a sweep has come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import Timeout

from dd_rl.errors import InputError
from dd_rl.store import commits
from dd_rl.store.access import file_lock
from dd_rl.store.latest import Latest
from dd_rl.store.manifest import Block, Manifest
from dd_rl.store.marker import FILE, LIVE_FILE, Marker


@dataclass(frozen=True)
class Status:
    runs: int
    finished: int  # with the diverged ones
    diverged: int
    steps: int
    fraction: float  # of the budget
    steps_per_second: float | None
    seconds_left: float | None
    latest: Latest | None = None

    @property
    def complete(self) -> bool:
        return self.finished == self.runs

    @staticmethod
    def of_blocks(manifest: Manifest, blocks: Sequence[Block], markers: Sequence[Marker]) -> "Status":
        """With the latest scores too."""
        return replace(Status.of(markers, *manifest.budget), latest=Latest.of(manifest, blocks, markers))

    @staticmethod
    def of(markers: Sequence[Marker], episodes: int | None, steps: int | None) -> "Status":
        def whole(name: str) -> np.ndarray:
            return np.concatenate([getattr(marker, name) for marker in markers])

        spent = whole("episodes") / episodes if episodes else whole("steps") / (steps or 1)
        estimates = [marker.notes for marker in markers if marker.notes.steps_per_second is not None]
        latest = {notes.worker: notes for notes in sorted(estimates, key=lambda notes: notes.estimated_at)}
        busy = [notes for notes in latest.values() if notes.seconds_left] or list(latest.values())
        return Status(
            runs=len(spent),
            finished=int(whole("finished").sum()),
            diverged=int(whole("diverged").sum()),
            steps=int(whole("steps").sum()),
            fraction=float(np.where(whole("finished"), 1, np.minimum(spent, 1)).mean()),
            steps_per_second=sum(notes.steps_per_second or 0 for notes in busy) if busy else None,
            seconds_left=max((notes.seconds_left for notes in busy if notes.seconds_left), default=None),
        )


def marker_of(root: Path, manifest: Manifest, block: Block, live: bool = False) -> Marker:
    """The block's progress towards the manifest's budget. `live` includes what is not committed yet."""
    folder = block.folder(root)
    ahead = Marker.read(folder / LIVE_FILE) if live and is_training(root, block) else None
    marker = ahead or Marker.read(folder / FILE)
    if not marker and commits.has_lost_marker(folder):
        raise InputError(f"{folder / FILE} is missing; running the sweep again repairs it")
    marker = marker or Marker.empty(len(block.runs))
    marker.reopen(*manifest.budget, manifest.sweep["probe_every"])
    return marker


def snapshot(root: Path, live: bool = False) -> tuple[Manifest, list[Marker]]:
    """The manifest, and the markers that belong to it even if the sweep is being replanned."""
    manifest = Manifest.read(root)
    while True:
        markers = [marker_of(root, manifest, block, live) for block in manifest.blocks]
        earlier, manifest = manifest, Manifest.read(root)
        if manifest.same_as(earlier):
            return manifest, markers


def diverged_runs(manifest: Manifest, markers: Sequence[Marker]) -> list[dict[str, Any]]:
    """Each diverged run's label on every axis."""
    runs = [
        np.array(block.runs)[marker.diverged] for block, marker in zip(manifest.blocks, markers, strict=True)
    ]
    places = np.unravel_index(
        np.sort(np.concatenate(runs)), [len(labels) for labels in manifest.axes.values()]
    )
    return [
        {axis: labels[index] for (axis, labels), index in zip(manifest.axes.items(), place, strict=True)}
        for place in zip(*places, strict=True)
    ]


def is_training(root: Path, block: Block) -> bool:
    """Whether some process holds the block's lock."""
    path = block.folder(root) / "lock"
    try:
        if path.exists():
            with file_lock(path, timeout=0):
                pass
    except Timeout:
        return True
    except OSError:  # results that we may only read, or a file system without locks
        pass
    return False
