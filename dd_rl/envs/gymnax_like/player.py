"""One transition of an environment of gymnax's form, whichever of its conventions it follows.

Environments differ in whether their flag includes the time limit, and in whether `step` resets. Both are
answered by asking what the same step would have done with the limit out of reach.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import Outcome
from dd_rl.envs.gymnax_like import limits
from dd_rl.envs.gymnax_like.spaces import Actions, Observations
from dd_rl.envs.plain_state import from_plain, to_plain, widest
from dd_rl.errors import InputError


class Fault(IntEnum):
    NONE = 0
    OUTSIDE = 1
    LAST_OBSERVATION_LOST = 2
    RESETS_LATE = 3


class _Answer(NamedTuple):
    """What the environment returned. States are plain arrays, and observations are encoded."""

    state: list[Any]
    observation: jax.Array
    final_observation: jax.Array | None
    outside: Any
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    says_truncated: jax.Array  # in its `info`
    time: Any  # by the state's own clock, if it has one

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated


def _scalar(value: Any, dtype: Any, what: str) -> jax.Array:
    if jnp.size(value) != 1:
        raise InputError(f"its {what} has the shape {jnp.shape(value)}; return one number")
    return jnp.asarray(value, dtype).reshape(())


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, int | float) or hasattr(leaf, "dtype")


def _as_mapping(info: Any) -> Mapping[str, Any]:
    return info if isinstance(info, Mapping) else {}


def _shapes(tree: Any) -> Any:
    return jax.tree.structure(tree), [np.prod(getattr(leaf, "shape", ())) for leaf in jax.tree.leaves(tree)]


class Player:
    """Its methods take the parameters, which may be traced. It keeps concrete ones to examine."""

    def __init__(self, env: Any, params: Any, given_limit: int | None, trusted: bool) -> None:
        """
        Args:
            env: The environment, which is played through a copy.
            params: Its parameters.
            given_limit: The sweep's `max_steps_in_episode`, if it sets one.
            trusted: Whether it is one of gymnax's own, whose conventions are known.
        """
        self.params, self._given_limit = params, given_limit
        self.limit = limits.find_limit(env, params, given_limit is not None)
        self.trusted = trusted and (given_limit is None or self.limit.applies)
        self._original, self._env = env, limits.copy_to_play(env, self.limit)
        # Unless it is overridden, `step` only joins `step_env` to a reset.
        self._calls_step = not trusted and not limits.inherits(env, "step")
        self._overrides_reset = not limits.inherits(env, "reset")
        self._jitted: dict[Any, Any] = {}

        example, self._first_state = jax.eval_shape(lambda: self._reset(jax.random.key(0), params, True))
        # MinAtar's pixels are zeros and ones, which replay can keep as bits.
        dtype = bool if trusted and env.name.endswith("-MinAtar") else jnp.float32
        self.observations = Observations(env.observation_space(params), example, dtype)
        self.actions, self._example = Actions(env.action_space(params)), example

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Under `jit`, as gymnax calls it, if the parameters, which come last, can be its arguments."""
        if not all(map(_is_numeric, jax.tree.leaves(arguments[-1]))):
            return method(*arguments)
        return self._jitted.setdefault(method, jax.jit(method))(*arguments)

    def _reset(self, key: jax.Array, params: Any, first: bool) -> tuple[Any, Any]:
        own = self._overrides_reset and (first or self._calls_step)
        return self._env.reset(key, params) if own else self._call(self._env.reset_env, key, params)

    def _raw_step(self, env: Any, key: jax.Array, state: Any, action: jax.Array, params: Any) -> Any:
        """Six values, as `step` gives them. `truncated` is None if the environment does not report it."""
        action = self.actions.decode(env.action_space(params), action)
        if not self._calls_step:
            values = self._call(env.step_env, jax.random.split(key)[0], state, action, params)
            if len(values) != 5:
                raise InputError(
                    f"its step_env returns {len(values)} values; "
                    "return the observation, state, reward, terminated and info"
                )
            return *values[:4], env.is_truncated(values[1], params), _as_mapping(values[4])
        observation, state, reward, *flags, info = env.step(key, state, action, params)
        info = _as_mapping(info)
        if len(flags) == 1 and {"terminated", "truncated", "final_observation"} <= info.keys():
            flags = [info["terminated"], info["truncated"]]
        terminated, truncated = flags if len(flags) > 1 else (*flags, None)
        return observation, state, reward, terminated, truncated, info

    def _example_arguments(self, state: Any) -> tuple[Any, ...]:
        space = self.actions.space
        action = ((space.size,), jnp.float32) if hasattr(space, "shape") else ((), jnp.int32)
        return jax.eval_shape(lambda: jax.random.key(0)), state, jax.ShapeDtypeStruct(*action)

    def _step_shapes(self, env: Any, state: Any, params: Any) -> Any:
        def step(key: jax.Array, state: Any, action: jax.Array) -> Any:
            *values, info = self._raw_step(env, key, state, action, params)
            return *values, info.get("final_observation")

        return jax.eval_shape(step, *self._example_arguments(state))

    @cached_property
    def _like(self) -> Any:
        """The state's shapes. A field that starts as 0 and goes on as 0.5 must hold both."""
        like = self._first_state
        if self.trusted:
            return like
        while True:
            observation, later, *_ = self._step_shapes(self._env, like, self.params)
            if _shapes(observation) != _shapes(self._example):
                raise InputError("its observations from a reset and from a step differ in shape; match them")
            if _shapes(later) != _shapes(like):
                raise InputError("its states from a reset and from a step differ in shape; match them")
            wider = widest(like, later)
            if jax.tree.leaves(wider) == jax.tree.leaves(like):
                return like
            like = wider

    def _answer(self, env: Any, key: jax.Array, state: Any, action: jax.Array, params: Any) -> _Answer:
        observation, state, reward, terminated, truncated, info = self._raw_step(
            env, key, state, action, params
        )
        final, encode = info.get("final_observation"), self.observations.encode
        return _Answer(
            to_plain(state, self._like),
            encode(observation).reshape(self._observation_shape),
            # A wrapper that reshapes observations may have passed this one on as it was.
            encode(final).reshape(self._observation_shape)
            if _shapes(final) == _shapes(observation)
            else None,
            self.observations.is_outside(observation),
            _scalar(reward, jnp.float32, "reward"),
            _scalar(terminated, bool, "flag for the end"),
            _scalar(False if truncated is None else truncated, bool, "flag for truncation"),
            _scalar(info.get("truncated", False), bool, "flag for truncation"),
            limits.clock_of(state),
        )

    @property
    def _observation_shape(self) -> tuple[int, ...]:
        return getattr(self.observations.space, "shape", ())

    @cached_property
    def _endless_answer(self) -> Callable[..., _Answer]:
        """As `_answer`, for the environment with its limit out of reach."""
        fields = limits.lifted_fields(self.params, self.limit)
        lifted = limits.copy_to_play(self._original, self.limit, endless=True, lifted=True)
        endless = limits.copy_to_play(self._original, self.limit, endless=True)

        def with_later_limit(key: jax.Array, state: Any, action: jax.Array, params: Any) -> _Answer:
            params = dataclasses.replace(params, **fields) if fields else params
            return self._answer(lifted, key, state, action, params)

        def with_earlier_time(key: jax.Array, state: Any, action: jax.Array, params: Any) -> _Answer:
            return self._answer(endless, key, limits.rewound(state), action, params)

        try:
            jax.eval_shape(
                partial(with_later_limit, params=self.params), *self._example_arguments(self._like)
            )
        except (TypeError, ValueError):  # the limit sizes its arrays
            return with_earlier_time
        return with_later_limit

    def _program(self, answer: Callable[..., _Answer], pick: Callable[[_Answer], Any]) -> str:
        """The code that computes `pick` of a step, and nothing else."""
        step = jax.jit(lambda *arguments: pick(answer(*arguments, self.params)))
        return step.lower(*self._example_arguments(self._like)).as_text()

    @cached_property
    def _flag_includes_limit(self) -> bool:
        if self.trusted:
            return False
        answers = partial(self._answer, self._env), self._endless_answer
        return len({self._program(each, lambda answer: answer.terminated) for each in answers}) > 1

    @cached_property
    def _reports_truncation(self) -> bool:
        return self._step_shapes(self._env, self._like, self.params)[4] is not None

    @cached_property
    def _resets_itself(self) -> bool:
        """Whether `step` begins the next episode as gymnax's does, going by what it returns or calls."""
        watched, calls = limits.copy_to_play(self._original, self.limit), []

        def watching(method: Callable[..., Any]) -> Callable[..., Any]:
            def call(*arguments: Any, **keywords: Any) -> Any:
                calls.append(method)
                return method(*arguments, **keywords)

            return call

        for layer in limits.layers(watched):
            if hasattr(type(layer), "reset_env"):
                vars(layer)["reset_env"] = watching(layer.reset_env)
        final_observation = self._step_shapes(watched, self._like, self.params)[-1]
        return final_observation is not None or bool(calls)

    def is_adapted(self) -> bool:
        return self._calls_step or self.limit.unset or self.actions.is_rounded or self._flag_includes_limit

    def is_pure(self) -> bool:
        """Whether its code is the same each time that it is traced."""

        def program(env: Any) -> tuple[str, str]:
            reset = env.reset if self._overrides_reset else env.reset_env
            start = jax.jit(lambda key: reset(key, self.params)).lower(jax.random.key(0)).as_text()
            return start, self._program(partial(self._answer, env), lambda answer: answer)

        first = limits.copy_to_play(self._original, self.limit)
        return program(first) == program(limits.copy_to_play(first, self.limit))

    def reset(self, key: jax.Array, params: Any) -> tuple[list[Any], jax.Array]:
        """The state's arrays, and then our own count of the episode's steps unless it is trusted."""
        state, observation, _ = self._start(key, params, first=True)
        return state if self.trusted else [*state, jnp.int32(0)], observation

    def _start(self, key: jax.Array, params: Any, first: bool) -> tuple[list[Any], jax.Array, Any]:
        observation, state = self._reset(key, params, first)
        encoded = self.observations.encode(observation)
        return to_plain(state, self._like), encoded, jnp.asarray(self.observations.is_outside(observation))

    def step(
        self, key: jax.Array, state: list[Any], action: jax.Array, params: Any, auditing: bool = False
    ) -> tuple[Outcome, list[Any], jax.Array]:
        """As `Environment.step`. `auditing` also looks for faults that training cannot afford to."""
        before = from_plain(state, self._like)
        answer = self._answer(self._env, key, before, action, params)

        def start() -> tuple[list[Any], jax.Array, Any]:
            return self._start(jax.random.split(key)[1], params, first=False)

        if self.trusted:
            outcome = Outcome(answer.state, answer.observation, *answer[4:7])
            # In a lone lane this is a real branch, and most steps draw no new state.
            onward, observation = jax.lax.cond(answer.done, lambda: start()[:2], lambda: outcome[:2])
            return outcome, onward, observation

        def endless_answer() -> _Answer:
            return self._endless_answer(key, before, action, params)

        elapsed, endless = state[-1] + 1, answer
        if self._calls_step or self._flag_includes_limit:
            endless = jax.lax.cond(answer.done | auditing, endless_answer, lambda: answer)
        terminated, truncated = self._ends(answer, endless, elapsed)
        ended, going_on, last = terminated | truncated, answer.state, answer.observation
        restarted, fault = jnp.bool_(False), jnp.int32(Fault.NONE)
        if self._calls_step:
            restarted, maybe_restarted = self._restarted(answer, limits.clock_of(before), elapsed)
            going_on = endless.state
            last = jnp.where(maybe_restarted, _last_observation(answer, endless), last)
            cannot_go_on = maybe_restarted & endless.done & ~terminated
            if answer.final_observation is None:
                shows_limit = ~answer.done & (answer.observation != endless.observation).any()
                lost = (cannot_go_on & restarted) | shows_limit
                fault = jnp.where(lost, Fault.LAST_OBSERVATION_LOST, fault)
            if self._resets_itself:
                # Its next episode may go on with the same game, as after a lost life.
                restarted |= answer.terminated & terminated
                if answer.time is not None:
                    late = (elapsed == 1) & ~answer.done & (answer.time < limits.clock_of(before))
                    fault = jnp.where(late, Fault.RESETS_LATE, fault)
            # A negative count marks a state past an end that could not be put off. It earns NaN.
            elapsed = jnp.where(cannot_go_on, -(1 << 30), elapsed)

        onward, observation, outside = jax.lax.cond(
            ended & ~restarted,
            start,
            lambda: (answer.state, answer.observation, jnp.asarray(answer.outside)),
        )
        # No agent looks at where a true end led.
        fault = jnp.where(outside | (endless.outside & ~terminated), Fault.OUTSIDE, fault)
        reward = jnp.where(state[-1] < 0, jnp.nan, answer.reward)
        outcome = Outcome([*going_on, elapsed], last, reward, terminated, truncated, fault.astype(jnp.int32))
        return outcome, [*onward, jnp.where(ended, 0, elapsed)], observation

    def _ends(self, answer: _Answer, endless: _Answer, elapsed: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Whether the step truly ended the episode, and whether a time limit cut it."""
        terminated, truncated, limit = answer.terminated, answer.truncated, self.limit
        if self._flag_includes_limit:
            time = elapsed if endless.time is None else jnp.maximum(elapsed, endless.time)
            earliest = min(filter(None, [limit.steps, self._given_limit]), default=0)
            by_limit = terminated & ~endless.terminated & (time >= earliest - 1)
            # Where reaching the limit changes the reward, it is the task's own deadline.
            by_limit &= (answer.reward == endless.reward) | answer.says_truncated
            terminated, truncated = terminated & ~by_limit, truncated | by_limit
        if self._given_limit is not None:
            truncated |= elapsed >= self._given_limit
        elif limit.applies and limit.steps is not None:
            keeps_time = answer.time is not None and (self._reports_truncation or self._flag_includes_limit)
            truncated |= (elapsed >= limit.steps) & (answer.time == 0 if keeps_time else True)
        return terminated, truncated

    @staticmethod
    def _restarted(answer: _Answer, time_before: Any, elapsed: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Whether `step` has surely begun the next episode itself, and whether it may have."""
        promises = answer.final_observation is not None
        if time_before is None:
            return answer.done & promises, answer.done
        maybe = answer.done & (answer.time <= time_before)
        return maybe & (promises | (time_before > 0) | (elapsed == 1)), maybe


def _last_observation(answer: _Answer, endless: _Answer) -> jax.Array:
    if answer.final_observation is None:
        return endless.observation
    # Until an end the two are the same, unless a wrapper has changed one and forgotten the other.
    forgotten = ~endless.done & jnp.any(endless.observation != endless.final_observation)
    return jnp.where(forgotten, endless.observation, answer.final_observation)
