"""Statistics and figures from a results dataset. Nothing here imports JAX."""

import lazy_loader

# Names load on first use, so that a table never waits for matplotlib, nor a figure for SciPy's solvers.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
