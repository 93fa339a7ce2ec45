"""The one style of all figures."""

from typing import Any, NamedTuple

import matplotlib
import numpy as np
import xarray
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from dd_rl.analysis.dataset.axes import magnitudes, order_of
from dd_rl.analysis.dataset.wording import axis_label, display_name, number

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # finding a title's place takes as long as drawing its panel
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.6,
    "axes.axisbelow": True,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # journals refuse the default Type 3 fonts
    "text.parse_math": False,  # a `$` in a user's label is a dollar sign
}
GREY = "#555555"
_OKABE_ITO = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]

styled = matplotlib.rc_context(STYLE)


class Palette(NamedTuple):
    """A colour-blind-safe colour and a name for each position on an axis, in the order for a legend."""

    title: str | None
    colours: dict[int, Any]
    names: list[str]

    @staticmethod
    def of(results: xarray.Dataset, axis: str | None) -> "Palette":
        """Capacity and numbers get an ordered scale, on which more is darker."""
        if axis is None:
            return Palette(None, {0: _OKABE_ITO[0]}, [""])
        labels, sizes = results[axis].values, magnitudes(results, axis)
        order = order_of(results, axis).tolist()
        scale: Any = _OKABE_ITO
        if sizes is not None or len(labels) > len(_OKABE_ITO):
            # The palest colours are hard to see, so only a long axis reaches them.
            scale = matplotlib.colormaps["viridis"](
                np.linspace(min(0.9, 0.4 + 0.1 * len(labels)), 0, len(labels))
            )
        return Palette(
            None if axis in ("agent", "variant") else axis_label(results, axis),
            dict(zip(order, scale, strict=False)),
            [display_name(axis, label) for label in labels[order]],
        )


def spans_decades(values: np.ndarray) -> bool:
    """Whether the finite values read better on a logarithmic scale."""
    finite = values[np.isfinite(values)]
    return bool(finite.size and finite.min() > 0 and finite.max() > 8 * finite.min())


def _short(value: float, _: int) -> str:
    return f"{value / 1000:g}k" if 1e3 <= value < 1e6 else number(value)


def number_ticks(axis: Axis) -> None:
    """A few plain numbers. Call it once the scale and the limits are set."""
    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 200 * low else (1,), numticks=6))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(_short))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))


def count_ticks(axis: Axis) -> None:
    """Whole numbers, with thousands as k."""
    axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    if max(axis.get_view_interval()) >= 10_000:
        axis.set_major_formatter(EngFormatter(sep=""))
