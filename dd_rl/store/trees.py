"""Writing and opening one Orbax checkpoint, from this process alone.

Orbax names the arrays and commits the folder. A type handler of ours moves their bytes, because Orbax's own
writes only from process 0, copies every array first, and cannot share chunks with an earlier checkpoint.
"""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore as ts
from flax.traverse_util import flatten_dict, unflatten_dict

from dd_rl.store.arrays import Array, Name

_PENDING_BYTES = 32 << 20  # the most that is copied before it goes to the disk


@dataclass(frozen=True)
class Chunked:
    """An array to write, and the chunks of it that an earlier checkpoint already holds."""

    array: Array
    chunk_shape: tuple[int, ...]
    unchanged: Mapping[tuple[int, ...], Path] = field(default_factory=dict)  # files, by place in the grid

    def chunks(self) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Each chunk's place in the grid, and its part of the array."""
        axes = [
            [slice(start, min(start + step, size)) for start in range(0, size, step)]
            for size, step in zip(self.array.shape, self.chunk_shape, strict=True)
        ]
        places = itertools.product(*(range(len(axis)) for axis in axes))
        return zip(places, itertools.product(*axes), strict=True)


class Stored:
    """An array on the disk, which is opened when it is first used."""

    def __init__(self, files: ts.KvStore, folder: Path, name: str) -> None:
        self._files, self._folder, self._name = files, folder, name

    @cached_property
    def _array(self) -> ts.TensorStore:
        spec = {"driver": "zarr3", "fill_missing_data_reads": False}
        return ts.open(spec, kvstore=self._files / f"{self._name}/", open=True, write=False).result()

    @property
    def layout(self) -> tuple[Any, Any]:
        """Its shape, and that of its chunks."""
        return self._array.shape, self._array.chunk_layout.write_chunk.shape

    def chunk_file(self, place: tuple[int, ...]) -> Path:
        """Only in a checkpoint that is not packed."""
        return _chunk_file(self._folder / self._name, place)

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._array[key].read().result()


def write(path: Path, arrays: Mapping[Name, Chunked], packed: bool) -> None:
    """Write a checkpoint, without flushing it to the disk.

    Args:
        path: Its folder, which must be new.
        arrays: What it holds.
        packed: Whether all arrays share a few files (OCDBT), or each chunk has its own. Flushing and
            deleting hundreds of files can take seconds, but only a file can be shared.
    """
    tree = unflatten_dict({tuple(map(_escaped, name)): array for name, array in arrays.items()})
    checkpointer = ocp.Checkpointer(_handler(packed), multiprocessing_options=_alone())
    with _os_errors():
        checkpointer.save(path, args=ocp.args.PyTreeSave(tree))


def read(path: Path) -> dict[Name, Stored]:
    """The arrays of a checkpoint.

    Args:
        path: Its folder.
    """
    tree = _handler(packed=True).restore(path)  # which learns from the checkpoint whether it is packed
    return {tuple(map(unquote, name)): array for name, array in flatten_dict(tree).items()}


def _escaped(key: str) -> str:
    """Orbax joins keys with dots, so ("a.b", "c") and ("a", "b.c") would be one array."""
    return key.replace("%", "%25").replace(".", "%2E")


def _alone() -> ocp.options.MultiprocessingOptions:
    """Under `jax.distributed`, Orbax would wait for the other processes, which have other blocks."""
    me = jax.process_index()
    return ocp.options.MultiprocessingOptions(
        primary_host=me, active_processes={me}, barrier_sync_key_prefix=f"dd_rl_{me}"
    )


def _handler(packed: bool) -> ocp.PyTreeCheckpointHandler:
    registry = ocp.type_handlers.create_type_handler_registry(
        (Chunked, _ArrayHandler()),
        (jax.Array, ocp.type_handlers.ArrayHandler(array_metadata_store=None)),  # Orbax warns without one
    )
    handler = ocp.PyTreeCheckpointHandler(
        use_ocdbt=packed, use_zarr3=True, multiprocessing_options=_alone(), type_handler_registry=registry
    )
    # There are no other processes' files to merge, which Orbax would warn of at each save. A subclass
    # would put its own name in the checkpoint, and plain Orbax does not know that name.
    handler.finalize = lambda directory: None  # type: ignore[method-assign]
    return handler


class _ArrayHandler(ocp.type_handlers.NumpyHandler):
    def memory_size(self, values: Sequence[Any]) -> Sequence[tuple[int, int]]:
        """Orbax asks only for its log."""
        return [(0, 0)] * len(values)

    async def serialize(self, values: Sequence[Any], infos: Sequence[Any], args: Any = None) -> list[Any]:
        await infos[0].await_path_creation()
        folder, packed = Path(infos[0].parent_dir), infos[0].is_ocdbt_checkpoint
        files, transaction, pending = await _files(folder, packed), ts.Transaction(atomic=packed), 0
        for value, info in zip(values, infos, strict=True):
            own = files / f"{info.name}/"
            array = ts.open(_spec(value), kvstore=own, create=True, transaction=transaction).result()
            for place, part in value.chunks():
                if _linked(value.unchanged.get(place), folder / info.name, place):
                    continue
                content = value.array[part]
                array[part].write(content, can_reference_source_data_indefinitely=True).result()
                pending += content.nbytes
                if pending > _PENDING_BYTES:
                    await transaction.commit_async()
                    transaction, pending = ts.Transaction(atomic=packed), 0
                    array = array.with_transaction(transaction)
        await transaction.commit_async()
        return []

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> list[Any]:
        folder = Path(infos[0].parent_dir)
        files = await _files(folder, infos[0].is_ocdbt_checkpoint)
        return [Stored(files, folder, info.name) for info in infos]


async def _files(folder: Path, packed: bool) -> ts.KvStore:
    spec: dict[str, Any] = {"driver": "file", "path": f"{folder}/"}
    context: dict[str, Any] = {"file_io_sync": False}  # a commit flushes all its files at once
    if packed:
        spec = {"driver": "ocdbt", "base": spec, "cache_pool": "cache_pool#index"}
        context["cache_pool#index"] = {"total_bytes_limit": 8 << 20}
    return await ts.KvStore.open(spec, context=ts.Context(context))


def _spec(value: Chunked) -> dict[str, Any]:
    codecs: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": "little"}}]
    if value.array.dtype.kind != "f":  # floats hardly compress, and trying is slow
        codecs.append({"name": "zstd", "configuration": {"level": 1}})
    metadata = {
        "shape": value.array.shape,
        "data_type": value.array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": value.chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [*codecs, {"name": "crc32c"}],
    }
    # Orbax takes a missing chunk for damage, so chunks of zeros are written too.
    return {"driver": "zarr3", "metadata": metadata, "store_data_equal_to_fill_value": True}


def _chunk_file(array: Path, place: tuple[int, ...]) -> Path:
    return array / ".".join(["c", *map(str, place)])


def _linked(source: Path | None, array: Path, place: tuple[int, ...]) -> bool:
    """Whether `source` is now also the array's chunk. Some file systems have no hard links."""
    if source is None:
        return False
    try:
        array.mkdir(exist_ok=True)
        _chunk_file(array, place).hardlink_to(source)
    except OSError:
        return False
    return True


@contextmanager
def _os_errors() -> Iterator[None]:
    """TensorStore reports a full disk, or any other refusal, as a ValueError with the number in its text."""
    try:
        yield
    except ValueError as error:
        if match := re.search(r"os_error_code='(\d+)'", str(error)):
            raise OSError(int(match[1]), os.strerror(int(match[1]))) from error
        raise
