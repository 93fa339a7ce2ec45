"""Reading a group's arrays from the devices, a part at a time."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np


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
        result = np.empty(np.broadcast_to(0, self.shape)[key].shape, self.dtype)
        numbers, slots = np.divmod(slots, len(self._pieces[0]))
        for number in np.unique(numbers):
            piece = self._pieces[number]
            # NumPy can view a CPU's array where it is, but would copy all the shards of a spread one.
            for shard in piece.addressable_shards:
                start, stop, _ = shard.index[0].indices(len(piece))
                here = (numbers == number) & (start <= slots) & (slots < stop)
                result[here] = np.asarray(shard.data)[slots[here] - start, *key[1:]]
        return result

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[(slice(None),)], dtype)
