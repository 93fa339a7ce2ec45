"""Sweeps of deep reinforcement learning agents, run as one batched JAX program."""

import lazy_loader

# Names load on first use, so that opening results never pays for importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
