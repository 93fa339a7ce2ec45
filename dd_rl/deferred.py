"""Libraries that are imported on first use.

Settings live beside the code that they configure, and checking them must not wait for JAX.
lazy-loader cannot do this: for a submodule such as `jax.numpy` it imports the parent at once.
"""

import builtins
import importlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

__all__ = ["chex", "deferring", "gymnasium", "jax", "jnp", "nn", "optax"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module), name)


@contextmanager
def deferring(package: str, modules: Collection[str]) -> Iterator[None]:
    """Meanwhile, a library's own `import` statements give it stand-ins, which import on first use.

    Args:
        package: The library. All other code imports as usual.
        modules: Those to put off, each as "a" or "a.b". It must write `import a.b as c` or `from a import b`.
    """
    usual = builtins.__import__

    def put_off(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        wanted = f"{name}.{'.'.join(fromlist)}" if fromlist else name
        if (
            level
            or wanted not in modules
            or not (globals or {}).get("__name__", "").startswith(f"{package}.")
        ):
            return usual(name, globals, locals, fromlist, level)
        child = wanted.partition(".")[2]
        return SimpleNamespace(**{child: _Deferred(wanted)}) if child else _Deferred(wanted)

    builtins.__import__ = put_off
    try:
        yield
    finally:
        builtins.__import__ = usual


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
