"""Policies: distributions over actions, with any leading batch axes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dd_rl.deferred import jax, jnp


def pick(values: jax.Array, action: jax.Array) -> jax.Array:
    """Each row's value for its action. Unlike indexing, its gradient needs no scatter."""
    return jnp.where(action[..., None] == jnp.arange(values.shape[-1]), values, 0).sum(-1)


@dataclass(frozen=True)
class Categorical:
    probabilities: jax.Array
    log_probabilities: jax.Array

    @classmethod
    def from_logits(cls, logits: jax.Array) -> Categorical:
        log_probabilities = jax.nn.log_softmax(logits)
        return cls(jnp.exp(log_probabilities), log_probabilities)

    @classmethod
    def epsilon_greedy(cls, values: jax.Array, epsilon: jax.Array | float) -> Categorical:
        """Greedy with ties split evenly; with probability `epsilon`, any action."""
        best = values == values.max(-1, keepdims=True)
        probabilities = (1 - epsilon) * best / best.sum(-1, keepdims=True) + epsilon / values.shape[-1]
        return cls(probabilities, jnp.log(probabilities))

    def sample(self, uniforms: jax.Array) -> jax.Array:
        """Invert the cumulative distribution at `uniforms[..., 0]`."""
        actions = self.probabilities.shape[-1]
        cumulative = jnp.where(np.tri(actions, dtype=bool), self.probabilities[..., None, :], 0).sum(-1)
        # Scaling by the total keeps a rounding error from picking an impossible last action.
        return (cumulative < uniforms * cumulative[..., -1:]).sum(-1, dtype=jnp.int32)

    def log_probability(self, action: jax.Array) -> jax.Array:
        return pick(self.log_probabilities, action)

    def entropy(self) -> jax.Array:
        return -(self.probabilities * jnp.where(self.probabilities == 0, 0, self.log_probabilities)).sum(-1)
