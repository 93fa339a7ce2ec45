"""What the engine asks of an environment."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from dd_rl.deferred import jax, jnp
from dd_rl.errors import InputError
from dd_rl.metric import Metric
from dd_rl.settings import Named
from dd_rl.spaces import Spaces

WRAPPERS = frozenset({"sticky_actions", "action_repeat", "frame_stack", "clip_rewards", "levels"})


class Outcome(NamedTuple):
    """One step. Agents learn from `reward` and `terminated`, which may differ from what is recorded."""

    state: Any
    observation: jax.Array
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    fault: Any = None  # 0, or a key of `Environment.faults`
    score: Any = None  # the reward to record, if agents learn from another
    over: Any = None  # whether the game has ended, if it can go on after `terminated`, as after a lost life
    abandoned: Any = None  # whether the step could not be taken, so that its episode is cut short unrecorded

    def recorded_reward(self) -> jax.Array:
        return self.reward if self.score is None else self.score

    def ends_game(self) -> jax.Array:
        return self.terminated if self.over is None else self.over

    def ends_episode(self) -> jax.Array:
        return self.ends_game() | self.truncated


class Behaviour(NamedTuple):
    """What an agent has learned, as functions of observations. The estimates give None if it has none."""

    policy: Callable[[jax.Array], Any]
    action_values: Callable[[jax.Array], jax.Array | None]
    value: Callable[[jax.Array], jax.Array | None]
    gamma: float


class Solver(Protocol):
    """Exact answers, on the host, about policies `[policy, state, action]`."""

    def exact_returns(self, policies: np.ndarray) -> np.ndarray:
        """Each one's expected return within the time limit."""

    def exact_values(self, policies: np.ndarray, gammas: np.ndarray) -> np.ndarray:
        """Each one's discounted value, averaged over the states in which an agent can come to act."""


