"""Optimisers: the `[optimizer]` table, and the optax transformation that it describes."""

from dd_rl.optimizers.table import Optimizer
from dd_rl.optimizers.transformations import map_layers

__all__ = ["Optimizer", "map_layers"]
