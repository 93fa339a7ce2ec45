"""How far a sweep has come."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from dd_rl.store.manifest import Manifest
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

    @property
    def complete(self) -> bool:
        return self.finished == self.runs

    @staticmethod
    def of(markers: Sequence[Marker], episodes: int | None, steps: int | None) -> "Status":
        def whole(name: str) -> np.ndarray:
            return np.concatenate([getattr(marker, name) for marker in markers])

        spent = whole("episodes") / episodes if episodes else whole("steps") / (steps or 1)
        notes = [marker.notes for marker in markers if marker.notes.steps_per_second is not None]
        latest = max(notes, key=lambda each: each.saved_at, default=None)
        return Status(
            runs=len(spent),
            finished=int(whole("finished").sum()),
            diverged=int(whole("diverged").sum()),
            steps=int(whole("steps").sum()),
            fraction=float(np.where(whole("finished"), 1, spent).mean()),
            steps_per_second=latest.steps_per_second if latest else None,
            seconds_left=sum(each.seconds_left or 0 for each in notes) if notes else None,
        )


def read_markers(root: Path, manifest: Manifest, live: bool = False) -> list[Marker]:
    file = LIVE_FILE if live else FILE
    return [Marker.read(block.folder(root), len(block.runs), file) for block in manifest.blocks]


def status(root: Path) -> Status:
    manifest = Manifest.read(root)
    return Status.of(read_markers(root, manifest), manifest.sweep["episodes"], manifest.last_step)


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


def is_training(root: Path, manifest: Manifest) -> bool:
    """Whether some process holds a block's lock."""
    for path in (block.folder(root) / "lock" for block in manifest.blocks):
        try:
            if path.exists():
                with FileLock(path, timeout=0):
                    pass
        except Timeout:
            return True
        except OSError:  # someone else's results, which we may only read
            continue
    return False
