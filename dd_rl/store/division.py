"""Copying a block's runs into smaller blocks, for more workers or less memory."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dd_rl.store import checkpoint, commits, series
from dd_rl.store.block import BlockWriter
from dd_rl.store.manifest import Block
from dd_rl.store.marker import FILE, Marker

_VALUES_AT_ONCE = 1 << 21


def divide(root: Path, source: Block, parts: Sequence[Block]) -> None:
    """Each group of a part has runs of one group of `source`, which is left as it is."""
    folder = source.folder(root)
    if not (marker := Marker.read(folder / FILE)):
        return
    saved = checkpoint.Checkpoint(commits.checkpoint_path(folder, marker.notes.checkpoint))
    row_of = {run: row for row, run in enumerate(source.runs)}
    starts = np.cumsum([0, *(len(group.runs) for group in source.groups)])
    lengths = {each: max(1, int(marker.committed(each).max())) for each in ("episode", "step")}
    for part in parts:
        rows = [np.array([row_of[run] for run in group.runs]) for group in part.groups]
        origins = np.searchsorted(starts, [each[0] for each in rows], side="right") - 1
        with BlockWriter(root, part, lengths) as writer:
            writer.marker = marker.of_rows(np.concatenate(rows))
            _copy_series(folder, marker, np.concatenate(rows), writer)
            with writer.commit() as first:
                groups = zip(origins, rows, strict=True)
                checkpoint.write(
                    first, [saved.group(int(index), own - starts[index]) for index, own in groups]
                )
            with writer.commit() as second:  # so that there is one to go back to
                second.mkdir()
                # `copytree` would hide a full disk's error number.
                for path in sorted(first.rglob("*")):
                    if path.is_dir():
                        (second / path.relative_to(first)).mkdir()
                    else:
                        shutil.copyfile(path, second / path.relative_to(first))


def _copy_series(folder: Path, marker: Marker, rows: np.ndarray, writer: BlockWriter) -> None:
    for name, dimension in marker.notes.series.items():
        counts = marker.committed(dimension)[rows]
        columns = np.arange(max(counts.max(), marker.notes.lengths.get(name, 0)))
        height = max(1, _VALUES_AT_ONCE // max(1, len(columns)))
        for start in range(0, len(rows), height):
            values = series.read(folder, marker.notes, name, rows[start : start + height], columns)
            # Past the count are episodes that have ended while an earlier one goes on.
            row, column = np.nonzero((columns < counts[start : start + height, None]) | ~np.isnan(values))
            if row.size:
                writer.append(dimension, start + row, column, {name: values[row, column]})
                writer.write_pending()
