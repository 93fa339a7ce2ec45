"""Policies: distributions over actions, with any leading batch axes.

Each samples from uniform numbers, so the engine can draw those for many steps at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dd_rl.deferred import jax, jnp

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_NODES, _WEIGHTS = (each.astype(np.float32) for each in np.polynomial.hermite_e.hermegauss(24))
_FEW_ACTIONS = 16


class Distribution(Protocol):
    def sample(self, uniforms: jax.Array) -> jax.Array: ...

    def entropy(self) -> jax.Array: ...

    def greedy(self) -> Distribution:
        """The same policy, without its exploration."""

    def kl(self, other: Any) -> jax.Array:
        """The Kullback-Leibler divergence of `other`, a distribution of the same kind, from this one."""


def pick(values: jax.Array, action: jax.Array) -> jax.Array:
    """Each row's value for its action. Unlike indexing, its gradient needs no scatter."""
    return jnp.where(action[..., None] == jnp.arange(values.shape[-1]), values, 0).sum(-1)


def first_best(values: jax.Array) -> jax.Array:
    """`argmax` over actions, as two plain reductions, which XLA vectorises."""
    actions = values.shape[-1]
    return jnp.where(values == values.max(-1, keepdims=True), jnp.arange(actions), actions - 1).min(-1)


def mean_change(
    new: jax.Array, old: jax.Array, size: Callable[..., jax.Array] = abs, counts: Any = 1
) -> jax.Array:
    """The mean size of the differences between two sets of values, over the actions that exist.

    Args:
        new: One set.
        old: The other, which is -inf for an action that does not exist.
        size: Of a difference.
        counts: How many times each value counts.
    """
    exists = old != -jnp.inf
    sizes = size(jnp.where(exists, new, 0) - jnp.where(exists, old, 0))
    return (counts * sizes).sum() / (counts * exists).sum()


def running_sum(values: jax.Array) -> jax.Array:
    """`cumsum` over actions. With few, this is one small kernel, where that is several."""
    if (actions := values.shape[-1]) > _FEW_ACTIONS:
        return values.cumsum(-1)
    return jnp.where(np.tri(actions, dtype=bool), values[..., None, :], 0).sum(-1)


def normal(uniforms: jax.Array) -> jax.Array:
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniforms - 1)


@dataclass(frozen=True)
class Categorical:
    """A logit or a value of -inf marks an action that the state lacks."""

    probabilities: jax.Array
    log_probabilities: jax.Array

    @classmethod
    def from_logits(cls, logits: jax.Array) -> Categorical:
        # One exponential serves both, and sampling does not wait for the logarithm.
        shifted = logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True))
        weights = jnp.exp(shifted)
        total = weights.sum(-1, keepdims=True)
        return cls(weights / total, shifted - jnp.log(total))

    @classmethod
    def epsilon_greedy(cls, values: jax.Array, epsilon: jax.Array | float) -> Categorical:
        """Greedy with ties split evenly; with probability `epsilon`, any action."""

        def evenly(chosen: jax.Array) -> jax.Array:
            return chosen / chosen.sum(-1, keepdims=True)

        best = values == values.max(-1, keepdims=True)
        probabilities = (1 - epsilon) * evenly(best) + epsilon * evenly(values > -jnp.inf)
        return cls(probabilities, jnp.log(probabilities))

    def sample(self, uniforms: jax.Array) -> jax.Array:
        """Invert the cumulative distribution at `uniforms[..., 0]`."""
        actions = self.probabilities.shape[-1]
        cumulative = running_sum(self.probabilities)
        # Scaling by the total keeps a rounding error from picking an impossible last action.
        reached = (cumulative >= uniforms * cumulative[..., -1:]) & (self.probabilities > 0)
        return jnp.where(reached, jnp.arange(actions, dtype=jnp.int32), actions - 1).min(-1)

    def log_probability(self, action: jax.Array) -> jax.Array:
        return pick(self.log_probabilities, action)

    def entropy(self) -> jax.Array:
        return -(self.probabilities * jnp.where(self.probabilities == 0, 0, self.log_probabilities)).sum(-1)

    def kl(self, other: Categorical) -> jax.Array:
        # Summing p (e^d - 1 - d) rather than -p d keeps a tiny divergence accurate, and never negative.
        mine, theirs = (
            jnp.where(self.log_probabilities == -jnp.inf, 0, each.log_probabilities) for each in (self, other)
        )
        change = theirs - mine
        gained = jnp.where(
            change < 1,
            self.probabilities * jnp.expm1(jnp.minimum(change, 1)),
            other.probabilities - self.probabilities,
        )
        return (gained - self.probabilities * change).sum(-1)

    def greedy(self) -> Categorical:
        return Categorical.epsilon_greedy(self.log_probabilities, 0.0)


