"""Scaling observations by their running mean and variance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

_CLIP = 10.0


class Normalizer(NamedTuple):
    mean: jax.Array
    variance: jax.Array
    seen: jax.Array

    @staticmethod
    def identity(shape: tuple[int, ...]) -> "Normalizer":
        return Normalizer(jnp.zeros(shape), jnp.ones(shape), jnp.float32(0))

    def __call__(self, observations: jax.Array) -> jax.Array:
        return jnp.clip((observations - self.mean) * jax.lax.rsqrt(self.variance + 1e-8), -_CLIP, _CLIP)

    def including(self, observations: jax.Array) -> "Normalizer":
        """The moments of everything seen so far together with `observations`."""
        rows = observations.reshape(-1, *self.mean.shape).astype(jnp.float32)
        seen = self.seen + len(rows)
        share, shift = len(rows) / seen, rows.mean(0) - self.mean
        variance = self.variance + share * (rows.var(0) - self.variance + (1 - share) * shift**2)
        return Normalizer(self.mean + share * shift, variance, seen)