class Environment(Named):
    """One copy of an environment. The engine batches it.

    Where a subclass has a setting with one of these names, the name means its own.

    Args:
        sticky_actions: The chance that a step takes the previous action in place of the chosen one.
        action_repeat: How many of the environment's steps each action lasts. Their rewards are summed.
        frame_stack: How many of the latest observations an agent sees.
        clip_rewards: Whether agents learn from rewards that are clipped to ±1. Recorded ones never are.
        levels: Every training episode starts from one of so many seeds.
    """

    # `Wrappers` checks these, if they do not turn out to be the environment's own.
    sticky_actions: Any = None
    action_repeat: Any = None
    frame_stack: Any = None
    clip_rewards: Any = None
    levels: Any = None

    draws: ClassVar[int] = 2  # the length of `random_bits`, for a step and the reset that may follow it
    # These two affect only speed.
    compile_cost: ClassVar[int] = 1  # of a group of its runs, in ordinary groups
    suits_library: ClassVar[bool] = False  # whether, like physics, it is slower in a loop that is one kernel
    on_host: ClassVar[bool] = False  # whether its steps are calls from the compiled program to the host
    has_test_levels: ClassVar[bool] = False  # whether `test_reset` starts on levels that training never meets
    # What the variables of `statistics`, `value_summaries`, `counts` and `measure` mean, by name.
    metrics: ClassVar[Mapping[str, Metric]] = {}

    @abstractmethod
    def spaces(self) -> Spaces: ...

    @abstractmethod
    def time_limit(self) -> int:
        """The most steps that an episode can have, or `MAX_STEPS` if there is no known limit."""

    def for_seed(self, seed: jax.Array | int) -> Self:
        """The environment as the runs with this seed meet it."""
        return self

    def for_run(self, number: jax.Array) -> Self:
        """The environment of the run with this number. Only one that is `on_host` is told."""
        return self

    @abstractmethod
    def reset(self, random_bits: jax.Array) -> tuple[Any, jax.Array]:
        """A first state and its observation."""

    @abstractmethod
    def move(self, state: Any, action: jax.Array, random_bits: jax.Array) -> Outcome:
        """One step, with no reset. It may be called again past the time limit."""

    def step(self, state: Any, action: jax.Array, random_bits: jax.Array) -> tuple[Outcome, Any, jax.Array]:
        """The step's outcome, then the state and observation to go on from: new ones if the episode ended."""
        return self.step_then(state, action, random_bits, random_bits)

    def step_then(
        self, state: Any, action: jax.Array, random_bits: jax.Array, start_bits: jax.Array
    ) -> tuple[Outcome, Any, jax.Array]:
        """`step`, with any new episode as `reset(start_bits)` gives it."""
        outcome = self.move(state, action, random_bits)
        ended = outcome.ends_episode()
        state, observation = jax.tree.map(
            lambda new, old: jnp.where(ended, new, old), self.reset(start_bits), outcome[:2]
        )
        return outcome, state, observation

    def resting(self, state: Any, condition: jax.Array) -> Any:
        """The state to step from, where `condition` says whether the outcome is going to be discarded.

        A simulator on the host must then stay where it is.
        """
        return state

    def test_reset(self, random_bits: jax.Array) -> tuple[Any, jax.Array]:
        """Like `reset`, but to a held-out level."""
        return self.reset(random_bits)

    def samples_test_levels(self) -> bool:
        """Whether evaluation should also play from `test_reset`."""
        return False

    def evaluation_epsilon(self) -> float:
        """The chance of a random action in the episodes that evaluation scores."""
        return 0.0

    def wrapper_settings(self) -> dict[str, Any]:
        """Those of the `WRAPPERS` that are set, and are not its own."""
        fields, ours = type(self).model_fields, Environment.model_fields
        names = (name for name in WRAPPERS if fields[name].annotation is ours[name].annotation)
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def unwrapped(self) -> Environment:
        """The one that holds the settings."""
        return self

    def numbers(self) -> dict[str, float]:
        constant = self.wrapper_settings()
        return {name: value for name, value in super().numbers().items() if name not in constant}

    def resolved(self) -> dict[str, Any]:
        return _without_unset_wrappers(super().resolved())

    def resolved_defaults(self) -> dict[str, Any]:
        return _without_unset_wrappers(super().resolved_defaults())

    def default_network(self) -> Mapping[str, Any]:
        """Settings of `[network]` that suit it, for a sweep that does not give them."""
        return {}

    def counts(self, states: Any) -> dict[str, jax.Array]:
        """Its own scalars about the `states` of a run's copies, at every measurement."""
        return {}

    def all_observations(self) -> np.ndarray | None:
        """Those of every state in which an agent can come to act, if they can be listed."""
        return None

    def solver(self) -> Solver | None:
        """If there is one, returns and values are solved for, and not sampled."""
        return None

    def measure(self, behaviour: Behaviour) -> dict[str, jax.Array]:
        """Its own scalars about an agent's `behaviour`, at every measurement."""
        return {}

    def check(self, needs_ends: bool) -> None:
        """Raise an `InputError` if it would not train rightly. It is called once, before training.

        Args:
            needs_ends: Whether the budget counts episodes, which must therefore end.
        """

    def is_adapted(self) -> bool:
        """Whether it departs from the usual conventions, in a way that is made up for as it is played."""
        return False

    def has_64_bits(self) -> bool:
        """Whether it computes with 64-bit numbers, in a program whose others have 32."""
        return False

    def evaluation_caveat(self) -> str | None:
        """What `check` found that evaluation cannot measure, and why."""
        return None

    def faults(self) -> dict[int, str]:
        """What each of the codes in `Outcome.fault` means, if playing it can show a fault."""
        return {}

    def refuse_if_faulty(self, codes: np.ndarray | None) -> None:
        if codes is not None and codes.any():
            raise InputError(f"{self.kind()} {self.faults()[codes.max()]}")

    def statistics(self, observation: jax.Array, action: jax.Array) -> dict[str, jax.Array]:
        """Numbers about each step to average over each episode and between measurements, as entropy is."""
        return {}

    def value_summaries(self, action_values: jax.Array) -> dict[str, jax.Array]:
        """Measurements of an agent's action values `[held-out state, action]` that this problem is about."""
        return {}


def _without_unset_wrappers(table: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in table.items() if value is not None or name not in WRAPPERS}


def look_up(table: np.ndarray, index: jax.Array) -> jax.Array:
    """The entries of the flattened table, with no check of the bounds."""
    return jnp.asarray(table.ravel()).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def to_bounds(action: jax.Array, low: Any, high: Any) -> jax.Array:
    """Clip a continuous action to ±1, and stretch it to the bounds. Unbounded components stay."""
    bounded = jnp.isfinite(low) & jnp.isfinite(high)
    return jnp.where(bounded, (low + high + (high - low) * action.clip(-1, 1)) / 2, action.clip(low, high))
