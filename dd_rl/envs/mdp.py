"""A finite Markov decision process as tables, and its exact solutions in float64."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
_MAX_SOLVED = 256  # states; past this, a dense solve costs more than iterating


@dataclass(frozen=True, eq=False)
class MDP:
    """Each (state, action) has the same number of equally likely outcomes, which may repeat.

    A policy is an array `[..., state, action]` of probabilities. Its leading axes are kept.
    """

    next_state: NDArray[np.int32]  # [state, action, outcome]
    reward: Floats  # [state, action, outcome]
    terminal: NDArray[np.bool_]  # [state]
    starts: NDArray[np.int32]  # equally likely
    allowed: tuple[tuple[bool, ...], ...] | None = None  # [state][action], if some states lack some actions

    @cached_property
    def live_states(self) -> NDArray[np.int32]:
        """The non-terminal states that some policy can reach."""
        reached = np.zeros(len(self.terminal), bool)
        frontier = self.starts
        while frontier.size:
            reached[frontier] = True
            successors = np.unique(self.next_state[frontier])
            frontier = successors[~reached[successors] & ~self.terminal[successors]]
        return np.flatnonzero(reached).astype(np.int32)

    @cached_property
    def _onward(self) -> NDArray[np.intp]:
        """`[outcome, state, action]`: the next state; or, from a terminal one, one past the last."""
        ended = np.where(self.terminal[:, None, None], len(self.terminal), self.next_state)
        return np.moveaxis(ended, -1, 0).astype(np.intp, order="C")

    @cached_property
    def _expected_reward(self) -> Floats:
        return self.reward.mean(-1) * ~self.terminal[:, None]

    def _backed_up(self, values: Floats) -> Floats:
        """Q `[state, action, policy]` from discounted V `[state, policy]`.

        The outcomes are added in order, so each column is summed alike, whatever is solved beside it.
        """
        shares = np.concatenate([values / len(self._onward), np.zeros_like(values[:1])])
        future = reduce(np.add, (shares.take(states, axis=0) for states in self._onward))
        return future + self._expected_reward[..., None]

    def action_values(self, values: Floats, gamma: float) -> Floats:
        """One Bellman backup: Q `[state, action]` from V `[state]`."""
        return self._backed_up(gamma * values[:, None])[..., 0]

    def values(self, policy: Floats | None, gamma: float | Floats = 1.0, horizon: int = 10**6) -> Floats:
        """Each state's expected return within `horizon` steps, under `policy` or, for None, at best."""
        states, actions = self.next_state.shape[:2]
        chances = None if policy is None else np.moveaxis(policy.reshape(-1, states, actions), 0, -1).copy()
        values: Floats = np.zeros((states, 1 if chances is None else chances.shape[-1]))
        allowed = np.array(self.allowed or True)[..., None]
        for _ in range(horizon):
            q, previous = self._backed_up(np.ravel(gamma) * values), values
            if chances is None:
                values = q.max(1, where=allowed, initial=-np.inf)
            else:
                values = reduce(np.add, (chances * q).swapaxes(0, 1))  # in order, which `sum` is not always
            if np.array_equal(values, previous, equal_nan=True):
                break
        return values.T.reshape(states if policy is None else policy.shape[:-1])

    def discounted_values(self, policies: Floats, gammas: Floats, time_limit: int) -> Floats:
        """V `[policy, state]` with no time limit, except where a discount of 1 needs one."""
        states = len(self.terminal)
        values, endless = np.empty(policies.shape[:-1]), gammas < 1
        values[~endless] = self.values(policies[~endless], horizon=time_limit)
        policies, gammas = policies[endless], gammas[endless, None]
        if states > _MAX_SOLVED:
            values[endless] = self.values(policies, gammas)
        else:
            transitions = np.eye(states)[self.next_state].mean(2) * ~self.terminal[:, None, None]
            system = np.eye(states) - gammas[..., None] * np.einsum("psa,sat->pst", policies, transitions)
            rewards = (policies * self.action_values(np.zeros(states), 0)).sum(-1, keepdims=True)
            values[endless] = np.linalg.solve(system, rewards)[..., 0]
        return values

    def expected_return(self, policy: Floats | None, horizon: int) -> Floats:
        """The undiscounted return of an episode of at most `horizon` steps."""
        return np.take(self.values(policy, horizon=horizon), self.starts, axis=-1).mean(-1)
