"""Trying an optimiser or a schedule out before training, to find its faults and what it allows."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dd_rl.deferred import jax, jnp
from dd_rl.errors import InputError
from dd_rl.identity import identity
from dd_rl.optimizers.transformations import with_plain_state
from dd_rl.plugins import users_code


class Findings(NamedTuple):
    constants: frozenset[str] = frozenset()  # the float arguments that cannot be traced
    follows_rate: bool = True  # false if it reads the learning rate only when its state is made
    decomposes: bool = False  # whether it may call LAPACK, as for an SVD


_DECOMPOSITIONS = re.compile(r"= (svd|eigh?|qr|geqrf|cholesky|lu|schur|triangular_solve)\b")
_found: dict[Hashable, Findings] = {}


def findings(
    function: Callable[..., Any], arguments: Mapping[str, Any], title: str, is_open: bool
) -> Findings:
    """Trace one step on a small network, once for all the values of the float arguments.

    Args:
        function: Makes the optimiser.
        arguments: Its arguments, without the learning rate.
        title: Its name, for messages.
        is_open: Whether it holds code or masks of the user's, which may ask for the real networks by name.
    """
    floats = [key for key, value in arguments.items() if isinstance(value, float)]
    known_as = identity([function, floats, {key: arguments[key] for key in arguments if key not in floats}])
    if known_as not in _found:
        with users_code(f"optimizer.name: trying {title}"), jax.enable_x64(False):
            _found[known_as] = _findings(function, arguments, floats, title, is_open)
    return _found[known_as]


def _findings(
    function: Callable[..., Any], arguments: Mapping[str, Any], floats: list[str], title: str, is_open: bool
) -> Findings:
    def can_trace(keys: Collection[str]) -> bool:
        try:
            _one_step(function, arguments, keys)
        except Exception:
            return False
        return True

    _check_result(function, arguments, title)
    try:
        step = _one_step(function, arguments, ())
    except (LookupError, ValueError, AssertionError):
        if not is_open:
            raise
        # It is tried again with the real networks, before they train.
        return Findings(frozenset(floats), decomposes=True)
    traced = floats
    if floats and not can_trace(floats):
        traced = []
        for key in floats:
            if can_trace([*traced, key]):
                traced.append(key)
    rate = step.invars[0]
    follows_rate = any(each is rate for equation in step.eqns for each in equation.invars)
    return Findings(frozenset(floats) - set(traced), follows_rate, bool(_DECOMPOSITIONS.search(str(step))))


def _check_result(function: Callable[..., Any], arguments: Mapping[str, Any], title: str) -> None:
    def make(rate: Any) -> None:
        made = function(learning_rate=rate, **arguments)
        if not (hasattr(made, "init") and hasattr(made, "update")):
            raise InputError(
                f"optimizer.name: {title} should return an optax.GradientTransformation, not {made!r:.60}"
            )

    jax.eval_shape(make, np.float32(0))


def _one_step(function: Callable[..., Any], arguments: Mapping[str, Any], traced: Collection[str]) -> Any:
    """The jaxpr of a step. Its first input is the rate of that step, which the state was not made with."""

    def step(rate: Any, first_rate: Any, numbers: dict[str, Any], params: Any) -> Any:
        first, later = (
            with_plain_state(function(learning_rate=each, **{**arguments, **numbers}))
            for each in (first_rate, rate)
        )
        return later.update(params, first.init(params), params)

    layer = {"kernel": np.zeros((3, 2), np.float32), "bias": np.zeros(2, np.float32)}
    numbers = dict.fromkeys(traced, np.float32(0))
    return jax.make_jaxpr(step)(np.float32(0), np.float32(0), numbers, {"network": {"output": layer}}).jaxpr


def check_schedule(schedule: Callable[..., Any], title: str) -> None:
    """Refuse what is not a JAX function from the share of the budget spent to a factor."""
    shares = np.linspace(0, 1, 101, dtype=np.float32)
    with users_code(f"optimizer.schedule: calling {title} with a JAX array"), jax.enable_x64(False):
        factors = np.asarray(jax.jit(jax.vmap(lambda spent: jnp.asarray(schedule(spent), float)))(shares))
    if factors.shape != shares.shape:
        raise InputError(f"optimizer.schedule: {title} should return one number, not an array of them")
    for share, factor in zip(shares, factors, strict=True):
        if not -1e-6 <= factor < np.inf:  # a decay to zero may be rounded to just below it
            raise InputError(
                f"optimizer.schedule: {title} gives {factor:g} at {share:g}; it should give a finite "
                "factor of at least 0 for every share of the budget from 0 to 1"
            )
