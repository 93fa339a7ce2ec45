"""Which of a sweep's axes a figure shows by colour, and which by column."""

import json
from typing import NamedTuple

import xarray

from dd_rl.analysis.style import CAPACITY

_MAX_COLUMNS = 4


def is_environment(results: xarray.Dataset, axis: str | None) -> bool:
    if axis == "name":
        return "env.name" in json.loads(results.attrs.get("sweep", "{}")).get("grid", ())
    return axis in ("env", "env.name")


class Layout(NamedTuple):
    colour: str
    column: str | None
    others: list[str]  # which one figure cannot show

    @staticmethod
    def of(results: xarray.Dataset, by_capacity: bool) -> "Layout":
        """Colour goes to an axis too long for columns; else to agents, or to capacity if `by_capacity`."""
        varying = [str(each) for each in results.diverged.dims if each != "seed" and results.sizes[each] > 1]
        preferred = (*CAPACITY, "agent") if by_capacity else ("agent", *CAPACITY)
        # Environments differ in scale, so they never share a panel.
        candidates = [
            each
            for each in (*preferred, *reversed(varying))
            if each in varying and not is_environment(results, each)
        ]
        colour = max(candidates, key=lambda each: results.sizes[each] > _MAX_COLUMNS, default="agent")
        column = next(
            (each for each in varying if each != colour and results.sizes[each] <= _MAX_COLUMNS), None
        )
        return Layout(colour, column, [each for each in varying if each not in (colour, column)])
