"""What `dd-rl status` prints."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from dd_rl.runtime.jobs import Submission, has_ended
from dd_rl.store.folder import JOBS, stored_manifest
from dd_rl.store.latest import Latest
from dd_rl.store.manifest import Manifest
from dd_rl.store.status import Status, diverged_runs, is_training, snapshot
from dd_rl.terminal import describe_score, describe_seconds, describe_status

_MOST_LISTED = 20


class _Jobs:
    """Those last submitted for the folder, if any were."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._submission = folder, Submission.read(folder)
        self._states = [] if self._submission is None else self._submission.states() or []
        self.alive = Counter(state.lower() for state in self._states if not has_ended(state))

    def __len__(self) -> int:
        return len(self._states)

    def failed(self, unfinished: Collection[int]) -> list[int]:
        """Those of the `unfinished` workers whose job has ended."""
        return [
            worker for worker, state in enumerate(self._states) if worker in unfinished and has_ended(state)
        ]

    def lines(self, failed: list[int]) -> Iterator[str]:
        if self._submission is None:
            return
        if self.alive:
            yield "jobs: " + ", ".join(f"{count:,} {state}" for state, count in self.alive.items())
        for worker in failed[:_MOST_LISTED]:
            yield from self._submission.describe_failure(self._folder, worker, self._states[worker])
        if len(failed) > _MOST_LISTED:
            yield f"and {len(failed) - _MOST_LISTED:,} more jobs failed"


def _latest_lines(manifest: Manifest, latest: Latest) -> Iterator[str]:
    """A line for each cell that has been measured; or for the highest and the lowest, if there are many."""
    axes = {axis: labels for axis, labels in manifest.axes.items() if axis != "seed"}
    cells = np.flatnonzero(latest.runs)
    cells = cells[np.argsort(-latest.means[cells], kind="stable")]
    yield f"latest {latest.title}, as a mean over seeds:"
    for rank, cell in enumerate(cells):
        if min(rank, len(cells) - 1 - rank) < _MOST_LISTED // 2:
            place = np.unravel_index(cell, [len(labels) for labels in axes.values()])
            named = (
                f"{axis}={each[at]}"
                for (axis, each), at in zip(axes.items(), place, strict=True)
                if len(each) > 1
            )
            runs, seeds = latest.runs[cell], len(manifest.axes["seed"])
            some = f" ({runs:,} of {seeds:,} seeds)" if runs < seeds else ""
            yield f"  {describe_score(latest.means[cell]):>9}  {' '.join(named)}{some}"
        elif rank == _MOST_LISTED // 2:
            yield f"  {'...':>9}  and {len(cells) - _MOST_LISTED:,} more"


def status_lines(folder: Path) -> Iterator[str]:
    """A sweep's progress, its latest returns, its jobs, and its diverged runs.

    Args:
        folder: The sweep's results.
    """
    # Asked first, or a job that finishes in between would seem to have ended too early.
    jobs = _Jobs(folder)
    if (folder / JOBS).is_dir() and not stored_manifest(folder):
        failed = jobs.failed(range(len(jobs)))
        if failed and not jobs.alive:
            yield f"{folder}: failed before any worker had planned it; put the cause right, and submit again"
        else:
            yield f"{folder}: submitted, and no worker has planned it yet; their logs go in {folder / JOBS}"
        yield from jobs.lines(failed)
        return

    manifest, markers = snapshot(folder, live=True)
    running = {block.worker for block in manifest.blocks if is_training(folder, block)}
    progress = Status.of_blocks(manifest, manifest.blocks, markers)
    unit = "updates" if manifest.sweep.get("updates") else "steps"
    if running:
        state = (
            f"running on {len(running)} of {manifest.workers} workers" if manifest.workers > 1 else "running"
        )
    elif progress.complete:
        state = "finished"
    else:
        state = "waiting for its jobs" if jobs.alive else "stopped; the same command resumes it"
        progress = replace(progress, steps_per_second=None)
    yield f"{folder}: {state}\n{describe_status(progress, unit).strip()}"
    saved_at = max(marker.notes.saved_at for marker in markers)
    age = f"saved {describe_seconds(max(0, time.time() - saved_at))} ago" if saved_at else "no checkpoint yet"
    yield f"{progress.steps:,} {unit}, {progress.diverged:,} diverged runs, {age}"

    if progress.latest is not None and len(manifest.cells) > 1:
        yield from _latest_lines(manifest, progress.latest)

    diverged = diverged_runs(manifest, markers)
    for labels in diverged[:_MOST_LISTED]:
        yield "  diverged: " + " ".join(f"{axis}={label}" for axis, label in labels.items())
    if len(diverged) > _MOST_LISTED:
        yield f"  and {len(diverged) - _MOST_LISTED:,} more: see the variable `diverged`"

    pairs = zip(manifest.blocks, markers, strict=True)
    unfinished = {block.worker for block, marker in pairs if not marker.finished.all()}
    if unfinished and manifest.workers != len(jobs):  # the jobs have not dealt the runs among them
        unfinished = set(range(len(jobs)))
    yield from jobs.lines(jobs.failed(unfinished - running))
