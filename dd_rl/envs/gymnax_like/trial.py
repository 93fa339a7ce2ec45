"""Playing an environment at random before training, to see that it keeps its contract."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

import numpy as np

from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import Environment
from dd_rl.envs.random_play import random_step, random_step_draws
from dd_rl.errors import InputError

_COPIES, _STEPS_AT_ONCE, _STEPS, _SECONDS = 4, 16, 4096, 0.5


class Episodes(NamedTuple):
    steps: int  # that each copy of the environment took
    complete: bool  # whether there was time for all the steps
    longest_ended: int
    any_terminated: bool
    can_go_on: bool  # past each time limit


def play_at_random(env: Environment) -> Episodes:
    """Raises an `InputError` at a fault, or at a number that is not finite."""
    random = np.random.default_rng(0)

    def random_bits(*shape: int) -> np.ndarray:
        return random.integers(2**32, size=(_COPIES, *shape), dtype=np.uint32)

    def step(now: Any, random_bits: jax.Array) -> tuple[Any, Any]:
        _, outcome, state, observation = random_step(env, now[0], now[1], random_bits)
        finite = jnp.isfinite(now[1]).all() & (outcome.terminated | jnp.isfinite(outcome.observation).all())
        return (state, observation), outcome._replace(state=outcome.state[-1] >= 0, observation=finite)

    def play(now: Any, random_bits: jax.Array, starts: jax.Array, first: jax.Array) -> Any:
        return jax.lax.scan(step, jax.lax.cond(first, lambda: env.reset(starts), lambda: now), random_bits)

    starts = random_bits(env.draws)
    unoptimised: Any = {"xla_backend_optimization_level": 0}
    now = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(jax.vmap(env.reset), starts)
    )
    compiled = (
        jax.jit(jax.vmap(play, (0, 0, 0, None)))
        .lower(now, random_bits(_STEPS_AT_ONCE, random_step_draws(env)), starts, True)
        .compile(unoptimised)
    )
    parts: list[Any] = []
    deadline = time.monotonic() + _SECONDS
    while len(parts) * _STEPS_AT_ONCE < _STEPS and (not parts or time.monotonic() < deadline):
        now, part = compiled(now, random_bits(_STEPS_AT_ONCE, random_step_draws(env)), starts, not parts)
        parts.append(jax.device_get(part))
    outcomes = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=1), *parts)

    env.refuse_if_faulty(outcomes.fault)
    for what, finite in (
        ("an observation", outcomes.observation),
        ("a reward", np.isfinite(outcomes.reward)),
    ):
        if not finite.all():
            raise InputError(f"{env.kind()} gave {what} that is NaN or infinite, under random actions")
    ends = outcomes.terminated | outcomes.truncated
    longest = max(np.diff(np.flatnonzero(each), prepend=-1).max(initial=0) for each in ends)
    return Episodes(
        ends.shape[1],
        ends.shape[1] == _STEPS,
        int(longest),
        bool(outcomes.terminated.any()),
        bool(outcomes.state.all()),
    )
