"""What a user's environment computes, as a second line of defence behind its fingerprint.

Tracing shows values that reading the code cannot, such as those of a file whose path is worked out.
But it also shows every library's code, so two traces are compared only under the same libraries.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dd_rl.backends import backend
from dd_rl.deferred import jax
from dd_rl.identity.fingerprints import COMPUTED
from dd_rl.identity.origins import BUILT_IN, DEPENDENCIES, location
from dd_rl.identity.values import array_digest, digest
from dd_rl.plugins import users_code


def computed(env: Any, packages: Iterable[str]) -> dict[str, str]:
    """One entry for the environment's fingerprint: a digest of a traced reset and step.

    Args:
        env: The environment. Its batched settings are traced, and so do not count.
        packages: The libraries that its code uses.
    """
    traced = traced_step(env)
    libraries = {*packages, *BUILT_IN} - DEPENDENCIES - sys.stdlib_module_names
    installed = [sys.version, backend().platform, _distributions(), *map(_files, sorted(libraries))]
    # As a set, since the order and number of operations can follow the hash seed or JAX's caches.
    return {COMPUTED + digest(str(installed)): digest(str([env.time_limit(), *sorted(set(_parts(traced)))]))}


def traced_step(env: Any) -> Any:
    """The closed jaxpr of a reset of `env` and one step after it."""
    spaces = env.spaces()
    action = np.zeros(spaces.action.size, np.float32) if spaces.continuous else np.int32(0)

    def play(numbers: Any, random_bits: Any, action: Any) -> Any:
        played = env.with_numbers(numbers).for_seed(random_bits[0])
        return played.step(played.reset(random_bits)[0], action, random_bits)

    numbers = {name: np.float32(0) for name in env.numbers()}
    with jax.enable_x64(False), users_code(f"running {env.kind()}"):
        return jax.make_jaxpr(play)(numbers, np.zeros(env.draws, np.uint32), action)


def _parts(traced: Any) -> Iterator[str]:
    """The operations and constants of a jaxpr, and of those within it."""
    yield from map(array_digest, map(_as_array, getattr(traced, "consts", ())))
    jaxpr = getattr(traced, "jaxpr", traced)
    yield from _literals(jaxpr.outvars)
    for equation in jaxpr.eqns:
        yield f"{equation.primitive.name} {_literals(equation.invars)}"
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if hasattr(inner, "eqns"):
                    yield from _parts(inner)


def _literals(variables: Iterable[Any]) -> list[str]:
    return [array_digest(_as_array(each.val)) for each in variables if hasattr(each, "val")]


def _as_array(value: Any) -> Any:
    return value if hasattr(value, "dtype") else np.asarray(value)


def _distributions() -> list[str]:
    """The installed packages, with their versions."""
    return sorted({record.name for folder in sys.path for record in Path(folder).glob("*.dist-info")})


@cache
def _files(package: str) -> list[tuple[str, int, int]]:
    """A checkout, such as of dd-rl, changes without a new version."""
    place = location(package)
    if place is None:
        return []
    files = sorted(place.rglob("*.py")) if place.is_dir() else [place]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
