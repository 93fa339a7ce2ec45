"""Each cell's mean and spread over its seeds, at the steps that all of them have saved."""

import hashlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray

from dd_rl.analysis.dataset.gaps import values_of
from dd_rl.loggers.base import Curve, Point
from dd_rl.store.manifest import Manifest
from dd_rl.store.marker import Marker

MOST_POINTS = 1000  # on a curve, which is as many as TensorBoard shows
_LONGEST_NAME = 100  # bytes
_VALUES_AT_ONCE = 1 << 22


def new_curves(
    results: xarray.Dataset, manifest: Manifest, markers: Sequence[Marker], sent: Mapping[str, int]
) -> Iterator[Curve]:
    """The points that are ready, for each cell that has some.

    Args:
        results: The sweep's.
        manifest: Its manifest.
        markers: Its blocks' markers, which were read before `results`.
        sent: For each cell's name, the last step that has been logged.
    """
    axes = {axis: labels for axis, labels in manifest.axes.items() if axis != "seed"}
    cells = [dict(zip(axes, labels, strict=True)) for labels in itertools.product(*axes.values())]
    names, steps = _names(cells), results.step.values
    ready = _ready(manifest, markers)
    first = np.searchsorted(steps, [sent.get(name, 0) for name in names], "right")
    every = max(1, math.ceil(len(steps) / MOST_POINTS))
    columns = np.flatnonzero((np.arange(1, len(steps) + 1) % every == 0) | (steps == steps[-1:]))
    wanted = (columns >= first[:, None]) & (columns < ready[:, None])  # [cell, column]
    if not wanted.any():
        return
    columns, wanted = columns[wanted.any(0)], wanted[:, wanted.any(0)]
    tables = dict(_tables(results, columns))
    for cell in np.flatnonzero(wanted.any(1)).tolist():
        points = [
            Point(int(steps[columns[place]]), _values_at(tables, cell, place))
            for place in np.flatnonzero(wanted[cell]).tolist()
        ]
        if points := [point for point in points if point.values["runs/measured"]]:
            yield Curve(names[cell], cells[cell], points)


def _ready(manifest: Manifest, markers: Sequence[Marker]) -> np.ndarray:
    """How many measurements each cell has to which no seed will add."""
    made, ended = np.zeros((2, len(manifest.cells), len(manifest.axes["seed"])), int)
    for block, marker in zip(manifest.blocks, markers, strict=True):
        made.flat[block.runs], ended.flat[block.runs] = marker.measurements, marker.finished
    return np.where(ended, made.max(1, keepdims=True), made).min(1)


def _tables(results: xarray.Dataset, columns: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each tag, with its values as [cell, column]."""
    cells, seeds = results.diverged.size // results.sizes["seed"], results.sizes["seed"]
    measured = np.zeros((cells, len(columns)), int)
    parts = np.array_split(
        columns, min(len(columns), math.ceil(cells * seeds * len(columns) / _VALUES_AT_ONCE))
    )
    for name, series in _series(results):
        found = [_over_seeds(series.isel(step=part).values.reshape(cells, seeds, -1)) for part in parts]
        counts, means, spreads = np.concatenate(found, -1)
        measured = np.maximum(measured, counts)
        if counts.any():
            yield f"{name}/mean", means
            yield f"{name}/std", spreads
    yield "runs/measured", measured


def _series(results: xarray.Dataset) -> Iterator[tuple[str, xarray.DataArray]]:
    for name in (str(name) for name in results if "step" in results[name].dims):
        if "lag" in results[name].dims:
            yield from ((f"{name}_lag_{lag}", results[name].sel(lag=lag)) for lag in results.lag.values)
        else:
            yield name, values_of(results, name)


def _over_seeds(values: np.ndarray) -> np.ndarray:
    """From [cell, seed, column] to [(count, mean, standard deviation), cell, column], of the known values."""
    known = np.isfinite(values)
    counts = known.sum(1)
    means = values.sum(1, dtype=float, where=known) / np.where(counts, counts, np.nan)
    squares = ((values - means[:, None]) ** 2).sum(1, where=known)
    return np.stack([counts, means, np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))])


def _values_at(tables: Mapping[str, np.ndarray], cell: int, place: int) -> dict[str, float]:
    values = {tag: float(table[cell, place]) for tag, table in tables.items()}
    return {tag: value for tag, value in values.items() if not math.isnan(value)}


def _names(cells: Sequence[Mapping[str, Any]]) -> list[str]:
    """Such as `agent=dqn,hidden=64x64`. A name that had to change ends in a digest, to stay distinct."""
    whole = [",".join(f"{axis}={label}" for axis, label in cell.items()) for cell in cells]
    alike = Counter(name.casefold() for name in whole)  # which some file systems cannot tell apart

    def safe(name: str, labels: Mapping[str, Any]) -> str:
        plain = re.sub(r"[^\w=,.+()-]+|\.$", "_", name).encode()[:_LONGEST_NAME].decode(errors="ignore")
        if plain == name and alike[name.casefold()] == 1:
            return name
        return f"{plain}-{hashlib.sha256(ascii(labels).encode()).hexdigest()[:8]}"

    return list(map(safe, whole, cells))
