"""The `[optimizer]` table."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, PrivateAttr, model_validator

from dd_rl.deferred import jax, jnp, optax
from dd_rl.errors import InputError, shown
from dd_rl.identity import identity, plain
from dd_rl.optimizers import clearing, known, transformations, trial
from dd_rl.optimizers.arguments import (
    REQUIRED,
    Signature,
    checked_for_optax,
    checked_name,
    checked_schedule,
    imported,
    is_plain,
    like_default,
    written,
)
from dd_rl.other_names import key_advice
from dd_rl.plugins import users_code
from dd_rl.settings import NonNegative, Positive, Settings, mistake, respell_keys, spelled

_EPS = 1e-8


class _Loaded(NamedTuple):
    """What a table's names stand for."""

    function: Callable[..., Any] | None  # None for the basic four, which are checked without JAX
    optax_name: str | None
    signature: Signature
    schedule: Callable[..., Any] | None
    objects: Mapping[str, Any]  # the arguments that are more than numbers and words, such as masks
    findings: trial.Findings = trial.Findings()


class Optimizer(Settings):
    """Any of optax's, or "module:function". Other keys are its arguments. The rate belongs to the agent.

    Args:
        name: An optimiser of `optax` or `optax.contrib`. Or a function, itself or as "module:function",
            that takes `learning_rate` and returns an `optax.GradientTransformation`.
        weight_decay: The optimiser's argument of this name. Where it has none, this times each
            parameter is added to the gradient.
        max_grad_norm: Clips the gradient of all the networks together, before anything else.
        eps: The optimiser's argument of this name. The default is 1e-8 for adam, adamw and rmsprop,
            and otherwise the optimiser's own.
        schedule: A function, itself or as "module:function", from the share of the budget that is
            spent to a factor on the learning rate.
        **arguments: The optimiser's other arguments, such as `b2` or `momentum`.
    """

    model_config = ConfigDict(extra="allow")

    name: Annotated[Any, BeforeValidator(checked_name)] = "adam"
    weight_decay: NonNegative | None = None
    max_grad_norm: Positive | None = None
    eps: Positive | None = _EPS
    schedule: Annotated[Any, BeforeValidator(checked_schedule)] = None

    _loaded: _Loaded | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _any_spelling(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        others = {key: value for key, value in table.items() if not spelled(key, cls.model_fields)}
        for key, value in others.items():
            try:
                json.dumps(plain(value), allow_nan=False)
            except ValueError:
                raise mistake(key, f"should be a finite number, not {value!r:.60}") from None
        own = {key: value for key, value in table.items() if key not in others}
        others = {key: each.item() if isinstance(each, np.generic) else each for key, each in others.items()}
        return respell_keys(own, cls.model_fields, cls.__name__) | others

    @model_validator(mode="after")
    def _default_eps(self) -> Self:
        if self.eps is None or "eps" not in self.model_fields_set:
            self.__dict__["eps"] = _EPS if self.is_basic else None  # it still does not count as given
        return self

    @property
    def is_basic(self) -> bool:
        """Whether it is adam, adamw, sgd or rmsprop, whose defaults are ours."""
        return isinstance(self.name, str) and self.name in known.BASIC

    def title(self) -> str:
        return written(self.name)

    def checked(self) -> Optimizer:
        """This table with its functions imported, and its arguments checked against them.

        A sweep's, an agent's and a grid's keys are merged first, since one may name the optimiser
        whose arguments another gives.
        """
        function, optax_name = self._function()
        signature = (
            Signature(known.BASIC[self.name]) if function is None else Signature.of(function, self.title())
        )
        arguments = self._checked_arguments(signature, is_optax=optax_name is not None)
        own = {key: getattr(self, key) for key in type(self).model_fields if key in self.model_fields_set}
        table = Optimizer(**own, **arguments)
        schedule = imported("schedule", self.schedule)
        if schedule is not None:
            trial.check_schedule(schedule, written(self.schedule))
        named = {key: imported(key, value) for key, value in arguments.items()}
        objects = {
            key: value for key, value in named.items() if not is_plain(value) or value is not arguments[key]
        }
        table._loaded = loaded = _Loaded(function, optax_name, signature, schedule, objects)
        passed = table._arguments()
        for key, default in signature.defaults.items():
            if default is REQUIRED and key not in passed:
                raise InputError(f"optimizer.{key}: is missing, and {self.title()} needs it; add it")
        if function is not None or objects:
            is_open = optax_name is None or bool(objects)
            found = trial.findings(function or getattr(optax, self.name), passed, self.title(), is_open)
            table._loaded = loaded._replace(findings=found)
        return table

    def _function(self) -> tuple[Callable[..., Any] | None, str | None]:
        """The function that `name` picks, and its name in optax if it has one."""
        if self.is_basic:
            return None, self.name
        function = imported("name", self.name)
        if isinstance(function, str):
            function = known.optax_optimizers().get(function)
        if not callable(function):
            raise InputError(
                f"optimizer.name: {self.title()} should be a function that takes `learning_rate`"
            )
        name = known.name_in_optax(function)
        if name in known.REFUSED:
            raise InputError(f"optimizer.name: {name} {known.REFUSED[name]}; choose another")
        return function, name

    def _checked_arguments(self, signature: Signature, is_optax: bool) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for typed, value in (self.model_extra or {}).items():
            key = spelled(typed, signature.defaults) or typed
            if key == "learning_rate" or not signature.takes(key):
                keys = list(dict.fromkeys([*type(self).model_fields, *signature.defaults]))
                advice = key_advice(typed, keys, "optimizer")
                raise InputError(f"optimizer.{shown(typed)}: {self.title()} has no such key; {advice}")
            if key in arguments:
                raise InputError(f"optimizer.{typed}: repeats {key!r} in another spelling; keep one")
            default = signature.defaults.get(key)
            value = like_default(value, default)
            arguments[key] = checked_for_optax(key, value, default) if is_optax else value
        return dict(sorted(arguments.items()))

    def _parts(self) -> _Loaded:
        if self._loaded is None:  # a table that no sweep has merged
            return self.checked()._parts()
        return self._loaded

    def _arguments(self) -> dict[str, Any]:
        """What the function is called with, besides the learning rate."""
        loaded = self._parts()
        arguments = {**(self.model_extra or {}), **loaded.objects}
        for key in ("eps", "weight_decay"):
            if getattr(self, key) is not None and loaded.signature.takes(key):
                arguments[key] = getattr(self, key)
        if self.max_grad_norm is not None and "max_grad_norm" in loaded.signature.defaults:
            arguments["max_grad_norm"] = self.max_grad_norm  # or its own default would overrule the table
        if self.name == "adamw":
            arguments.setdefault("weight_decay", known.BASIC["adamw"]["weight_decay"])
        if loaded.optax_name == "noisy_sgd" and "seed" not in arguments:
            arguments.setdefault("key", 0)  # optax's default, of which it warns
        return arguments

    def takes(self, key: str) -> bool:
        """Whether the optimiser has an argument called `key`."""
        return self._parts().signature.takes(key)

    def follows_rate(self) -> bool:
        """False if it reads the learning rate only at the start, as rprop does."""
        return self._parts().findings.follows_rate

    def allows_padding(self) -> bool:
        """Whether it is known to give the same steps to a network that is padded with zeros."""
        return self._is_among(known.ELEMENTWISE)

    def _is_among(self, names: frozenset[str]) -> bool:
        loaded = self._parts()
        return loaded.optax_name in names and not loaded.objects

    def code(self) -> dict[str, Any]:
        """The functions and objects that its resolved settings only name, by their keys."""
        loaded = self._parts()
        functions = {"name": None if loaded.optax_name else loaded.function, "schedule": loaded.schedule}
        return {key: each for key, each in functions.items() if each is not None} | dict(loaded.objects)

    def without_default_arguments(self) -> dict[str, Any]:
        """As `resolved`, but equal whether an argument's default was written out or not."""
        defaults, arguments = self._parts().signature.defaults, self.model_extra or {}
        usual = {
            key for key in arguments if identity(arguments[key]) == identity(defaults.get(key, REQUIRED))
        }
        settings = {"eps": None, **self.resolved()}  # or it would be filled in with the basic four's
        if self.weight_decay == defaults.get("weight_decay"):
            settings["weight_decay"] = None
        if not self.is_basic and (self.eps == defaults.get("eps") or not self.takes("eps")):
            settings["eps"] = None
        return {key: value for key, value in settings.items() if key not in usual}

    def resolved(self) -> dict[str, Any]:
        settings = {key: written(value) for key, value in self if key != "eps" or value is not None}
        # In a sweep file, an argument that is left out has its default, which need not be None.
        return settings | {key: "none" for key, value in (self.model_extra or {}).items() if value is None}

    def numbers(self) -> dict[str, float]:
        constants = self._parts().findings.constants
        return {key: value for key, value in super().numbers().items() if key not in constants}

    def rate_factor(self, spent: jax.Array) -> jax.Array | float:
        """The schedule's factor on the learning rate, or 1.

        Args:
            spent: The share of the budget that is gone, from 0 to 1.
        """
        schedule = self._parts().schedule
        return 1.0 if schedule is None else jnp.asarray(schedule(spent), jnp.float32)

    def build(self, learning_rate: Any, resettable: bool = False) -> optax.GradientTransformation:
        """Clip, then step. It is for parameters that are nested by network, layer and array.

        Args:
            learning_rate: The rate of the moment, which may be traced. Or a mapping from each network's
                name to its rate: each network then has an optimiser of its own, after the one clipping.
            resettable: Whether the state is for `cleared`. The steps are the same either way.
        """
        clip = [] if self.max_grad_norm is None else [optax.clip_by_global_norm(self.max_grad_norm)]
        by_layer = resettable and self._is_among(known.ARRAYWISE)
        if isinstance(learning_rate, Mapping):
            own = {name: optax.chain(*self._steps(rate)) for name, rate in learning_rate.items()}
            for_each = transformations.for_each_layer if by_layer else transformations.for_each_network
            return optax.chain(*clip, for_each(own.__getitem__))
        steps = self._steps(learning_rate)
        if by_layer:
            return optax.chain(*clip, transformations.for_each_layer(lambda _: optax.chain(*steps)))
        return optax.chain(*clip, *steps)

    def _steps(self, learning_rate: Any) -> list[optax.GradientTransformation]:
        loaded, arguments = self._parts(), self._arguments()
        steps = []
        if self.weight_decay is not None and "weight_decay" not in arguments:
            steps.append(optax.add_decayed_weights(self.weight_decay))
        is_usual = not loaded.objects and arguments.keys() <= {"eps", "b1", "b2", "weight_decay"}
        if self.name in ("adam", "adamw") and is_usual:
            return [*steps, transformations.adam(learning_rate, **arguments)]
        if self.is_basic and is_usual:
            return [*steps, getattr(optax, self.name)(learning_rate, **arguments)]
        return [*steps, self._any_other(learning_rate, arguments)]

    def _any_other(self, learning_rate: Any, arguments: Mapping[str, Any]) -> optax.GradientTransformation:
        loaded, doing = self._parts(), f"running the optimiser {self.title()}"
        function = loaded.function or getattr(optax, self.name)

        def make(traced: Mapping[str, Any]) -> optax.GradientTransformation:
            with users_code(doing):
                own = function(**{"learning_rate": learning_rate, **arguments, **traced})
            return transformations.reporting_faults(transformations.with_plain_state(own), doing)

        if not loaded.findings.decomposes:
            return make({})
        traced = {key: value for key, value in arguments.items() if isinstance(value, jax.core.Tracer)}
        return transformations.one_run_at_a_time(make, {"learning_rate": learning_rate, **traced})

    def cleared(self, state: Any, params: Any, chosen: clearing.Chosen, learning_rate: Any) -> optax.OptState:
        """The state, with the chosen parts as they are at the start.

        An optimiser that may couple the layers has one state for all. What they share, such as its
        step count, then starts afresh only if every layer is chosen.

        Args:
            state: From `build(learning_rate, resettable=True)`.
            params: The parameters that training goes on from.
            chosen: By network and layer, leaving any out. An entry is a flag, which may be traced, for
                all of that layer's state. Or it maps an array's name to a mask that broadcasts to that
                array, for what is kept for each of those weights.
            learning_rate: As for `build`.
        """
        first = self.build(learning_rate, resettable=True).init(params)
        return clearing.cleared(state, first, params, chosen, isinstance(learning_rate, Mapping))
