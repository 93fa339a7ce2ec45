"""Environments that are lookups in an MDP's tables, and so can be solved exactly."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import Environment, Outcome
from dd_rl.envs.mdp import MDP
from dd_rl.spaces import Discrete, Spaces


def _look_up(table: np.ndarray, index: jax.Array) -> jax.Array:
    return jnp.asarray(table.ravel()).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class FiniteEnvironment(Environment):
    """The state is (position, time), and the observation is the position."""

    @abstractmethod
    def mdp(self) -> MDP: ...

    def tries_every_action(self) -> bool:
        """Whether tabular agents should learn from a try of every action at each step."""
        return False

    def spaces(self) -> Spaces:
        states, actions, _ = self.mdp().next_state.shape
        return Spaces(Discrete(states), Discrete(actions), self.mdp().allowed)

    def state_at(self, position: jax.Array) -> jax.Array:
        return jnp.stack([position, jnp.int32(0)])

    def reset(self, words: jax.Array) -> tuple[jax.Array, jax.Array]:
        starts = self.mdp().starts
        position = _look_up(starts, noise.below(words[1], len(starts)))
        return self.state_at(position), position

    def move(self, state: jax.Array, action: jax.Array, words: jax.Array) -> Outcome:
        mdp = self.mdp()
        _, actions, outcomes = mdp.next_state.shape
        entry = (state[0] * actions + action) * outcomes + noise.below(words[0], outcomes)
        position, time = _look_up(mdp.next_state, entry), state[1] + 1
        reward, terminated = _look_up(mdp.reward.astype(np.float32), entry), _look_up(mdp.terminal, position)
        return Outcome(jnp.stack([position, time]), position, reward, terminated, time >= self.time_limit())
