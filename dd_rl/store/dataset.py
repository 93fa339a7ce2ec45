"""Assembling a folder's blocks into one lazy dataset."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendArray
from xarray.core import indexing

from dd_rl.metric import Metric, quantity_of
from dd_rl.store import migrations, series
from dd_rl.store.manifest import LAG_MARK, Manifest, lagged_name
from dd_rl.store.marker import Marker
from dd_rl.store.status import snapshot

# These are in every dataset, as NaN where no agent measures them.
_ALWAYS = {
    "episode": ("episode_return", "episode_length", "episode_entropy", "episode_softmax_entropy"),
    "step": ("mean_return", "entropy", "softmax_entropy", "loss", "mean_value"),
}


@dataclass(frozen=True)
class _Blocks:
    """Where each run is, in the shape of the sweep."""

    folders: list[Path]
    markers: list[Marker]
    block: np.ndarray
    row: np.ndarray

    def gather(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """One array for each block, as one in the shape of the sweep."""
        starts = np.cumsum([0, *map(len, arrays)])
        return np.concatenate(arrays)[starts[self.block] + self.row]


class _Series(BackendArray):
    def __init__(self, blocks: _Blocks, name: str, dimension: str, length: int) -> None:
        self._blocks, self._name, self._dimension = blocks, name, dimension
        self.shape, self.dtype = (*blocks.row.shape, length), np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self.read)

    def read(self, key: tuple[Any, ...]) -> np.ndarray:
        picked = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        *runs, columns = map(np.atleast_1d, picked)
        block, row = (each[np.ix_(*runs)].ravel() for each in (self._blocks.block, self._blocks.row))
        result = np.full((len(row), len(columns)), np.nan, np.float32)
        for index in np.unique(block):
            marker, inside = self._blocks.markers[index], block == index
            if self._name in marker.notes.series:
                result[inside] = self._committed(self._blocks.folders[index], marker, row[inside], columns)
        return result.reshape([size for each in picked for size in each.shape])

    def _committed(self, folder: Path, marker: Marker, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A writer may have put more on the disk since, and gone on from a run's closing measurement."""
        values = series.read(folder, marker.notes, self._name, rows, columns)
        counts = marker.committed(self._dimension)[rows, None]
        values[columns >= counts] = np.nan
        latest = marker.latest(self._name)[rows, None]
        np.copyto(
            values, latest, where=marker.finished[rows, None] & (latest != np.inf) & (columns == counts - 1)
        )
        return values


class _Lagged(BackendArray):
    """Several series, along a last dimension."""

    def __init__(self, parts: Sequence[_Series]) -> None:
        self._parts, self.shape, self.dtype = parts, (*parts[0].shape, len(parts)), parts[0].dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self.read)

    def read(self, key: tuple[Any, ...]) -> np.ndarray:
        picked = np.arange(len(self._parts))[key[-1]]
        wanted = np.atleast_1d(picked) if picked.size else [0]
        values = np.stack([self._parts[index].read(key[:-1]) for index in wanted], axis=-1)
        return values[..., : picked.size] if picked.ndim else values[..., 0]


def load(path: str | PathLike[str]) -> xarray.Dataset:
    """The results in a folder, as of their latest checkpoint. Series are read when they are used."""
    root = Path(path).expanduser().resolve()
    manifest, markers = snapshot(root)
    blocks = _locate(root, manifest, markers)
    axes, sweep = tuple(manifest.axes), manifest.sweep

    def per_run(name: str) -> np.ndarray:
        return blocks.gather([getattr(marker, name) for marker in markers])

    every = sweep["probe_every"]
    last_step = manifest.last_step or every * int(per_run("measurements").max())
    time = {"step": np.minimum(every * np.arange(1, math.ceil(last_step / every) + 1), last_step)}
    if sweep["episodes"]:
        time["episode"] = np.arange(1, sweep["episodes"] + 1)

    names = {name: dimension for dimension in _ALWAYS if dimension in time for name in _ALWAYS[dimension]}
    names |= {name: dimension for marker in markers for name, dimension in marker.notes.series.items()}
    lags = sorted({int(name.partition(LAG_MARK)[2]) for name in names if LAG_MARK in name})
    variables: dict[str, Any] = {}

    def final(name: str) -> np.ndarray:
        return blocks.gather([marker.final(name) for marker in markers])

    for stored, dimension in names.items():
        name, lagged, _ = stored.partition(LAG_MARK)
        if name in variables:
            continue
        parts = [lagged_name(name, lag) for lag in lags] if lagged else [name]
        arrays, extra = (
            [_Series(blocks, part, dimension, len(time[dimension])) for part in parts],
            ["lag"] * bool(lagged),
        )
        lazy = indexing.LazilyIndexedArray(_Lagged(arrays) if lagged else arrays[0])
        variables[name] = (*axes, dimension, *extra), indexing.MemoryCachedArray(lazy)
        if dimension == "step":
            finals = np.stack([final(part) for part in parts], axis=-1)
            variables[f"final_{name}"] = (*axes, *extra), finals if lagged else finals[..., 0]
    variables["final_exact_return"] = axes, final("exact_return")
    metrics = migrations.stored_metrics(manifest)
    for name, variable in variables.items():
        variables[name] = (*variable, metrics.get(quantity_of(name), Metric()).attributes(name))
    counts = np.repeat([cell.parameters for cell in manifest.cells], blocks.row.shape[-1])
    variables |= {
        "total_steps": (axes, per_run("steps")),
        "parameters": (axes, counts.reshape(blocks.row.shape)),
        "finished": (axes, per_run("finished") & ~per_run("diverged")),
        "diverged": (axes, per_run("diverged")),
    }
    attributes = {
        "sweep": json.dumps(sweep),
        "format_version": manifest.format_version,
        "versions": json.dumps(manifest.versions),
        "device": ", ".join({marker.notes.device or manifest.device: None for marker in markers}),
        "matmul_precision": sweep["precision"],
        "compile_seconds": sum(marker.notes.compile_seconds for marker in markers),
        "run_seconds": sum(marker.notes.run_seconds for marker in markers),
    }
    if manifest.revisions:
        attributes["revisions"] = json.dumps([each.model_dump() for each in manifest.revisions])
    results = xarray.Dataset(
        variables, {**manifest.axes, **time, **({"lag": lags} if lags else {})}, attributes
    )
    results.encoding["source"] = str(root)
    return results


def _locate(root: Path, manifest: Manifest, markers: list[Marker]) -> _Blocks:
    shape = tuple(map(len, manifest.axes.values()))
    block, row = np.zeros(shape, int), np.zeros(shape, int)
    for index, each in enumerate(manifest.blocks):
        runs = each.runs
        block.flat[runs], row.flat[runs] = index, np.arange(len(runs))
    return _Blocks([each.folder(root) for each in manifest.blocks], markers, block, row)
