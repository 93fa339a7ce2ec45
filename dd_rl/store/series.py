"""A block's metrics: one Zarr array `[row, episode or step]` for each variable."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import LocalStore

from dd_rl.errors import InputError
from dd_rl.store import files
from dd_rl.store.marker import Notes

FOLDER = "metrics.zarr"
_CHUNK_VALUES, _CHUNK_COLUMNS = 1 << 18, 512
_CODECS = ["bytes", "zstd", "crc32c"]


class _DeferringStore(LocalStore):
    """Zarr renames a new file over the old without flushing it, so a power cut could leave neither."""

    def __init__(self, root: Path, replacements: files.Replacements) -> None:
        super().__init__(root)
        self._replacements = replacements

    async def set(self, key: str, value: Buffer) -> None:
        if (path := self.root / key).exists():
            self._replacements.add(path, value.to_bytes())
        else:  # it holds nothing committed, and the commit flushes it
            await super().set(key, value)


def write(
    folder: Path,
    notes: Notes,
    dimension: str,
    shape: tuple[int, int],
    rows: np.ndarray,
    columns: np.ndarray,
    values: Mapping[str, np.ndarray],
) -> None:
    """Set `values[name][i]` at (`rows[i]`, `columns[i]`), rewriting each chunk that they touch once.

    `shape` is the expected one. An array grows longer as it needs. `notes` learns what now exists.
    """
    length, pieces, replacements = int(columns.max()) + 1, {}, files.Replacements()
    if not notes.series:
        zarr.create_group(folder / FOLDER, zarr_format=3, overwrite=True)
    for name, series in values.items():
        if name not in notes.series:
            width = min(shape[1], _CHUNK_COLUMNS)
            zarr.create_array(
                folder / FOLDER / name,
                shape=(shape[0], length),
                chunks=(min(shape[0], _CHUNK_VALUES // width), width),
                dtype="float32",
                fill_value=np.nan,
                compressors=(ZstdCodec(level=1), Crc32cCodec()),
                dimension_names=("row", dimension),
                overwrite=True,
            )
            notes.series[name], notes.chunks[name] = dimension, {}
        with _reading(folder, name):
            array = _open(folder, notes, name, replacements)
        if array.shape[1] < length:
            array.resize((shape[0], length))
        notes.lengths[name] = array.shape[1]
        if array.chunks not in pieces:
            pieces[array.chunks] = _by_chunk(rows, columns, *array.chunks)
        written = notes.chunks.get(name, {})
        for (band, place), piece, inside in pieces[array.chunks]:
            # A counted chunk must exist, and a series may begin late or skip ahead.
            for skipped in range(written.get(band, 0), place) if name in notes.chunks else ():
                array.blocks[band, skipped] = np.nan
            with _reading(folder, name):
                _require_chunks(folder, notes, name, band, [place])
                content = np.array(array.blocks[band, place])
            content[inside] = series[piece]
            array.blocks[band, place] = content
            written[band] = max(written.get(band, 0), place + 1)
    replacements.apply()


def _by_chunk(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> list[tuple[Any, ...]]:
    """For each chunk with entries: its index, which entries those are, and their places in it."""
    chunk = rows // height * (columns.max() // width + 1) + columns // width
    order = np.argsort(chunk, kind="stable")
    return [
        (
            (int(rows[piece[0]]) // height, int(columns[piece[0]]) // width),
            piece,
            (rows[piece] % height, columns[piece] % width),
        )
        for piece in np.split(order, np.flatnonzero(np.diff(chunk[order])) + 1)
    ]


def read(folder: Path, notes: Notes, name: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The values at every pair of `rows` and `columns`; NaN past the array's end."""
    result = np.full((len(rows), len(columns)), np.nan, np.float32)
    with _reading(folder, name):
        array = _open(folder, notes, name)
        (height, width), stored = array.chunks, np.flatnonzero(columns < array.shape[1])
        if stored.size:
            low, high = int(columns[stored].min()), int(columns[stored].max()) + 1
            bands = rows // height
            # Slices of whole chunks read far faster than Zarr's own fancy indexing.
            for band in np.unique(bands).tolist():
                _require_chunks(folder, notes, name, band, range(low // width, (high - 1) // width + 1))
                start, inside = band * height, np.flatnonzero(bands == band)
                content = np.asarray(array[start : start + height, low:high])
                result[np.ix_(inside, stored)] = content[rows[inside] - start][:, columns[stored] - low]
    return result


def _open(
    folder: Path, notes: Notes, name: str, replacements: files.Replacements | None = None
) -> zarr.Array:
    """Only an array like ours: Zarr would import any codec that it names, and version 2 allows pickles."""
    path = folder / FOLDER / name
    described = json.loads((path / "zarr.json").read_bytes())
    if [codec["name"] for codec in described["codecs"]] != _CODECS or (
        described["data_type"],
        described["chunk_key_encoding"]["name"],
    ) != ("float32", "default"):
        raise ValueError("it is not encoded as dd-rl writes it")
    if replacements is None:
        array = zarr.open_array(path, mode="r", zarr_format=3)
    else:
        array = zarr.open_array(_DeferringStore(path, replacements), mode="r+", zarr_format=3)
    if array.shape[1] < notes.lengths.get(name, 0):
        raise ValueError("it is shorter than what was saved")
    # Otherwise a chunk of NaN would have no file, and a lost file could not be told from one.
    return array.with_config({"write_empty_chunks": True})


def _require_chunks(folder: Path, notes: Notes, name: str, band: int, places: Iterable[int]) -> None:
    written = notes.chunks.get(name, {}).get(band, 0)
    for place in places:
        if place < written:
            (folder / FOLDER / name / "c" / str(band) / str(place)).stat()


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ValueError, RuntimeError, LookupError, TypeError) as error:
        if not folder.exists():
            raise InputError(f"{folder} is gone; if the results were moved, load them again") from None
        raise InputError(
            f"{folder / FOLDER / name} is damaged ({error}); copy it back, "
            f"or delete {folder} and run the sweep again to train that block's runs anew"
        ) from None
