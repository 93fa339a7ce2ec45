"""All that differs between CPU, GPU and TPU. No other package asks which device it is on."""

from dd_rl.backends.accelerator import Accelerator
from dd_rl.backends.base import Backend, WaveLimits
from dd_rl.backends.cpu import CPU
from dd_rl.deferred import jax

__all__ = ["CPU", "Accelerator", "Backend", "WaveLimits", "backend", "stand_in"]

_stand_in: Backend | None = None


def backend() -> Backend:
    """The one for JAX's default devices. Asking starts them."""
    if _stand_in is not None:
        return _stand_in
    platform = jax.default_backend()
    return CPU() if platform == "cpu" else Accelerator(platform)


def stand_in(other: Backend) -> None:
    """From now on, plan and trace for `other`, whatever JAX's devices are."""
    global _stand_in
    _stand_in = other
