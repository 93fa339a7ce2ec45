"""Regenerative regularisation (Kumar and others, 2023)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dd_rl.deferred import jax, optax
from dd_rl.interventions.base import Intervention, Update
from dd_rl.settings import NonNegative


class L2Init(Intervention):
    """Penalises the squared distance of the parameters from their first values.

    Args:
        coefficient: The penalty's weight in the loss.
    """

    coefficient: NonNegative = 1e-3

    def memory_from(self, params: Mapping[str, Any]) -> Any:
        return params

    def penalty(self, update: Update, memory: Any) -> tuple[jax.Array, Any]:
        return self.coefficient * optax.tree.norm(optax.tree.sub(update.params, memory), squared=True), memory
