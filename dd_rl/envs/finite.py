"""Environments that are lookups in an MDP's tables, and so can be solved exactly."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import Outcome, Solver, look_up
from dd_rl.envs.mdp import MDP
from dd_rl.envs.solvable import Solvable, fixed_point
from dd_rl.spaces import Discrete, Spaces


class FiniteEnvironment(Solvable):
    """The state is (position, time), and the observation is the position."""

    @abstractmethod
    def mdp(self) -> MDP: ...

    def tries_every_action(self) -> bool:
        """Whether tabular agents should learn from a try of every action at each step."""
        return False

    def spaces(self) -> Spaces:
        states, actions, _ = self.mdp().next_state.shape
        return Spaces(Discrete(states), Discrete(actions), self.mdp().allowed)

    def all_observations(self) -> np.ndarray:
        return self.mdp().live_states

    def solver(self) -> Solver:
        return self

    def exact_returns(self, policies: np.ndarray) -> np.ndarray:
        return self.mdp().expected_return(policies, self.time_limit())

    def exact_values(self, policies: np.ndarray, gammas: np.ndarray) -> np.ndarray:
        values = self.mdp().discounted_values(policies, gammas, self.time_limit())
        return values[:, self.mdp().live_states].mean(-1)

    def state_at(self, position: jax.Array) -> jax.Array:
        return jnp.stack([position, jnp.int32(0)])

    def reset(self, random_bits: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self._one_of(self.mdp().starts, random_bits)

    def any_state(self, random_bits: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self._one_of(self.mdp().live_states, random_bits)

    def _one_of(self, positions: np.ndarray, random_bits: jax.Array) -> tuple[jax.Array, jax.Array]:
        position = look_up(positions, noise.below(random_bits[1], len(positions)))
        return self.state_at(position), position

    def move(self, state: jax.Array, action: jax.Array, random_bits: jax.Array) -> Outcome:
        mdp = self.mdp()
        _, actions, outcomes = mdp.next_state.shape
        entry = (state[0] * actions + action) * outcomes + noise.below(random_bits[0], outcomes)
        position, time = look_up(mdp.next_state, entry), state[1] + 1
        reward, terminated = look_up(mdp.reward.astype(np.float32), entry), look_up(mdp.terminal, position)
        return Outcome(jnp.stack([position, time]), position, reward, terminated, time >= self.time_limit())

    def exact_targets(
        self, states: jax.Array, actions: jax.Array, random_bits: jax.Array, gamma: float
    ) -> jax.Array:
        # `MDP.values` cannot serve: here the discount is a traced number.
        mdp = self.mdp()
        allowed = np.array(mdp.allowed or True)

        def action_values(values: jax.Array) -> jax.Array:
            onward = jnp.where(mdp.terminal, 0, gamma * values)[mdp.next_state]
            return mdp.reward.mean(-1).astype(np.float32) + onward.mean(-1)

        def backup(values: jax.Array) -> jax.Array:
            return jnp.where(allowed, action_values(values), -jnp.inf).max(-1)

        return action_values(fixed_point(backup, jnp.zeros(len(mdp.terminal))))[states[:, 0], actions]
