"""A block's metrics: one Zarr array `[row, episode or step]` for each variable."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from dd_rl.errors import InputError

FOLDER = "metrics.zarr"
_CHUNK_ROWS, _CHUNK_COLUMNS = 512, 512


def write(
    folder: Path,
    dimension: str,
    row_count: int,
    rows: np.ndarray,
    columns: np.ndarray,
    values: Mapping[str, np.ndarray],
) -> None:
    """Set `values[name][i]` at (`rows[i]`, `columns[i]`), rewriting each chunk that they touch once."""
    group = zarr.open_group(folder / FOLDER, mode="a", zarr_format=3)
    length = int(columns.max()) + 1
    chunk = rows // _CHUNK_ROWS * (length // _CHUNK_COLUMNS + 1) + columns // _CHUNK_COLUMNS
    order = np.argsort(chunk, kind="stable")
    pieces = np.split(order, np.flatnonzero(np.diff(chunk[order])) + 1)
    for name, series in values.items():
        if name not in group:
            group.create_array(
                name,
                shape=(row_count, length),
                chunks=(min(row_count, _CHUNK_ROWS), _CHUNK_COLUMNS),
                dtype="float32",
                fill_value=np.nan,
                compressors=(ZstdCodec(level=1), Crc32cCodec()),
                dimension_names=("row", dimension),
            )
        # Writing even the chunks that hold only NaN lets a reader tell them from lost ones.
        array = zarr.open_array(folder / FOLDER / name, mode="r+").with_config({"write_empty_chunks": True})
        if array.shape[1] < length:
            array.resize((row_count, length))
        for piece in pieces:
            index = rows[piece[0]] // _CHUNK_ROWS, columns[piece[0]] // _CHUNK_COLUMNS
            content = np.array(array.blocks[index])
            content[rows[piece] % _CHUNK_ROWS, columns[piece] % _CHUNK_COLUMNS] = series[piece]
            array.blocks[index] = content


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
