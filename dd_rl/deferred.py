"""Libraries that are imported on first use.

Settings live beside the code that they configure, and checking them must not wait for JAX.
lazy-loader cannot do this: for a submodule such as `jax.numpy` it imports the parent at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["chex", "gymnasium", "jax", "jnp", "nn", "optax"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module), name)


if TYPE_CHECKING:
    import chex
    import flax.linen as nn
    import gymnasium
    import jax
    import jax.numpy as jnp
    import optax
else:
    chex, jax, jnp, nn, optax = map(_Deferred, ("chex", "jax", "jax.numpy", "flax.linen", "optax"))
    gymnasium = _Deferred("gymnasium")
