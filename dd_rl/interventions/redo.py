"""Recycling dormant units (Sokar and others, 2023)."""

from __future__ import annotations

from typing import Any

from dd_rl.agents.base import BatchSize
from dd_rl.deferred import jnp
from dd_rl.interventions.base import Change, Intervention, Moment
from dd_rl.networks.dormancy import dormant_units
from dd_rl.settings import Count, NonNegative


class ReDo(Intervention):
    """Redraws the weights into each dormant unit, and zeroes those out of it.

    Args:
        every: Steps between the recyclings.
        threshold: A unit is dormant if its mean |output| is at most this times its layer's.
        batch_size: The recent states on which that is measured.
    """

    every: Count = 1000
    threshold: NonNegative = 0.025
    batch_size: BatchSize = 256

    def period(self) -> int:
        return self.every

    def recent_rows(self) -> int:
        return self.batch_size

    def act(self, run: Moment) -> Change:
        params: dict[str, Any] = {}
        cleared: dict[str, Any] = {}

        def overwrite(name: str, masks: Any, values: Any) -> None:
            for layer, arrays in masks.items():
                own = params.setdefault(name, {}).setdefault(layer, dict(run.params[name][layer]))
                touched = cleared.setdefault(name, {}).setdefault(layer, {})
                for array, mask in arrays.items():
                    own[array] = jnp.where(mask, 0 if values is None else values[layer][array], own[array])
                    touched[array] = mask | touched.get(array, False)

        for name in run.heads:
            layers = [
                (units, dormant_units(units.outputs, units.real, self.threshold))
                for units in run.units(name, run.recent)
            ]
            for units, dormant in layers:
                overwrite(name, units.incoming(dormant), run.fresh_params[name])
            # Second, so that a weight between two dormant units is zero.
            for units, dormant in layers:
                overwrite(name, units.outgoing(dormant), None)
        return Change(params, cleared)
