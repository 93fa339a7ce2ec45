"""Which of a sweep's axes a figure shows by colour, and which by column."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import xarray

from dd_rl.analysis.dataset.axes import is_capacity, is_environment, order_for_display, varying_axes
from dd_rl.errors import InputError

MAX_COLUMNS = 5


class Layout(NamedTuple):
    colour: str | None
    column: str | None
    others: list[str]  # which one figure cannot show

    @staticmethod
    def of(results: xarray.Dataset, by_capacity: bool = False, without: Collection[str] = ()) -> "Layout":
        """Colour goes to an axis too long for columns, else to interventions.

        Failing those it goes to agents, or to capacity if `by_capacity`.
        """
        varying = [each for each in varying_axes(results) if each not in without]
        capacity = [each for each in varying if is_capacity(results, each)]
        preferred = ["interventions", *([*capacity, "agent"] if by_capacity else ["agent", *capacity])]
        # Environments differ in scale, so they never share a panel.
        candidates = [
            each
            for each in (*preferred, *reversed(varying))
            if each in varying and not is_environment(results, each)
        ]
        colour = max(candidates, key=lambda each: results.sizes[each] > MAX_COLUMNS, default=None)
        columns = dict.fromkeys([*capacity, *varying] if colour == "interventions" else varying)
        return Layout.by_column([each for each in columns if each != colour], results)._replace(colour=colour)

    @staticmethod
    def by_column(axes: Sequence[str], results: xarray.Dataset) -> "Layout":
        """No colour, and columns for the first of these axes that is short enough."""
        column = next((each for each in axes if results.sizes[each] <= MAX_COLUMNS), None)
        return Layout(None, column, [each for each in axes if each != column])

    def complete(self) -> "Layout":
        """This layout, if one figure can show it."""
        if self.others:
            raise InputError(f"select one value of {', '.join(self.others)} first, with results.sel(...)")
        return self

    def column_order(self, results: xarray.Dataset) -> np.ndarray:
        """The positions on the column's axis, from left to right."""
        if self.column and is_capacity(results, self.column):
            return order_for_display(results, self.column)
        return np.arange(results.sizes[self.column] if self.column else 1)

    def arranged(self, values: xarray.DataArray, *inner: str) -> np.ndarray:
        """The values as [column, colour, *inner]. Any other dimension has one label."""
        order = [self.column, self.colour, *inner]
        shape = [values.sizes[each] if each else 1 for each in order]
        return values.transpose(*filter(None, order), ...).values.reshape(shape)
