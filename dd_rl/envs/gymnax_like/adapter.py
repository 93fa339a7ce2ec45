"""The settings of an environment of gymnax's form, and its place among ours."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import ConfigDict, PrivateAttr, TypeAdapter, ValidationError, model_validator

from dd_rl import identity, noise
from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import Environment, Outcome
from dd_rl.envs.gymnax_like import registry
from dd_rl.envs.gymnax_like.limits import LIMIT
from dd_rl.envs.gymnax_like.player import Fault, Player
from dd_rl.envs.gymnax_like.trial import Episodes, play_at_random
from dd_rl.errors import InputError
from dd_rl.plugins import users_code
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
from dd_rl.spaces import Spaces

MAX_SIZE = 1024  # for a whole-number argument of one of gymnax's own constructors


def _like(default: Any, key: str, value: Any, is_size: bool = False) -> Any:
    """Check `value` against the type of the default that it replaces."""
    whole = whole_number(min(default, 1), MAX_SIZE) if is_size else whole_number(-MAX_STEPS, MAX_STEPS)
    kinds: dict[type, Any] = {bool: Flag, float: Real, int: Annotated[int, whole, Whole]}
    kind: Any = Count if key == LIMIT else kinds.get(type(default))
    try:
        return value if kind is None else TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise mistake(key, str(explain(error))) from None


def _is_traceable(params: Any, field: str) -> bool:
    """Whether JAX may trace this parameter, as opposed to a static one."""
    marked, mark = copy.copy(params), object()
    object.__setattr__(marked, field, mark)
    return any(leaf is mark for leaf in jax.tree.leaves(marked))


class Gymnax(Environment):
    """An environment of gymnax's form.

    Args:
        name: A gymnax id, `module:Class`, a class, or an instance, which may be wrapped.
        **settings: Its parameters, its constructor's arguments, and `max_steps_in_episode`.
    """

    model_config = ConfigDict(extra="allow")

    name: Any
    _env: Any = PrivateAttr()
    _default_params: Any = PrivateAttr()
    _parameters: frozenset[str] = PrivateAttr()  # those that the sweep sets
    _batched: frozenset[str] = PrivateAttr()
    _player: Player = PrivateAttr()
    _x64: bool = PrivateAttr()
    _auditing: bool = PrivateAttr(False)
    _trial: Episodes | None = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _make(cls, table: Any, handler: Any) -> Self:
        if not isinstance(table, Mapping) or "name" not in table:
            return handler(table)
        origin = registry.origin_of(table["name"])
        arguments, built_in = registry.constructor_defaults(origin), isinstance(origin, str)
        sizes = [name for name, default in arguments.items() if type(default) is int and "seed" not in name]
        chosen = {
            name: _like(arguments[name], name, value, is_size=built_in and name in sizes)
            for key, value in table.items()
            if (name := spelled(key, arguments))
        }
        described = "".join(f", with {name} = {value!r:.40}" for name, value in chosen.items())
        with users_code(f"building {table['name']}{described}"):
            env = registry.build(origin, chosen)
            params = getattr(env, "default_params", None)
        registry.require_methods(env)
        defaults = registry.parameter_defaults(params)
        known = dict.fromkeys([*cls.model_fields, *defaults, *arguments, LIMIT])
        table = respell_keys(table, known, origin if built_in else type(env).__name__)
        parameters = {
            key: _like(defaults.get(key), key, value)
            for key, value in table.items()
            if key in defaults or key == LIMIT
        }
        self = handler({**table, **chosen, **parameters, "name": origin})
        self._env, self._default_params = env, params
        self._parameters = frozenset(parameters.keys() & defaults.keys())
        # A constructor's arguments are constants of the program, even when they are floats.
        self._batched = frozenset(
            key for key in self._parameters - arguments.keys() if _is_traceable(params, key)
        )
        self._x64 = not built_in and jax.enable_x64.value
        with users_code(f"running {self.kind()}{described}"), self._playing():
            self._player = Player(env, self._params(), parameters.get(LIMIT), trusted=built_in)
        return self

    @contextmanager
    def _playing(self) -> Iterator[None]:
        """With the width of numbers that the environment was made under, and its name on any refusal."""
        try:
            with jax.enable_x64(self._x64):
                yield
        except InputError as error:
            raise InputError(f"{self.kind()}: {error}") from None

    def kind(self) -> str:
        if isinstance(self.name, str):
            return self.name
        return f"{type(self._env).__module__}:{type(self._env).__qualname__}"

    def defaults(self) -> dict[str, Any]:
        """Each setting that a sweep file can give, with its default."""
        arguments = registry.constructor_defaults(self.source())
        return {**arguments, **registry.parameter_defaults(self._default_params)}

    def source(self) -> Any:
        return self._env if self.name is self._env else type(self._env)

    def resolved(self) -> dict[str, Any]:
        return identity.plain({**self.given(), "name": self.kind(), "label": self.label})

    def wrapper_settings(self) -> dict[str, Any]:
        given = super().wrapper_settings()
        return {name: given[name] for name in given.keys() - self.defaults().keys()} if given else {}

    def numbers(self) -> dict[str, float]:
        if self._x64:  # batched settings have 32 bits
            return {}
        return {key: value for key, value in super().numbers().items() if key in self._batched}

    def _params(self) -> Any:
        given = {key: getattr(self, key) for key in self._parameters}
        for key, value in given.items():
            if isinstance(value, list):
                given[key] = jnp.asarray(value) if key in self._batched else tuple(value)
        if not given:
            return self._default_params
        params = dataclasses.replace(self._default_params, **given)
        if isinstance(params, registry.gymnax().environments.classic_control.cartpole.EnvParams):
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
        player = self._player
        return Spaces(player.observations.space, player.actions.space, bounded=player.actions.bounded)

    def time_limit(self) -> int:
        limit = self._player.limit
        return getattr(self, LIMIT, limit.steps if limit.applies else None) or MAX_STEPS

    def reset(self, random_bits: jax.Array) -> tuple[Any, jax.Array]:
        with self._playing():
            return self._player.reset(noise.key(random_bits), self._params())

    def move(self, state: Any, action: jax.Array, random_bits: jax.Array) -> Outcome:
        return self.step(state, action, random_bits)[0]

    def step(self, state: Any, action: jax.Array, random_bits: jax.Array) -> tuple[Outcome, Any, jax.Array]:
        with self._playing():
            return self._player.step(noise.key(random_bits), state, action, self._params(), self._auditing)

    def faults(self) -> dict[int, str]:
        if self._player.trusted:
            return {}
        return {
            Fault.OUTSIDE: (
                "gave an observation outside its Discrete space, whose values are "
                f"{self._player.observations.describe_ranges()}; correct it, or observation_space"
            ),
            Fault.RESETS_LATE: (
                "has a `step` that resets one step after an episode's end; "
                "reset in the last step, or not at all"
            ),
            Fault.LAST_OBSERVATION_LOST: (
                "has a `step` that hides the last observation of an episode that its time limit cuts short; "
                'return it as info["final_observation"]'
            ),
        }

    def check(self, needs_ends: bool) -> None:
        if self._player.trusted:
            return
        if self._trial is None:
            self._trial = self._try_out()
        episodes, limit = self._trial, self._player.limit
        if (
            limit.unset
            and limit.steps is None
            and not episodes.any_terminated
            and episodes.longest_ended <= 1
        ):
            raise InputError(
                f"{self.kind()} inherits gymnax's {LIMIT} of 1, and does not end its own episodes; "
                f"set env.{LIMIT}"
            )
        overdue = episodes.complete and episodes.steps > (limit.steps or 0) and self.time_limit() == MAX_STEPS
        if needs_ends and overdue and not episodes.longest_ended:
            raise InputError(
                f"episodes: {self.kind()} has no time limit, and ended no episode in "
                f"{episodes.steps:,} steps; set env.{LIMIT}, or use the budget `steps`"
            )

    def is_adapted(self) -> bool:
        with self._playing():
            return self._x64 or self._player.is_adapted()

    def has_64_bits(self) -> bool:
        return self._x64

    def evaluation_caveat(self) -> str | None:
        if self._trial is None or self._trial.can_go_on:
            return None
        return (
            f"{self.kind()} resets at a time limit that cannot be put off, so true_value is NaN; "
            f"keep that limit in an attribute named {LIMIT}"
        )

    def _try_out(self) -> Episodes:
        with self._playing():
            if not self._player.is_pure():
                raise InputError(
                    "its code changes from one call to the next, as with NumPy's random numbers or a counter "
                    "on `self`, and would be frozen when compiled; draw from `key`, and count in the state"
                )
        audited = self.model_copy()
        audited._auditing = True
        return play_at_random(audited)
