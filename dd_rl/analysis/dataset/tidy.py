"""Results as one file for other tools."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet
import xarray

from dd_rl.analysis.dataset.axes import TIME

_ON_EVERY_ROW = ("parameters", "finished", "diverged")
_ROWS_AT_ONCE = 1 << 19
_FORMULA, _NEGATIVE_NUMBER = re.compile(r"[\t\r]|\s*[=+@-]"), re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, in quotes or not."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def write_csv(results: xarray.Dataset, path: Path) -> None:
    schema = _schema(results, _inert)
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for batch in _batches(results, schema, _inert):
            writer.write(batch)


def write_parquet(results: xarray.Dataset, path: Path) -> None:
    schema = _schema(results, str).with_metadata({key: str(value) for key, value in results.attrs.items()})
    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in _batches(results, schema, str):
            writer.write(batch)


def write_netcdf(results: xarray.Dataset, path: Path) -> None:
    # NetCDF has no type for labels of mixed types, or for very large integers.
    mixed = {name: each.astype(str) for name, each in results.coords.items() if each.dtype == object}
    results = results.assign_coords(mixed)
    results.drop_vars(list(results)).to_netcdf(path, engine="netcdf4")
    for name in results:
        # One at a time, and through a view, so that no series stays in memory.
        part = results[name].isel(seed=slice(None), missing_dims="ignore").to_dataset()
        part.to_netcdf(path, mode="a", engine="netcdf4", encoding={name: {"zlib": True, "complevel": 1}})


def _run_axes(results: xarray.Dataset) -> tuple[Any, ...]:
    first = next(iter(results.values()))
    return tuple(each for each in first.dims if each not in (*TIME, "lag"))


def _on_every_row(results: xarray.Dataset) -> list[str]:
    return [name for name in _ON_EVERY_ROW if name in results]


def _columns(results: xarray.Dataset) -> list[Any]:
    return list(dict.fromkeys([*_run_axes(results), *results.coords, *_on_every_row(results), *results]))


def _schema(results: xarray.Dataset, as_text: Callable[[str], str]) -> pyarrow.Schema:
    def type_of(kind: np.dtype) -> pyarrow.DataType:
        return pyarrow.string() if kind.kind in "UO" else pyarrow.from_numpy_dtype(kind)

    return pyarrow.schema((as_text(name), type_of(results[name].dtype)) for name in _columns(results))


def _batches(
    results: xarray.Dataset, schema: pyarrow.Schema, as_text: Callable[[str], str]
) -> Iterator[pyarrow.RecordBatch]:
    if not _run_axes(results):
        results = results.expand_dims("seed")
    runs = _run_axes(results)
    shapes: dict[tuple[Any, ...], list[Any]] = {}
    for name, values in results.items():
        shapes.setdefault(values.dims, []).append(name)
    for dimensions, names in sorted(shapes.items(), key=lambda item: item[0] != runs):
        for part in _pieces(results[list({*names, *_on_every_row(results)})], dimensions):
            kept = np.ones([part.sizes[each] for each in dimensions], bool)
            if dimensions != runs:
                kept = np.any([part[name].notnull().values for name in names], 0)
            places = dict(zip(dimensions, np.nonzero(kept), strict=True))
            rows = int(kept.sum())
            columns = [
                _column(part[name], places, rows, as_text) if name in part.variables else pyarrow.nulls(rows)
                for name in _columns(results)
            ]
            yield pyarrow.record_batch(columns, schema=schema)


def _column(
    values: xarray.DataArray, places: dict[Any, np.ndarray], rows: int, as_text: Callable[[str], str]
) -> pyarrow.Array:
    flat = values.values.ravel()
    cells = pyarrow.array(
        [as_text(str(each)) for each in flat] if flat.dtype.kind in "UO" else flat, from_pandas=True
    )
    indices = np.ravel_multi_index([places[each] for each in values.dims], values.shape) if values.dims else 0
    return cells.take(np.broadcast_to(indices, rows).copy())


def _pieces(part: xarray.Dataset, dimensions: tuple[Any, ...]) -> Iterator[xarray.Dataset]:
    """Consecutive parts that are small enough to hold, loaded."""
    rows = math.prod(part.sizes[each] for each in dimensions)
    if rows > _ROWS_AT_ONCE:
        outer = next(each for each in dimensions if part.sizes[each] > 1)
        length = max(1, part.sizes[outer] * _ROWS_AT_ONCE // rows)
        for start in range(0, part.sizes[outer], length):
            yield from _pieces(part.isel({outer: slice(start, start + length)}), dimensions)
    elif rows:
        yield part.compute()
