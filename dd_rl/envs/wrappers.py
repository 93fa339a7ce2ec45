"""Sticky actions, repeated actions, stacked frames, clipped rewards and levels, around any environment."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import PrivateAttr

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import Environment, Outcome
from dd_rl.envs.finite import FiniteEnvironment
from dd_rl.envs.gymnax_like.spaces import MAX_OBSERVATION
from dd_rl.envs.lake_generalization import METRICS
from dd_rl.errors import InputError
from dd_rl.metric import Metric
from dd_rl.settings import MAX_STEPS, Count, Flag, Fraction, Settings, Whole, divide_up, whole_number
from dd_rl.spaces import Box, Discrete, Spaces

_LEVEL_METRICS = {name: METRICS[name] for name in ("train_return", "test_return", "generalization_gap")}


class Wrappers(Settings):
    """The settings that every environment has."""

    sticky_actions: Fraction = 0.0
    action_repeat: Annotated[int, whole_number(1, 1000), Whole] = 1
    frame_stack: Annotated[int, whole_number(1, 64), Whole] = 1
    clip_rewards: Flag = False
    levels: Count | None = None


def wrapped(env: Environment) -> Environment:
    """`env` as it is played: itself, unless its settings ask for a wrapper."""
    wrappers = Wrappers.model_validate(env.wrapper_settings())
    if dict(wrappers) == dict(Wrappers()):
        return env
    if wrappers.frame_stack > 1 and env.spaces().allowed is not None:
        raise InputError(f"env.frame_stack: the states of {env.kind()} differ in their actions; remove it")
    if isinstance(env, FiniteEnvironment) and env.tries_every_action():
        raise InputError(f"env.{min(wrappers.given())}: cannot go with a try of every action; remove one")
    played = Wrapped(inner=env, wrappers=wrappers, label=env.label)
    if played.spaces().observation.size > MAX_OBSERVATION:
        raise InputError(f"env.frame_stack: an observation may have {MAX_OBSERVATION:,} numbers; lower it")
    return played


class _State(NamedTuple):
    """A field is None where its wrapper is off."""

    inner: Any
    action: Any  # the last one that was taken
    has_acted: Any
    frames: Any
    past_limit: Any


class Wrapped(Environment):
    """From the outside in: stacking and clipping, sticky actions, repeats, and the environment.

    It has no solver and no exact measurements, since those of `inner` are of another problem.
    """

    inner: Environment
    wrappers: Wrappers
    _seed: Any = PrivateAttr(0)

    # What it says of itself is what `inner` says.

    def unwrapped(self) -> Environment:
        return self.inner

    def kind(self) -> str:
        return self.inner.kind()

    def resolved(self) -> dict[str, Any]:
        return self.inner.resolved()

    def numbers(self) -> dict[str, float]:
        return self.inner.numbers()

    def with_numbers(self, numbers: Mapping[str, Any]) -> Self:
        return self._around(self.inner.with_numbers(numbers))

    def structure(self) -> tuple[Any, ...]:
        return self.inner.structure()

    def _around(self, inner: Environment) -> Self:
        return self.model_copy(update={"inner": inner})

    def for_seed(self, seed: jax.Array | int) -> Self:
        env = self._around(self.inner.for_seed(seed))
        env._seed = seed
        return env

    def for_run(self, number: jax.Array) -> Self:
        return self._around(self.inner.for_run(number))

    @property
    def draws(self) -> int:  # type: ignore[override]
        """Those of each repeat, and then one for the level and one for sticking."""
        return self.inner.draws * self.wrappers.action_repeat + 2

    @property
    def compile_cost(self) -> int:  # type: ignore[override]
        return self.inner.compile_cost

    @property
    def suits_library(self) -> bool:  # type: ignore[override]
        return self.inner.suits_library

    @property
    def on_host(self) -> bool:  # type: ignore[override]
        return self.inner.on_host

    @property
    def metrics(self) -> Mapping[str, Metric]:  # type: ignore[override]
        return {**self.inner.metrics, **(_LEVEL_METRICS if self.wrappers.levels else {})}

    def default_network(self) -> Mapping[str, Any]:
        return self.inner.default_network()

    def check(self, needs_ends: bool) -> None:
        self.inner.check(needs_ends)

    def has_64_bits(self) -> bool:
        return self.inner.has_64_bits()

    def is_adapted(self) -> bool:
        return self.inner.is_adapted()

    def evaluation_caveat(self) -> str | None:
        return self.inner.evaluation_caveat()

    def evaluation_epsilon(self) -> float:
        return self.inner.evaluation_epsilon()

    def faults(self) -> dict[int, str]:
        return self.inner.faults()

    def refuse_if_faulty(self, codes: np.ndarray | None) -> None:
        self.inner.refuse_if_faulty(codes)

    def statistics(self, observation: jax.Array, action: jax.Array) -> dict[str, jax.Array]:
        return self.inner.statistics(observation, action) if self.wrappers.frame_stack == 1 else {}

    def counts(self, states: _State) -> dict[str, jax.Array]:
        return self.inner.counts(states.inner)

    def resting(self, state: _State, condition: jax.Array) -> _State:
        return state._replace(inner=self.inner.resting(state.inner, condition))

    # What the wrappers change.

    def spaces(self) -> Spaces:
        spaces, count = self.inner.spaces(), self.wrappers.frame_stack
        if count == 1:
            return spaces
        *outer, last = self._frame_shape()
        pixels = isinstance(spaces.observation, Box) and spaces.observation.pixels
        return Spaces(Box((*outer, last * count), pixels), spaces.action, bounded=spaces.bounded)

    def time_limit(self) -> int:
        limit = self.inner.time_limit()
        return limit if limit == MAX_STEPS else divide_up(limit, self.wrappers.action_repeat)

    def samples_test_levels(self) -> bool:
        return self.wrappers.levels is not None or self.inner.has_test_levels

    def reset(self, random_bits: jax.Array) -> tuple[_State, jax.Array]:
        return self._begun(*self.inner.reset(self._start_bits(random_bits)))

    def test_reset(self, random_bits: jax.Array) -> tuple[_State, jax.Array]:
        return self._begun(*self.inner.test_reset(random_bits[: self.inner.draws]))

    def move(self, state: _State, action: jax.Array, random_bits: jax.Array) -> Outcome:
        def once(inner: Any, action: jax.Array, own_bits: jax.Array) -> tuple[Outcome, Any, None]:
            outcome = self.inner.move(inner, action, own_bits)
            return outcome, outcome.state, None

        return self._played(once, state, action, random_bits)[0]

    def step(
        self, state: _State, action: jax.Array, random_bits: jax.Array
    ) -> tuple[Outcome, Any, jax.Array]:
        once: Any = self.inner.step
        if self.wrappers.levels is not None:
            once = partial(self.inner.step_then, start_bits=self._start_bits(random_bits))
        outcome, inner, observation = self._played(once, state, action, random_bits)
        # The environment has made this choice for its own state already.
        begun, going_on = self._begun(None, observation), (outcome.state._replace(inner=None), outcome[1])
        onward, observation = jax.tree.map(partial(jnp.where, outcome.ends_episode()), begun, going_on)
        return outcome, onward._replace(inner=inner), observation

    def _start_bits(self, random_bits: jax.Array) -> jax.Array:
        if self.wrappers.levels is None:
            return random_bits[: self.inner.draws]
        level = noise.below(random_bits[-2], self.wrappers.levels)
        # Clock 0 of this stream belongs to environments that have levels of their own.
        slots = jnp.arange(self.inner.draws) + 0 * level  # `vmap` must batch both halves of the counter
        return noise.hashed(jnp.uint32(self._seed), noise.Stream.LEVELS, level + 1, slots)[0]

    def _begun(self, inner: Any, observation: jax.Array) -> tuple[_State, jax.Array]:
        state, false = _State(inner, None, None, None, None), jnp.bool_(False)
        if self.wrappers.sticky_actions:
            space = self.inner.spaces().action
            none = jnp.int32(0) if isinstance(space, Discrete) else jnp.zeros(space.shape)
            state = state._replace(action=none, has_acted=false)
        if self.wrappers.action_repeat > 1:
            state = state._replace(past_limit=false)
        if self.wrappers.frame_stack > 1:
            observation = jnp.concatenate([self._frame(observation)] * self.wrappers.frame_stack, -1)
            state = state._replace(frames=observation)
        return state, observation

    def _frame_shape(self) -> tuple[int, ...]:
        """Frames are joined along their last axis, which a plain grid gains."""
        space = self.inner.spaces().observation
        if isinstance(space, Discrete):
            return (space.size,)
        return (*space.shape, 1) if len(space.shape) == 2 else space.shape

    def _frame(self, observation: jax.Array) -> jax.Array:
        space = self.inner.spaces().observation
        if isinstance(space, Discrete):
            return jax.nn.one_hot(observation, space.size)
        return observation.reshape(self._frame_shape())

    def _played(
        self, once: Callable[..., Any], state: _State, action: jax.Array, random_bits: jax.Array
    ) -> tuple[Outcome, Any, Any]:
        """Our outcome, and the state and observation that the last call of `once` would go on from."""
        if self.wrappers.sticky_actions:
            sticks = state.has_acted & (noise.uniform(random_bits[-1]) < self.wrappers.sticky_actions)
            action = jnp.where(sticks, state.action, action).astype(state.action.dtype)
            state = state._replace(action=action, has_acted=jnp.bool_(True))
        if self.wrappers.action_repeat == 1:
            outcome, *onward = once(state.inner, action, random_bits[:-2])
        else:
            outcome, *onward = self._repeated(once, state, action, random_bits[:-2])
            state = state._replace(past_limit=jnp.asarray(outcome.truncated))
        if self.wrappers.frame_stack > 1:
            frame = self._frame(outcome.observation)
            frames = jnp.concatenate([state.frames[..., frame.shape[-1] :], frame], -1)
            state, outcome = state._replace(frames=frames), outcome._replace(observation=frames)
        if self.wrappers.clip_rewards:
            outcome = outcome._replace(reward=outcome.reward.clip(-1, 1), score=outcome.recorded_reward())
        return outcome._replace(state=state._replace(inner=outcome.state)), onward[0], onward[1]

    def _repeated(
        self, once: Callable[..., Any], state: _State, action: jax.Array, random_bits: jax.Array
    ) -> tuple[Outcome, Any, Any]:
        """Up to the episode's end. A measurement that plays on past the time limit gets every repeat."""
        random_bits = random_bits.reshape(self.wrappers.action_repeat, -1)

        def goes_on(carry: tuple[Any, ...]) -> jax.Array:
            count, outcome, *_ = carry
            ended = outcome.terminated | (outcome.truncated & ~state.past_limit)
            return (count < len(random_bits)) & ~ended

        def repeat(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            count, before, inner, _ = carry
            outcome, *onward = once(inner, action, random_bits[count])
            outcome = outcome._replace(reward=before.reward + outcome.reward)
            if outcome.fault is not None:
                outcome = outcome._replace(fault=jnp.maximum(before.fault, outcome.fault))
            return count + 1, outcome, *onward

        shapes = jax.eval_shape(once, state.inner, action, random_bits[0])
        nothing, _, observation = jax.tree.map(jnp.zeros_like, shapes)
        return jax.lax.while_loop(goes_on, repeat, (0, nothing, state.inner, observation))[1:]
