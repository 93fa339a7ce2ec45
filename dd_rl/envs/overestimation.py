"""Two small problems on which a maximum over noisy estimates misleads."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Annotated, ClassVar

import numpy as np

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.distributions import normal
from dd_rl.envs.base import Outcome
from dd_rl.envs.finite import FiniteEnvironment
from dd_rl.envs.mdp import MDP
from dd_rl.metric import Metric
from dd_rl.settings import Count, Flag, NonNegative, Real, Whole, whole_number

_A, _B, _END = range(3)
_LEFT = 0
# The kinds of one-dollar bet: (how many there are, the net win, the winning pockets of 38).
_BETS = [(38, 35, 1), (58, 17, 2), (15, 11, 3), (24, 8, 4), (12, 6, 5), (11, 5, 6), (6, 2, 12), (6, 1, 18)]


@cache
def _bias_mdp(actions: int, mean: float) -> MDP:
    next_state, reward = np.full((3, actions, 1), _END, np.int32), np.zeros((3, actions, 1))
    next_state[_A, _LEFT], reward[_B] = _B, mean
    allowed = tuple(tuple(state != _A or action < 2 for action in range(actions)) for state in range(3))
    return MDP(next_state, reward, np.arange(3) == _END, np.array([_A], np.int32), allowed)


class MaximizationBias(FiniteEnvironment):
    """Sutton and Barto's example 6.7: right ends at once; left leads to noisy, losing actions."""

    actions: Annotated[int, whole_number(2, 10_000), Whole] = 10
    reward_mean: Real = -0.1
    reward_std: NonNegative = 1.0

    draws: ClassVar[int] = 3
    constants: ClassVar[frozenset[str]] = frozenset({"reward_mean"})
    metrics: ClassVar[Mapping[str, Metric]] = {"left": Metric("Share of episodes that go left")}

    def mdp(self) -> MDP:
        return _bias_mdp(self.actions, self.reward_mean)

    def time_limit(self) -> int:
        return 2

    def move(self, state: jax.Array, action: jax.Array, random_bits: jax.Array) -> Outcome:
        outcome = super().move(state, action, random_bits)
        spread = jnp.where(state[0] == _B, self.reward_std, 0)
        return outcome._replace(reward=outcome.reward + spread * normal(noise.uniform(random_bits[2])))

    def statistics(self, observation: jax.Array, action: jax.Array) -> dict[str, jax.Array]:
        # True in both steps of an episode that goes left, so an episode's mean is 1 or 0.
        return {"left": (observation == _B) | (action == _LEFT)}


@cache
def _roulette_mdp() -> MDP:
    counts, wins, pockets = np.array(_BETS).T
    bets = np.where(np.arange(38) < np.repeat(pockets, counts)[:, None], np.repeat(wins, counts)[:, None], -1)
    next_state, reward = np.ones((2, len(bets) + 1, 38), np.int32), np.zeros((2, len(bets) + 1, 38))
    next_state[0, :-1], reward[0, :-1] = 0, bets
    return MDP(next_state, reward, np.array([False, True]), np.array([0], np.int32))


class Roulette(FiniteEnvironment):
    """Van Hasselt's roulette: 170 one-dollar bets that lose on average, then an action that walks away."""

    synchronous: Flag = True
    max_steps_in_episode: Count = 1000

    metrics: ClassVar[Mapping[str, Metric]] = {"bet_value": Metric("Mean value of the bets", units="$")}

    def mdp(self) -> MDP:
        return _roulette_mdp()

    def time_limit(self) -> int:
        return self.max_steps_in_episode

    def tries_every_action(self) -> bool:
        return self.synchronous

    def value_summaries(self, action_values: jax.Array) -> dict[str, jax.Array]:
        return {"bet_value": action_values[:, :-1].mean()}
