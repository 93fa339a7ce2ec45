"""Which of a layer's units have all but stopped firing."""

from __future__ import annotations

from dd_rl.deferred import jax, jnp


def dormant_units(outputs: jax.Array, real: jax.Array, threshold: float) -> jax.Array:
    """Flags `[unit]`.

    Args:
        outputs: The layer's, `[row, unit]`.
        real: False for the units that are only padding.
        threshold: A unit is dormant if its mean |output| is at most this times the layer's.
    """
    strength = jnp.abs(outputs).mean(0)
    return real & (strength * real.sum() <= threshold * strength.sum())
