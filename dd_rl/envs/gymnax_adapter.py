"""gymnax's environments, and the user's own subclasses of its `Environment`."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, PrivateAttr, TypeAdapter, ValidationError, model_validator

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.devices import use_all_cores
from dd_rl.envs.base import Environment, Outcome, to_bounds
from dd_rl.envs.dm_control import TASKS
from dd_rl.envs.plain_state import from_plain, to_plain
from dd_rl.errors import suggestion
from dd_rl.plugins import import_class, users_code
from dd_rl.settings import (
    MAX_STEPS,
    Count,
    Flag,
    Real,
    Whole,
    explain,
    mistake,
    respell_keys,
    spelled,
    whole_number,
)
from dd_rl.spaces import Box, Discrete, Spaces

_NEED_DOWNLOADS = {"MNISTBandit-bsuite"}


@cache
def _gymnax() -> ModuleType:
    use_all_cores()  # importing gymnax starts JAX's back end
    import gymnax

    return gymnax


def gymnax_ids() -> list[str]:
    return [name for name in _gymnax().registered_envs if name not in _NEED_DOWNLOADS]


def _origin(name: Any) -> Any:
    """The class, or the user's ready-made instance, that `name` stands for."""
    from dd_rl.envs import BUILT_IN

    gymnax = _gymnax()
    if isinstance(name, str) and ":" not in name:
        known = spelled(name, gymnax.registered_envs)
        if known is None:
            names = [*BUILT_IN, *gymnax.registered_envs, *TASKS]
            raise mistake("name", f"{name!r} is unknown; {suggestion(name, names)}")
        if known in _NEED_DOWNLOADS:
            raise mistake("name", f"{known} downloads its data, and is not supported")
        return known
    origin = import_class(name) if isinstance(name, str) else name
    if not issubclass(
        origin if isinstance(origin, type) else type(origin), gymnax.environments.environment.Environment
    ):
        raise mistake("name", f"{name!r} is not a subclass of gymnax's Environment")
    return origin


def _build(origin: Any, arguments: Mapping[str, Any]) -> Any:
    if isinstance(origin, str):
        return _gymnax().make(origin, **arguments)[0]
    return origin(**arguments) if isinstance(origin, type) else origin


def _as_annotated(default: Any, annotation: Any) -> Any:
    """A real parameter is often given a whole-number default."""
    return float(default) if type(default) is int and annotation in (float, "float") else default


def _constructor_defaults(origin: Any) -> dict[str, Any]:
    cls = type(_build(origin, {})) if isinstance(origin, str) else origin
    if not isinstance(cls, type):
        return {}
    arguments = inspect.signature(cls).parameters.values()
    return {
        each.name: _as_annotated(each.default, each.annotation)
        for each in arguments
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _parameter_defaults(env: Any) -> dict[str, Any]:
    params = env.default_params
    return {
        field.name: _as_annotated(getattr(params, field.name), field.type)
        for field in dataclasses.fields(params)
    }


def _like(default: Any, key: str, value: Any) -> Any:
    """Check `value` against the type of the default that it replaces."""
    kinds: dict[type, Any] = {
        bool: Flag,
        float: Real,
        int: Annotated[int, whole_number(-MAX_STEPS, MAX_STEPS), Whole],
    }
    kind: Any = Count if key == "max_steps_in_episode" else kinds.get(type(default))
    try:
        return value if kind is None else TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise mistake(key, str(explain(error))) from None


def _space(space: Any) -> Discrete | Box:
    spaces = _gymnax().environments.spaces
    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n))
    if isinstance(space, spaces.Box):
        return Box(tuple(int(side) for side in np.atleast_1d(space.shape)))
    raise mistake("name", f"has a {type(space).__name__} space; only Discrete and Box are supported")