@dataclass(frozen=True)
class Gaussian:
    """Independent normal components along the last axis."""

    mean: jax.Array
    log_std: jax.Array

    def sample(self, uniforms: jax.Array) -> jax.Array:
        return self.mean + jnp.exp(self.log_std) * normal(uniforms)

    def log_probability(self, action: jax.Array) -> jax.Array:
        deviation = (action - self.mean) * jnp.exp(-self.log_std)
        return -(0.5 * deviation**2 + self.log_std + _HALF_LOG_TWO_PI).sum(-1)

    def entropy(self) -> jax.Array:
        return jnp.broadcast_to(self.log_std + 0.5 + _HALF_LOG_TWO_PI, self.mean.shape).sum(-1)

    def kl(self, other: Gaussian) -> jax.Array:
        log_ratio = 2 * (self.log_std - other.log_std)
        deviation = (self.mean - other.mean) * jnp.exp(-other.log_std)
        return 0.5 * (jnp.expm1(log_ratio) - log_ratio + deviation**2).sum(-1)

    def greedy(self) -> Gaussian:
        return Gaussian(self.mean, jnp.full_like(self.log_std, -jnp.inf))


@dataclass(frozen=True)
class ClippedGaussian:
    """A Gaussian's samples, clipped to ±1; or, where `uniform` holds, the uniform distribution there."""

    inner: Gaussian
    uniform: jax.Array | bool = False

    def sample(self, uniforms: jax.Array) -> jax.Array:
        return jnp.where(self.uniform, 2 * uniforms - 1, self.inner.sample(uniforms).clip(-1, 1))

    def entropy(self) -> jax.Array:
        """Before the clipping."""
        return jnp.where(self.uniform, self.inner.mean.shape[-1] * math.log(2), self.inner.entropy())

    def kl(self, other: ClippedGaussian) -> jax.Array:
        return self.inner.kl(other.inner)

    def greedy(self) -> ClippedGaussian:
        return ClippedGaussian(self.inner.greedy())


def _log_tanh_slope(x: jax.Array) -> jax.Array:
    return 2 * (math.log(2) - x - jax.nn.softplus(-2 * x))


@dataclass(frozen=True)
class SquashedGaussian:
    """The tanh of a Gaussian; or, where `uniform` holds, the uniform distribution on the same cube."""

    inner: Gaussian
    uniform: jax.Array | bool = False

    def sample(self, uniforms: jax.Array) -> jax.Array:
        return jnp.where(self.uniform, 2 * uniforms - 1, jnp.tanh(self.inner.sample(uniforms)))

    def sample_with_log_probability(self, uniforms: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A reparameterised sample of the squashed Gaussian."""
        deviation, log_std = normal(uniforms), self.inner.log_std
        x = self.inner.mean + jnp.exp(log_std) * deviation
        return jnp.tanh(x), -(0.5 * deviation**2 + log_std + _HALF_LOG_TWO_PI + _log_tanh_slope(x)).sum(-1)

    def entropy(self) -> jax.Array:
        """By Gauss-Hermite quadrature, since it has no closed form."""
        points = self.inner.mean[..., None] + jnp.exp(self.inner.log_std)[..., None] * _NODES
        squashing = (_log_tanh_slope(points) * (_WEIGHTS / _WEIGHTS.sum())).sum((-2, -1))
        return jnp.where(
            self.uniform, self.inner.mean.shape[-1] * math.log(2), self.inner.entropy() + squashing
        )

    def kl(self, other: SquashedGaussian) -> jax.Array:
        return self.inner.kl(other.inner)  # squashing both alike leaves it unchanged

    def greedy(self) -> SquashedGaussian:
        return SquashedGaussian(self.inner.greedy())
