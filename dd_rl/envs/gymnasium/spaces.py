"""Gymnasium's observations and actions, to and from the bytes that cross to the compiled program."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from dd_rl.deferred import gymnasium
from dd_rl.envs.gymnax_like.spaces import MAX_OBSERVATION, filled, parts_of
from dd_rl.errors import InputError
from dd_rl.spaces import Box, Discrete

_INDEX, _NUMBER = struct.Struct("=i"), struct.Struct("=f")


def refuse_unknown(space: Any, side: str) -> None:
    """Raise an `InputError` unless `space`, the environment's `side` one, has a fixed number of numbers."""
    spaces = gymnasium.spaces
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for inner in space.values() if isinstance(space, spaces.Dict) else space:
            refuse_unknown(inner, side)
    elif not isinstance(space, spaces.Discrete | spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(
            f"its {side}_space has a {type(space).__name__}, which no agent can take; "
            "use Discrete, Box, MultiDiscrete, MultiBinary, Dict or Tuple"
        )


class Observations:
    """One `Discrete` is an index, and one `Box` keeps its shape. All else becomes one vector.

    Args:
        given: The environment's observation space.
    """

    def __init__(self, given: Any) -> None:
        refuse_unknown(given, "observation")
        self._given = given
        self.space: Discrete | Box
        self.dtype: np.dtype[Any]
        self.encode: Callable[[Any], bytes]
        if isinstance(given, gymnasium.spaces.Discrete):
            self.space, self.dtype, self.encode = Discrete(int(given.n)), np.dtype(np.int32), self._index
            self._start = int(given.start)
        elif not isinstance(given, gymnasium.spaces.Box):
            size = gymnasium.spaces.flatdim(given)
            self.space, self.dtype, self.encode = Box((size,)), np.dtype(np.float32), self._vector
        elif given.dtype == np.uint8 and len(given.shape) in (2, 3) and (given.high == 255).all():
            shape = (*given.shape, 1)[:3]
            self.space, self.dtype, self.encode = Box(shape, pixels=True), np.dtype(np.uint8), self._array
        else:
            self.space, self.dtype, self.encode = Box(given.shape or (1,)), np.dtype(np.float32), self._array
        if not 0 < self.space.size <= MAX_OBSERVATION:
            raise InputError(
                f"has observations of size {self.space.size:,}; it should be from 1 to {MAX_OBSERVATION:,}"
            )
        self.shape = self.space.shape if isinstance(self.space, Box) else ()
        self._count = math.prod(self.shape)
        self._padding = bytes(-self._count * self.dtype.itemsize % 4)  # to whole words
        self.size_in_bytes = self._count * self.dtype.itemsize + len(self._padding)

    def _index(self, observation: Any) -> bytes:
        index = int(observation) - self._start
        if not 0 <= index < self.space.size:
            raise InputError(f"it gave the observation {observation}, which is outside its {self._given}")
        return _INDEX.pack(index)

    def _array(self, observation: Any) -> bytes:
        array = np.asarray(observation, self.dtype)
        if array.size != self._count:
            raise InputError(f"it gave an observation of shape {array.shape} for its {self._given!s:.100}")
        return array.tobytes() + self._padding

    def _vector(self, observation: Any) -> bytes:
        return self._array(gymnasium.spaces.flatten(self._given, observation))


def action_reader(space: Any) -> Callable[[bytes], Any]:
    """From the float32 numbers of all the parts of an action in `space`, to the action."""
    if isinstance(space, gymnasium.spaces.Discrete):
        start = int(space.start)
        return lambda data: int(_NUMBER.unpack(data)[0]) + start
    if not hasattr(space, "spaces"):
        return lambda data: np.frombuffer(data, np.float32).astype(space.dtype).reshape(space.shape)
    parts = [part for part, _ in parts_of(space)]
    stops = np.cumsum([math.prod(part.shape) for part in parts])[:-1]

    def read(data: bytes) -> Any:
        pieces = zip(parts, np.split(np.frombuffer(data, np.float32), stops), strict=True)
        return filled(space, (piece.astype(part.dtype).reshape(part.shape)[()] for part, piece in pieces))

    return read
