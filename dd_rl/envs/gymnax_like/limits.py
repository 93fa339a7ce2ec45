"""Finding an environment's time limit, and making copies of it with and without one."""

import dataclasses
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from dd_rl.deferred import jax, jnp
from dd_rl.envs.gymnax_like.registry import gymnax
from dd_rl.settings import MAX_STEPS

LIMIT = "max_steps_in_episode"
_NAMES = (LIMIT, "max_episode_steps", "max_timesteps", "max_steps", "episode_length", "time_limit")
_CLOCKS = ("time", "timestep")
_LIFTED = 1 << 30


class Limit(NamedTuple):
    steps: int | None  # what the environment declares, under any usual name
    applies: bool  # whether gymnax's own rule ends its episodes there
    unset: bool  # whether its parameters merely inherit gymnax's limit of 1


def _attributes(thing: Any) -> dict[str, Any]:
    """Its own only: a wrapper forwards `getattr`."""
    return dict(getattr(thing, "__dict__", {}))


def _wrapped(env: Any, outer: tuple[Any, ...]) -> dict[str, Any]:
    """The attributes that are environments, other than itself and the `outer` ones that wrap it."""
    return {
        name: value
        for name, value in _attributes(env).items()
        if not isinstance(value, type | ModuleType)
        and hasattr(value, "__dict__")
        and all(callable(getattr(value, method, None)) for method in ("reset", "step"))
        and not any(value is each for each in (env, *outer))
    }


def layers(env: Any, outer: tuple[Any, ...] = ()) -> Iterator[Any]:
    """The environment, and those that it wraps."""
    yield env
    for inner in _wrapped(env, outer).values():
        yield from layers(inner, (env, *outer))


def _as_steps(value: Any) -> int | None:
    """None, infinity, -1 and the greatest integer are all used for no limit."""
    number = np.asarray(value) if isinstance(value, int | float | np.number | jax.Array) else np.array([])
    return int(np.ceil(number)) if number.shape == () and 0 < number < MAX_STEPS else None


def inherits(env: Any, method: str) -> bool:
    """Whether the method is that of gymnax's base class."""
    return _own_value(env, method) is getattr(gymnax().environments.environment.Environment, method)


def find_limit(env: Any, params: Any, given: bool) -> Limit:
    """`given` says whether the sweep has set the parameter."""
    base = gymnax().environments.environment.EnvParams
    inherited = isinstance(params, base) and (
        params.__dataclass_fields__[LIMIT] is base.__dataclass_fields__[LIMIT]
    )
    usual = _as_steps(getattr(params, LIMIT, None))
    unset = inherited and usual == 1 and not given
    values = [getattr(params, name, None) for name in _NAMES[1:]]
    values += [_own_value(layer, name) for layer in layers(env) for name in _NAMES]
    other = next(filter(None, map(_as_steps, values)), None)
    # A limit that the sweep sets in an inherited field leaves the environment's own in force beside it.
    if hasattr(params, LIMIT) and not unset and not (inherited and given and other not in (None, usual)):
        owners = [layer for layer in layers(env) if hasattr(type(layer), "is_truncated")]
        return Limit(
            usual, usual is not None and all(inherits(each, "is_truncated") for each in owners), False
        )
    return Limit(other, False, unset)


def _own_value(layer: Any, name: str) -> Any:
    return _attributes(layer).get(name, getattr(type(layer), name, None))


def _never(state: Any, params: Any) -> bool:
    return False


def _by_the_clock(state: Any, params: Any) -> Any:
    return state.time >= params.max_steps_in_episode if hasattr(state, "time") else False


def copy_to_play(
    env: Any, limit: Limit, endless: bool = False, lifted: bool = False, outer: tuple[Any, ...] = ()
) -> Any:
    """A copy of `env` and of what it wraps, for which no stale trace is cached.

    Args:
        env: The environment, which is left as it is.
        limit: Its limit. gymnax's rule for truncation is dropped where it could not work.
        endless: Whether to drop every rule for truncation.
        lifted: Whether to raise each attribute that holds the limit.
        outer: The environments that wrap it.
    """
    copy = object.__new__(type(env))  # `copy.copy` recurses for ever in a wrapper's `__getattr__`
    own = vars(copy)
    own |= _attributes(env)
    for name, inner in _wrapped(env, outer).items():
        own[name] = copy_to_play(inner, limit, endless, lifted, (env, *outer))
    if lifted and limit.steps is not None:
        own |= {name: _LIFTED for name in _NAMES if _as_steps(_own_value(env, name)) == limit.steps}
    if endless and hasattr(type(env), "is_truncated"):
        own["is_truncated"] = _never
    elif inherits(env, "is_truncated"):
        own["is_truncated"] = _by_the_clock if limit.applies else _never
    if inherits(env, "is_terminated") and not inherits(env, "is_terminal"):
        own["is_terminated"] = copy.is_terminal  # its name before gymnax 1.0, whose `discount` called it
    return copy


def lifted_fields(params: Any, limit: Limit) -> dict[str, int]:
    """The changes to `params` that put the limit out of reach."""
    if not dataclasses.is_dataclass(params):
        return {}
    names = [field.name for field in dataclasses.fields(params) if field.name in _NAMES]
    holding = [name for name in names if limit.steps and _as_steps(getattr(params, name)) == limit.steps]
    return {name: _LIFTED for name in names if name in holding or name == LIMIT}


def _is_clock(path: Any, leaf: Any) -> bool:
    name = getattr(path[-1], "name", getattr(path[-1], "key", None)) if path else None
    return name in _CLOCKS and jnp.shape(leaf) == ()


def clock_of(state: Any) -> Any:
    """The count of the episode's steps that a state keeps, at any depth; or None."""
    return next((leaf for path, leaf in jax.tree.leaves_with_path(state) if _is_clock(path, leaf)), None)


def rewound(state: Any) -> Any:
    return jax.tree.map_with_path(lambda path, leaf: 0 * leaf if _is_clock(path, leaf) else leaf, state)
