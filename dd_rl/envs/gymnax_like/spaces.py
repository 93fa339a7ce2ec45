"""Between an environment's spaces and ours.

A space is known by its attributes, since Craftax, gymnax and Gymnasium each have classes of their own.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import to_bounds
from dd_rl.errors import InputError
from dd_rl.spaces import Box, Discrete

MAX_OBSERVATION, MAX_COMBINATIONS = 10_000_000, 1024
_HUGE = 1e30  # a bound such as the greatest float32 stands for none


def _is_discrete(space: Any) -> bool:
    return hasattr(space, "n") and not getattr(space, "shape", ())


def parts_of(space: Any, value: Any = None) -> Iterator[tuple[Any, Any]]:
    """The simple spaces within a `Dict` or `Tuple`, in its order, each with its part of `value`."""
    if not hasattr(space, "spaces"):
        yield space, value
        return
    for key, inner in space.spaces.items() if isinstance(space.spaces, Mapping) else enumerate(space.spaces):
        if value is None:
            yield from parts_of(inner)
        else:
            by_attribute = isinstance(key, str) and not isinstance(value, Mapping)
            yield from parts_of(inner, getattr(value, str(key)) if by_attribute else value[key])


def filled(space: Any, values: Iterator[Any]) -> Any:
    """The inverse of `parts_of`."""
    if not hasattr(space, "spaces"):
        return next(values)
    if isinstance(space.spaces, Mapping):
        return {key: filled(inner, values) for key, inner in space.spaces.items()}
    return tuple(filled(inner, values) for inner in space.spaces)


def _shape(space: Any) -> tuple[int, ...]:
    if not any(hasattr(space, name) for name in ("n", "nvec", "low")):
        raise InputError(f"has a {type(space).__name__} space; use Discrete, Box, Dict or Tuple")
    return tuple(int(side) for side in np.atleast_1d(getattr(space, "shape", ())))


def _bounds(space: Any) -> tuple[Any, Any]:
    """The least and the greatest value of each component. They may depend on traced parameters."""
    if hasattr(space, "low"):
        return space.low, space.high
    count = space.nvec if hasattr(space, "nvec") else space.n if _is_discrete(space) else 2
    start = getattr(space, "start", 0)
    return start, start + count - 1


def _is_whole(space: Any) -> bool:
    return not hasattr(space, "low") or not jnp.issubdtype(space.dtype, jnp.floating)


class Observations:
    """One `Discrete` stays an index, and one `Box` keeps its shape. Several parts become one vector."""

    def __init__(self, space: Any, example: Any, dtype: Any) -> None:
        """`example` has the shapes of a real observation, which count for more than the declared ones."""
        self._given, self._dtype = space, dtype
        for part, value in parts_of(space, example):
            _shape(part)
            if not hasattr(value, "shape"):
                raise InputError(
                    f"gives a {type(value).__name__} where its observation_space has an array; "
                    "declare a Dict or a Tuple"
                )
            if _is_discrete(part) and value.size != 1:
                raise InputError(
                    f"gives an observation of shape {value.shape} for a Discrete space; declare a Box"
                )
        shape = jax.eval_shape(self.encode, example).shape
        self.space = Discrete(int(space.n)) if _is_discrete(space) else Box(shape)
        if not 0 < self.space.size <= MAX_OBSERVATION:
            raise InputError(
                f"has observations of size {self.space.size:,}; it should be from 1 to {MAX_OBSERVATION:,}"
            )

    def encode(self, observation: Any) -> jax.Array:
        if _is_discrete(self._given):
            return _index(self._given, observation)
        if not hasattr(self._given, "spaces"):
            return jnp.atleast_1d(jnp.asarray(observation, self._dtype))
        vectors = [
            jax.nn.one_hot(_index(space, part), int(space.n)) if _is_discrete(space) else jnp.ravel(part)
            for space, part in parts_of(self._given, observation)
        ]
        return jnp.concatenate(vectors, dtype=jnp.float32)

    def is_outside(self, observation: Any) -> Any:
        """Whether a discrete part is none of its space's values. Nothing relies on a `Box`'s bounds."""
        outside: Any = False
        for space, part in parts_of(self._given, observation):
            if _is_discrete(space):
                outside |= _index(space, part) + _bounds(space)[0] != jnp.reshape(part, ())
        return outside

    def describe_ranges(self) -> str:
        ranges = (_bounds(space) for space, _ in parts_of(self._given) if _is_discrete(space))
        return ", ".join(f"{low} to {high}" for low, high in ranges)


def _index(space: Any, value: Any) -> jax.Array:
    # Tables are read with no check of the bounds, and a last observation may lie outside.
    return (jnp.asarray(value, jnp.int32).reshape(()) - int(_bounds(space)[0])).clip(0, int(space.n) - 1)


class Actions:
    """Whole numbers with few combinations are one discrete choice. All else is a vector from -1 to 1."""

    def __init__(self, space: Any) -> None:
        parts = [part for part, _ in parts_of(space)]
        lows, highs = (
            np.concatenate([np.broadcast_to(_bounds(part)[end], _shape(part)).ravel() for part in parts])
            for end in (0, 1)
        )
        lows, highs = lows.astype(float), highs.astype(float)
        if not lows.size or not (lows <= highs).all():
            raise InputError("has an action_space with no actions in it; check its bounds")
        self.bounded = bool((np.abs([lows, highs]) < _HUGE).all())
        self._combinations = None
        whole = [_is_whole(part) for part in parts]
        if _is_discrete(space):
            self.space: Discrete | Box = Discrete(int(space.n))
        elif all(whole) and math.prod((highs - lows + 1).tolist()) <= MAX_COMBINATIONS:
            choices = [range(int(low), int(high) + 1) for low, high in zip(lows, highs, strict=True)]
            self._combinations = np.array(list(itertools.product(*choices)), np.int32)
            self.space = Discrete(len(self._combinations))
        elif any(map(_is_discrete, parts)):
            raise InputError(
                "has an action_space whose Discrete parts are mixed with real numbers, or have over "
                f"{MAX_COMBINATIONS:,} combinations; no agent can take those, so declare one Discrete or Box"
            )
        else:
            self.space = Box((lows.size,))
        self.is_rounded = any(whole) and isinstance(self.space, Box)

    def decode(self, space: Any, action: jax.Array) -> Any:
        """The environment's form of an agent's `action`, where `space` has this run's bounds."""
        if _is_discrete(space):
            return action + int(_bounds(space)[0])
        parts = [part for part, _ in parts_of(space)]
        if self._combinations is not None:
            action = jnp.asarray(self._combinations)[action]
        pieces = jnp.split(action, np.cumsum([math.prod(_shape(part)) for part in parts])[:-1])
        return filled(space, map(self._decode_part, parts, pieces))

    def _decode_part(self, space: Any, piece: jax.Array) -> jax.Array:
        piece, (low, high) = piece.reshape(_shape(space)), _bounds(space)
        dtype = jax.dtypes.canonicalize_dtype(getattr(space, "dtype", jnp.int32))
        if self._combinations is not None:
            return piece.astype(dtype)
        if _is_whole(space):  # each value gets an equal stretch
            return jnp.round(to_bounds(piece, low - 0.5, high + 0.5)).clip(low, high).astype(dtype)
        if not self.bounded:
            low, high = jnp.where(low > -_HUGE, low, -jnp.inf), jnp.where(high < _HUGE, high, jnp.inf)
        return to_bounds(piece, low, high)