class Gymnax(Environment):
    """A gymnax id, `module:Class`, or a class or instance. Other keys set its parameters."""

    model_config = ConfigDict(extra="allow")

    name: Any
    _env: Any = PrivateAttr()
    _parameters: frozenset[str] = PrivateAttr()
    _state: Any = PrivateAttr()
    _spaces: Spaces = PrivateAttr()

    @model_validator(mode="wrap")
    @classmethod
    def _make(cls, table: Any, handler: Any) -> Gymnax:
        if not isinstance(table, Mapping) or "name" not in table:
            return handler(table)
        origin = _origin(table["name"])
        arguments = _constructor_defaults(origin)
        chosen = {
            name: _like(arguments[name], name, value)
            for key, value in table.items()
            if (name := spelled(key, arguments))
        }
        with users_code(f"building {table['name']}"):
            env = _build(origin, chosen)
            defaults = _parameter_defaults(env)
        table = respell_keys(table, [*cls.model_fields, *defaults, *arguments], str(env.name))
        parameters = {
            key: _like(defaults[key], key, value) for key, value in table.items() if key in defaults
        }
        self = handler({**table, **chosen, **parameters, "name": origin})
        self._env, self._parameters = env, frozenset(parameters)
        with users_code(f"running {self.kind()}"):
            params = self._params()
            spaces = env.observation_space(params), env.action_space(params)
            observation, self._state = jax.eval_shape(lambda: env.reset(jax.random.key(0), params))
        seen, taken = map(_space, spaces)
        seen = Box(observation.shape or (1,)) if isinstance(seen, Box) else seen
        self._spaces = Spaces(seen, Box((taken.size,)) if isinstance(taken, Box) else taken)
        return self

    def kind(self) -> str:
        return (
            self.name
            if isinstance(self.name, str)
            else f"{self.source().__module__}:{self.source().__qualname__}"
        )

    def defaults(self) -> dict[str, Any]:
        """Each setting that a sweep file can give, with its default."""
        return {**_constructor_defaults(self.source()), **_parameter_defaults(self._env)}

    def source(self) -> type:
        return type(self._env)

    def resolved(self) -> dict[str, Any]:
        settings = {**self.given(), "name": self.kind(), "label": self.label}
        if self.name is self._env:
            settings["instance"] = vars(self._env)
        return TypeAdapter(dict).dump_python(
            settings, mode="json", fallback=lambda value: np.asarray(value).tolist()
        )

    def numbers(self) -> dict[str, float]:
        # A constructor's arguments are constants of the program, even when they are floats.
        return {
            key: value
            for key, value in super().numbers().items()
            if key in self._parameters and key not in _constructor_defaults(self.source())
        }

    def _params(self) -> Any:
        given = {key: getattr(self, key) for key in self._parameters}
        given = {
            key: jnp.asarray(value) if isinstance(value, list) else value for key, value in given.items()
        }
        params = dataclasses.replace(self._env.default_params, **given)
        if isinstance(self._env, _gymnax().environments.CartPole):
            # gymnax stores these two, and does not recompute them when their inputs change.
            derived = {
                "total_mass": params.masscart + params.masspole,
                "polemass_length": params.masspole * params.length,
            }
            params = dataclasses.replace(
                params, **{key: derived[key] for key in derived.keys() - given.keys()}
            )
        return params

    def spaces(self) -> Spaces:
        return self._spaces

    def time_limit(self) -> int:
        return int(self._params().max_steps_in_episode)

    def reset(self, words: jax.Array) -> tuple[Any, jax.Array]:
        observation, state = self._env.reset(noise.key(words), self._params())
        return to_plain(state, self._state), self._observed(observation)

    def move(self, state: Any, action: jax.Array, words: jax.Array) -> Outcome:
        observation, state, reward, terminated, _ = self._env.step_env(*self._arguments(state, action, words))
        return self._outcome(
            state, observation, reward, terminated, self._env.is_truncated(state, self._params())
        )

    def step(self, state: Any, action: jax.Array, words: jax.Array) -> tuple[Outcome, Any, jax.Array]:
        # Some environments override `step`, so it cannot be left to `move` and `reset`.
        observation, state, *result, info = self._env.step(*self._arguments(state, action, words))
        outcome = self._outcome(state, info["final_observation"], *result)
        return outcome._replace(state=None), outcome.state, self._observed(observation)

    def _arguments(self, state: Any, action: jax.Array, words: jax.Array) -> tuple[Any, ...]:
        params = self._params()
        if self._spaces.continuous:
            space = self._env.action_space(params)
            action = to_bounds(action.reshape(space.shape), space.low, space.high)
        return noise.key(words), from_plain(state, self._state), action, params

    def _outcome(self, state: Any, observation: jax.Array, reward: Any, *ends: Any) -> Outcome:
        terminated, truncated = (jnp.asarray(each, bool).reshape(()) for each in ends)
        reward = jnp.asarray(reward, jnp.float32).reshape(())
        return Outcome(
            to_plain(state, self._state), self._observed(observation), reward, terminated, truncated
        )

    def _observed(self, observation: jax.Array) -> jax.Array:
        space = self._spaces.observation
        if isinstance(space, Discrete):
            return jnp.asarray(observation, jnp.int32).reshape(())
        # MinAtar's pixels are zeros and ones, which replay can keep as bits.
        return jnp.asarray(observation, bool if self.kind().endswith("-MinAtar") else jnp.float32).reshape(
            space.shape
        )
