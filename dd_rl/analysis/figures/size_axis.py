"""The horizontal axis of a figure along capacity, or along the amount of data."""

import numpy as np
import xarray
from matplotlib.axes import Axes

from dd_rl.analysis.dataset.axes import depths_of, is_capacity, magnitudes, order_for_display
from dd_rl.analysis.dataset.wording import axis_label, display_name
from dd_rl.analysis.figures.lettering import LETTER, fitted, inches_of, keep_literal, letter_of, width_of


class SizeAxis:
    """Where the labels stand: on a logarithmic scale, or evenly with the networks of each depth together."""

    def __init__(self, results: xarray.Dataset, along: str) -> None:
        sizes, depths = magnitudes(results, along), depths_of(results, along)
        self._along, self.order = along, order_for_display(results, along)
        self.places = np.argsort(self.order).astype(float)
        self.boundaries: list[float] = []  # between depths
        if depths is not None:
            self.boundaries = (np.flatnonzero(np.diff(depths[self.order])) + 0.5).tolist()
        # Equal sizes would hide each other, and zero has no logarithm.
        elif sizes is not None and sizes.min() > 0 and len(set(sizes)) == len(sizes):
            self.places = np.log10(sizes)
        self._names = fitted([display_name(along, label) for label in results[along].values], 24)
        self.label = axis_label(results, along)
        longest = max(map(width_of, self._names))
        self._slanted = longest > 6
        self.room = 0.045 * longest if self._slanted else 0.0
        if is_capacity(results, along):
            counts = results.parameters.transpose(along, ...).values.reshape(len(self.places), -1)
            tells_more = list(map(str, counts[:, 0])) != self._names
            if tells_more and (counts == counts[:, :1]).all() and not self._slanted:
                pairs = zip(self._names, counts[:, 0], strict=True)
                self._names = [f"{name}\n{_thousands(count)}" for name, count in pairs]
                self.label, self.room = f"{self.label} (parameters below)", 0.15

    def as_lines(self, values: xarray.Dataset) -> xarray.Dataset:
        """The values by their places from left to right, with a gap between depths."""
        placed = values.assign_coords({self._along: self.places})
        if not self.boundaries:
            return placed
        return placed.reindex({self._along: np.sort([*self.places, *self.boundaries])})

    def mark(self, axes: Axes) -> None:
        """Tick as many labels as fit."""
        letters, scale = max(map(width_of, self._names)), letter_of("xtick.labelsize") / LETTER
        inches = scale * (0.24 if self._slanted else 0.1 + 0.08 * letters)
        apart = inches / inches_of(axes)[0] * np.ptp(axes.get_xlim())
        shown = [self.order[0]]
        for index in self.order:
            if self.places[index] - self.places[shown[-1]] >= apart:
                shown.append(index)
        axes.set_xticks(self.places[shown], [self._names[each] for each in shown])
        keep_literal(*axes.get_xticklabels())
        if self._slanted:
            axes.tick_params("x", labelrotation=35)
            for text in axes.get_xticklabels():
                text.set(horizontalalignment="right", rotation_mode="anchor")


def _thousands(count: int) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if count >= 0.995 * size:
            return f"{float(f'{count / size:.2g}'):g}{suffix}"
    return str(count)
