"""The settings of a Gymnasium environment, and its place among ours."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import ConfigDict, PrivateAttr, ValidationInfo, model_validator

from dd_rl import identity
from dd_rl.backends import backend
from dd_rl.deferred import gymnasium, jax, jnp
from dd_rl.envs.base import WRAPPERS, Environment, Outcome
from dd_rl.envs.gymnasium import messages, pool, registry
from dd_rl.envs.gymnasium.messages import Verb
from dd_rl.envs.gymnasium.recipes import Recipe, family_of
from dd_rl.envs.gymnasium.spaces import Observations, refuse_unknown
from dd_rl.envs.gymnax_like.spaces import Actions, parts_of
from dd_rl.errors import InputError
from dd_rl.identity.origins import is_library
from dd_rl.plugins import users_code
from dd_rl.settings import (
    MAX_STEPS,
    Count,
    CountOrZero,
    Flag,
    Fraction,
    Whole,
    mistake,
    one_of,
    respell_keys,
    spelled,
    whole_number,
)
from dd_rl.spaces import Spaces

_USUAL_MEMORY, _LONGEST_MEMORY = 10_000, 108_000  # steps: with no known limit, and the most by default
_FOR_SOME = {
    "pixels": "MuJoCo tasks and Atari games",
    **dict.fromkeys(["noop_max", "terminal_on_life_loss", "eval_epsilon"], "Atari games"),
}
_numbers = itertools.count()


class Trail(NamedTuple):
    """The state of an episode: all that is needed to play it again, and to see whether that worked."""

    seed: jax.Array
    length: jax.Array
    actions: jax.Array  # [step, number]; those from `length` on are left over from earlier episodes
    digest: jax.Array  # of the seed, the actions, and the simulator's answers
    status: jax.Array
    restarts: jax.Array  # how many episodes could not be replayed


class Gymnasium(Environment):
    """Any Gymnasium environment. It steps on the host, in worker processes.

    Args:
        name: An id, `module:Class`, a class, or a function that makes the environment.
        suite: "gymnasium", which chooses Gymnasium's where gymnax has the same id.
        max_steps_in_episode: The time limit, in steps of the simulation. By default, the id's.
        action_repeat: How many of those each action lasts: 4 in Atari games, and elsewhere 1.
        pixels: The side of the images that agents see. An Atari game's is 84, and a MuJoCo task has none.
        terminal_on_life_loss: Whether agents learn from a lost life in an Atari game as from an end.
        noop_max: The most frames without an action at an Atari game's start, by default 30.
        eval_epsilon: The chance of a random action while an Atari game is scored, by default 0.001.
        remembered_steps: The longest unfinished episode that can be replayed on resuming. By default it is
            the time limit, or 10,000 if there is none.
        **arguments: Those of its constructor.
    """

    model_config = ConfigDict(extra="allow")

    name: Any
    suite: Annotated[str, one_of("gymnasium")] = "gymnasium"
    max_steps_in_episode: Count | None = None
    action_repeat: Annotated[int, whole_number(1, 1000), Whole] | None = None
    sticky_actions: Fraction | None = None
    pixels: Annotated[int, whole_number(8, 512), Whole] | None = None
    terminal_on_life_loss: Flag | None = None
    noop_max: CountOrZero | None = None
    eval_epsilon: Fraction | None = None
    remembered_steps: Annotated[int, whole_number(1, 10_000_000), Whole] | None = None

    on_host: ClassVar[bool] = True

    _creator: Any = PrivateAttr()
    _own: frozenset[str] = PrivateAttr()  # the wrappers' names that mean something else here
    _recipe: Recipe = PrivateAttr()
    _served: pool.Served = PrivateAttr()
    _observations: Observations = PrivateAttr()
    _actions: Actions = PrivateAttr()
    _action_space: Any = PrivateAttr()
    _run: Any = PrivateAttr(0)

    @model_validator(mode="wrap")
    @classmethod
    def _make(cls, table: Any, handler: Any, info: ValidationInfo) -> Self:
        if not isinstance(table, Mapping) or "name" not in table:
            return handler(table)
        origin = registry.origin_of(table["name"])
        creator = registry.creator_of(origin)
        family, (arguments, takes_more) = family_of(origin, creator), registry.argument_names(creator)
        known = [*cls.model_fields, *arguments]
        if takes_more:
            known += [key for key in table if not spelled(key, known)]
        table = respell_keys(table, dict.fromkeys(known), origin if isinstance(origin, str) else "it")
        table["name"] = origin
        if not info.context:  # it was asked for by this class, and a copy of its table must lead here too
            table.setdefault("suite", "gymnasium")
        # Where the constructor has an argument with the name of a setting of ours, it gets the value.
        theirs = {
            key: value
            for key, value in table.items()
            if key not in cls.model_fields or (key in arguments and key not in ("name", "label", "suite"))
        }
        for key in theirs.keys() & family.replaced.keys():
            raise mistake(key, f"follows from {family.replaced[key]} here; set that instead")
        for key in (table.keys() & _FOR_SOME.keys()) - theirs.keys() - family.defaults.keys():
            if table[key] is not None:
                raise mistake(key, f"is only for {_FOR_SOME[key]}; remove it")
        self = handler({key: value for key, value in table.items() if key not in theirs})
        ours = {key: getattr(self, key) for key in family.defaults if getattr(self, key) is not None}
        for key, value in theirs.items():  # unchecked, since they are not ours
            (self.__dict__ if key in cls.model_fields else self.model_extra)[key] = value
        self.model_fields_set.update(theirs)
        self._creator, self._own = creator, frozenset([*arguments, *family.defaults]) & WRAPPERS
        # With the class itself, since a worker could not import one from the user's script by its name.
        maker = replace(registry.spec_of(origin), entry_point=creator) if isinstance(origin, str) else origin
        self._inspect(family(maker, theirs, {**family.defaults, **ours}))
        return self

    def _inspect(self, recipe: Recipe) -> None:
        """Make one copy here, to learn its spaces."""
        import cloudpickle

        described = "".join(f", with {name} = {value!r:.40}" for name, value in recipe.arguments.items())
        with users_code(f"building {self.kind()}{described}"):
            env = recipe.build()
            if not isinstance(env, gymnasium.Env):
                raise mistake("name", f"{self.kind()} makes a {type(env).__name__}, and no gymnasium.Env")
            with closing(env):
                observation_space, self._action_space = recipe.observation_space(env), env.action_space
            introduction = list(sys.path), cloudpickle.dumps(recipe)
        try:
            self._observations = Observations(observation_space)
            refuse_unknown(self._action_space, "action")
        except InputError as error:
            raise InputError(f"{self.kind()}: {error}") from None
        try:
            self._actions = Actions(self._action_space)
        except InputError as error:
            raise InputError(f"{self.kind()}, with {self._action_space!s:.100}, {error}") from None
        no_outcome = messages.no_outcome(self._observations.size_in_bytes)
        self._recipe, self._served = (
            recipe,
            pool.Served(next(_numbers), self.kind(), introduction, no_outcome, recipe.renders),
        )

    def kind(self) -> str:
        if isinstance(self.name, str):
            return self.name
        named = self.name if hasattr(self.name, "__qualname__") else type(self.name)
        return f"{named.__module__}:{named.__qualname__}"

    def source(self) -> Any:
        is_registered = isinstance(self.name, str) and is_library(self._creator.__module__)
        return type(self) if is_registered else self._creator

    def resolved(self) -> dict[str, Any]:
        given = {key: value for key, value in self.given().items() if value is not None}
        return identity.plain({**given, "name": self.kind(), "suite": self.suite, "label": self.label})

    def resolved_defaults(self) -> dict[str, Any]:
        return {}

    def numbers(self) -> dict[str, float]:
        return {}

    def wrapper_settings(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in WRAPPERS - self._own}
        return {**self._recipe.wrappers, **{key: value for key, value in given.items() if value is not None}}

    def default_network(self) -> Mapping[str, Any]:
        return self._recipe.network

    def evaluation_epsilon(self) -> float:
        return self._recipe.settings.get("eval_epsilon", 0.0)

    def spaces(self) -> Spaces:
        return Spaces(self._observations.space, self._actions.space, bounded=self._actions.bounded)

    def time_limit(self) -> int:
        return self._recipe.limit() or MAX_STEPS

    def for_run(self, number: jax.Array) -> Self:
        env = self.model_copy()
        env._run = number
        return env

    def refuse_if_faulty(self, codes: np.ndarray | None) -> None:
        pool.raise_any_failure()

    def counts(self, states: Trail) -> dict[str, jax.Array]:
        return {"restarted_episodes": states.restarts.sum().astype(jnp.float32)}

    def resting(self, state: Trail, condition: jax.Array) -> Trail:
        return state._replace(status=jnp.where(condition, np.uint32(messages.RESTING), state.status))

    def reset(self, random_bits: jax.Array) -> tuple[Trail, jax.Array]:
        limit = self._recipe.limit() or _USUAL_MEMORY
        steps = self.remembered_steps or min(limit, _LONGEST_MEMORY)
        space = self._action_space
        numbers = sum(math.prod(part.shape) for part, _ in parts_of(space))
        is_small = isinstance(space, gymnasium.spaces.Discrete) and self._actions.space.size <= 256
        actions, zero = jnp.zeros((steps, numbers), jnp.uint8 if is_small else jnp.float32), jnp.uint32(0)
        state = Trail(random_bits[0], zero, actions, jnp.zeros(2, jnp.uint32), zero, zero)
        reply = self._ask(Verb.RESET, state, jnp.zeros(numbers), random_bits[0])
        return state._replace(digest=reply.onward_digest), reply.onward_observation

    def move(self, state: Trail, action: jax.Array, random_bits: jax.Array) -> Outcome:
        return self._play(Verb.MOVE, state, action, random_bits[0])[0]

    def step_then(
        self, state: Trail, action: jax.Array, random_bits: jax.Array, start_bits: jax.Array
    ) -> tuple[Outcome, Trail, jax.Array]:
        outcome, reply = self._play(Verb.STEP, state, action, start_bits[0])
        abandoned, ended = reply.has(messages.ABANDONED), outcome.ends_episode()
        onward = outcome.state._replace(
            seed=jnp.where(ended, start_bits[0], state.seed),
            length=jnp.where(ended, 0, outcome.state.length),
            digest=reply.onward_digest,
            status=state.status,
            restarts=state.restarts + abandoned,
        )
        return outcome._replace(abandoned=abandoned), onward, reply.onward_observation

    def _play(
        self, verb: Verb, state: Trail, action: jax.Array, next_seed: jax.Array
    ) -> tuple[Outcome, _Reply]:
        # A diverged agent's action gets a reward of NaN, and the simulator is not blamed for it.
        state, numbers = self.resting(state, ~jnp.isfinite(action).all()), self._as_numbers(action)
        reply = self._ask(verb, state, numbers, next_seed)
        # Past its end the log is of no use, so it does not matter that its last row is then overwritten.
        row = numbers.astype(state.actions.dtype)
        after = state._replace(
            length=state.length + 1,
            actions=jax.lax.dynamic_update_index_in_dim(state.actions, row, state.length, 0),
            digest=reply.digest,
            status=jnp.where(reply.has(messages.CANNOT_GO_ON), np.uint32(messages.SPENT), state.status),
        )
        terminated, truncated = reply.has(messages.TERMINATED), reply.has(messages.TRUNCATED)
        outcome = Outcome(after, reply.observation, reply.reward, terminated, truncated)
        if self._recipe.counts_lives:
            outcome = outcome._replace(terminated=terminated | reply.has(messages.LOST_LIFE), over=terminated)
        return outcome, reply

    def _as_numbers(self, action: jax.Array) -> jax.Array:
        """The agent's `action` as the environment takes it, in one vector."""
        space = self._action_space
        if isinstance(space, gymnasium.spaces.Discrete):
            return jnp.asarray(action, jnp.float32)[None]
        pieces = [
            # Stretching to the bounds can round past them.
            piece.reshape(part.shape).clip(part.low, part.high) if hasattr(part, "low") else piece
            for part, piece in parts_of(space, self._actions.decode(space, action))
        ]
        return jnp.concatenate([jnp.ravel(piece) for piece in pieces], dtype=jnp.float32)

    def _ask(self, verb: Verb, state: Trail, action: jax.Array, next_seed: jax.Array) -> _Reply:
        fields = jnp.uint32(self._run), state.status, state.length, state.seed, next_seed
        words = jax.lax.bitcast_convert_type(action, jnp.uint32)
        request = jnp.concatenate([state.digest, jnp.stack(fields), words])
        reply = backend().call_host(
            partial(pool.call, self._served, int(verb), next(_numbers)),
            jax.ShapeDtypeStruct((len(self._served.no_outcome) // 4,), jnp.uint32),
            *([request] if verb == Verb.RESET else [request, state.actions]),
        )
        observation, onward = map(self._observation, jnp.split(reply[messages.REPLY.size // 4 :], 2))
        reward = jax.lax.bitcast_convert_type(reply[2], jnp.float32)
        return _Reply(reply[:2], reward, reply[3], reply[4:6], observation, onward)

    def _observation(self, words: jax.Array) -> jax.Array:
        shape = self._observations.shape
        numbers = jax.lax.bitcast_convert_type(words, self._observations.dtype).ravel()
        return numbers[: math.prod(shape)].reshape(shape)


class _Reply(NamedTuple):
    digest: jax.Array
    reward: jax.Array
    flags: jax.Array
    onward_digest: jax.Array
    observation: jax.Array
    onward_observation: jax.Array

    def has(self, flag: int) -> jax.Array:
        return self.flags & flag > 0
