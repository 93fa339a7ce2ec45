"""JAX's CUDA plug-in on a machine with no GPU, where the extra `compile-cuda` puts it."""

import ctypes
import os
import sys
from importlib.util import find_spec
from types import ModuleType

_VERSIONS = (12, 13)
_hidden: set[str] = set()


def is_installed() -> bool:
    """Whether there is one, hidden or not."""
    return bool(_hidden) or any(find_spec(f"jax_cuda{version}_plugin") for version in _VERSIONS)


def hide_if_unusable() -> None:
    """Without NVIDIA's driver, JAX would spend a second on the plug-in, and then print a traceback.

    A user who has named JAX's platforms gets no traceback, and may want the plug-in.
    """
    platforms = (
        sys.modules["jax"].config.jax_platforms if "jax" in sys.modules else os.getenv("JAX_PLATFORMS")
    )
    if platforms or _hidden or not is_installed():
        return
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        empty = ModuleType("hidden_cuda_plugin")
        vars(empty)["initialize"] = lambda: None
        for version in _VERSIONS:
            for name in {f"jax_cuda{version}_plugin", f"jax_plugins.xla_cuda{version}"} - sys.modules.keys():
                sys.modules[name] = empty
                _hidden.add(name)


def show() -> None:
    """Undo `hide_if_unusable`, before JAX is imported."""
    while _hidden:
        del sys.modules[_hidden.pop()]
