"""A block's metrics: one Zarr array `[row, episode or step]` for each variable."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from dd_rl.errors import InputError

FOLDER = "metrics.zarr"
_CHUNK_VALUES, _CHUNK_COLUMNS = 1 << 18, 512


def write(
    folder: Path,
    dimension: str,
    shape: tuple[int, int],
    rows: np.ndarray,
    columns: np.ndarray,
    values: Mapping[str, np.ndarray],
) -> None:
    """Set `values[name][i]` at (`rows[i]`, `columns[i]`), rewriting each chunk that they touch once.

    `shape` is the expected one. An array grows longer as it needs.
    """
    group = zarr.open_group(folder / FOLDER, mode="a", zarr_format=3)
    length, pieces = int(columns.max()) + 1, {}
    for name, series in values.items():
        if name not in group:
            width = min(shape[1], _CHUNK_COLUMNS)
            group.create_array(
                name,
                shape=(shape[0], length),
                chunks=(min(shape[0], _CHUNK_VALUES // width), width),
                dtype="float32",
                fill_value=np.nan,
                compressors=(ZstdCodec(level=1), Crc32cCodec()),
                dimension_names=("row", dimension),
            )
        array = zarr.open_array(folder / FOLDER / name, mode="r+")
        if array.shape[1] < length:
            array.resize((shape[0], length))
        height, width = array.chunks
        if array.chunks not in pieces:
            pieces[array.chunks] = _by_chunk(rows, columns, height, width)
        for index, piece, inside in pieces[array.chunks]:
            content = np.array(array.blocks[index])
            content[inside] = series[piece]
            array.blocks[index] = content


def _by_chunk(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> list[tuple[Any, ...]]:
    """For each chunk with entries: its index, which entries those are, and their places in it."""
    chunk = rows // height * (columns.max() // width + 1) + columns // width
    order = np.argsort(chunk, kind="stable")
    return [
        (
            (rows[piece[0]] // height, columns[piece[0]] // width),
            piece,
            (rows[piece] % height, columns[piece] % width),
        )
        for piece in np.split(order, np.flatnonzero(np.diff(chunk[order])) + 1)
    ]


def read(folder: Path, name: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The values at every pair of `rows` and `columns`; NaN past the array's end."""
    result = np.full((len(rows), len(columns)), np.nan, np.float32)
    try:
        array = zarr.open_array(folder / FOLDER / name, mode="r")
        stored = np.flatnonzero(columns < array.shape[1])
        if stored.size:
            low, high = int(columns[stored].min()), int(columns[stored].max()) + 1
            band = rows // array.chunks[0]
            # Slices of whole chunks read far faster than Zarr's own fancy indexing.
            for index in np.unique(band):
                start, inside = int(index) * array.chunks[0], np.flatnonzero(band == index)
                content = np.asarray(array[start : start + array.chunks[0], low:high])
                result[np.ix_(inside, stored)] = content[rows[inside] - start][:, columns[stored] - low]
    except FileNotFoundError:
        raise InputError(
            f"{folder / FOLDER / name} is gone; if the results were moved, load them again"
        ) from None
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{folder / FOLDER / name} is damaged: {error}") from None
    return result
