"""Moving a group's arrays from the devices and back, with no spare copy on the host."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from dd_rl.backends import backend


class InRunOrder:
    """An array on the devices, without its spare slots. Only the part that is asked for is gathered.

    Args:
        pieces: Its equal parts, in the order of their slots.
        slots: Each run's.
    """

    def __init__(self, pieces: Sequence[jax.Array], slots: np.ndarray) -> None:
        self.shape, self.dtype = (len(slots), *pieces[0].shape[1:]), pieces[0].dtype
        self._pieces, self._slots = pieces, slots

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        slots = self._slots[key[0]]
        if len(slots) and len(self._pieces[0]) == 1:  # a piece for each run, so there may be many
            fetch, within = backend().fetch, (slice(None), *key[1:])
            return np.concatenate([fetch(self._pieces[slot], within) for slot in slots])
        result = np.empty(np.broadcast_to(0, self.shape)[key].shape, self.dtype)
        numbers, slots = np.divmod(slots, len(self._pieces[0]))
        for number in np.unique(numbers):
            piece = self._pieces[number]
            # NumPy can view a CPU's array where it is, but would copy all the shards of a spread one.
            for shard in piece.addressable_shards:
                start, stop, _ = shard.index[0].indices(len(piece))
                here = (numbers == number) & (start <= slots) & (slots < stop)
                if (rows := slots[here] - start).size:
                    part = backend().fetch(shard.data, (slice(rows.min(), rows.max() + 1), *key[1:]))
                    result[here] = _rows_of(part, rows - rows.min())
        return result

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[(slice(None),)], dtype)


def in_slots(array: np.ndarray, runs: np.ndarray, sharding: jax.sharding.Sharding) -> jax.Array:
    """Put the rows of `array` on the devices of `sharding`. `runs` says which one each slot gets."""
    shape = len(runs), *array.shape[1:]
    return jax.make_array_from_callback(shape, sharding, lambda index: _rows_of(array, runs[index[0]]))  # type: ignore[index]


def _rows_of(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, as a view if they follow one another."""
    return array[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else array[rows]
