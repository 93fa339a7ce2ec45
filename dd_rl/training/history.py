"""Earlier versions of a run's networks, kept only from the updates that a measurement will look back to."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dd_rl.networks.model import Params
from dd_rl.settings import divide_up
from dd_rl.sweep import Setup
from dd_rl.training.lanes import select


class History(NamedTuple):
    """A ring of views. An update's number counts from the clock, and may wrap around."""

    views: Params
    numbers: jax.Array
    written: jax.Array

    @staticmethod
    def empty(setup: Setup, view: Params) -> "History":
        experience, span = setup.experience, max(setup.lags) + 1
        between_measurements = max(1, setup.probe_every // experience.stride) * experience.updates
        size = min(span, len(setup.lags) * divide_up(span, between_measurements))
        views = jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape)), view)
        return History(views, jnp.zeros(size, jnp.int32), jnp.int32(0))

    def after_update(
        self, setup: Setup, live: jax.Array, clock: jax.Array, index: Any, view: Any
    ) -> "History":
        """Keep `view()`, if update `index` of iteration `clock` is some lag before a measurement."""
        stride, updates, period = setup.experience.stride, setup.experience.updates, setup.probe_every
        iterations, rest = jnp.divmod(index + 1 + np.array(setup.lags, np.int32), updates)
        measured = (clock * stride % period + iterations * stride) % period < stride

        def kept() -> History:
            def put(ring: jax.Array, new: jax.Array) -> jax.Array:
                slot = self.written % len(ring)
                return ring.at[slot].set(select(live, new, ring[slot]))

            views, numbers = jax.tree.map(put, self[:2], (view(), clock * updates + index + 1))
            return History(views, numbers, self.written + live)

        return jax.lax.cond((measured & (rest == 0)).any(), kept, lambda: self)

    def forgotten(self, condition: jax.Array) -> "History":
        """After a change that is no counted update, which churn should not be blamed for."""
        return self._replace(written=jnp.where(condition, 0, self.written))

    def recall(self, setup: Setup, steps: jax.Array) -> tuple[Params, jax.Array]:
        """The views `[lag]` from before step `steps`, and which of them were kept."""
        experience = setup.experience
        wanted = steps // experience.stride * experience.updates - np.array(setup.lags, np.int32)
        found = (self.numbers == wanted[:, None]) & (jnp.arange(len(self.numbers)) < self.written)
        return jax.tree.map(lambda ring: ring[found.argmax(-1)], self.views), found.any(-1)
