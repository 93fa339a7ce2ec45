"""Our style of figures, which gives way to the user's."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import matplotlib
import numpy as np
import xarray
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from dd_rl.analysis.dataset.axes import depths_of, magnitudes, order_for_display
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
}
FOR_PRINT: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.linewidth": 0.6,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "axes.labelpad": 2,
    "axes.titlepad": 3,
    "legend.handlelength": 1.2,
    "legend.borderaxespad": 0.1,
    "lines.linewidth": 1.0,
    "lines.markersize": 2.5,
    "figure.constrained_layout.h_pad": 0.02,
    "figure.constrained_layout.w_pad": 0.035,
}
TRUETYPE: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42}  # conferences refuse the default Type 3
GREY = "#555555"
LONGEST_LEGEND = 12
_OKABE_ITO = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
_BY_DEPTH = ["Oranges", "Blues", "Greys", "Greens", "Purples"]
# Settings that make one look together. A user who sets any of a group has all of it left alone.
_SIZES = (
    *("font.size", "axes.titlesize", "axes.titleweight", "axes.labelsize"),
    *("xtick.labelsize", "ytick.labelsize", "legend.fontsize", "legend.title_fontsize"),
)
_PANEL = (
    *(f"axes.spines.{side}" for side in ("top", "right")),
    *("axes.grid", "grid.color", "grid.linewidth", "axes.axisbelow", "axes.facecolor", "axes.edgecolor"),
)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def is_set(*settings: Any) -> bool:
    """Whether any of these settings of matplotlib differs from its default."""
    return any(matplotlib.rcParams[each] != matplotlib.rcParamsDefault[each] for each in settings)


def has_own_sizes() -> bool:
    """Whether the user's style says how large text is."""
    return is_set(*_SIZES)


def unless_set(style: dict[Any, Any]) -> dict[Any, Any]:
    """The part of a style that the user has not decided."""
    decided = [each for group in (_SIZES, _PANEL) if is_set(*group) for each in group]
    return {name: value for name, value in style.items() if name not in decided and not is_set(name)}


def styled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Give our style to a function that draws a figure of its own."""

    @wraps(function)
    def in_style(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        with matplotlib.rc_context(unless_set(STYLE) | TRUETYPE):
            return function(*arguments, **keywords)

    return in_style


def quiet_colour() -> tuple[float, float, float, float]:
    """For captions and notes, on a background of any colour."""
    return to_rgba(matplotlib.rcParams["text.color"], 2 / 3)


class Palette(NamedTuple):
    """A colour-blind-safe colour and a name for each position on an axis, in the order for a legend."""

    title: str | None
    colours: dict[int, Any]
    names: list[str]

    @staticmethod
    def of(results: xarray.Dataset, axis: str | None) -> "Palette":
        """The user's colours if there are enough. Otherwise numbers and capacity get a scale."""
        cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
        own = cycle if is_set("axes.prop_cycle") else []
        if axis is None:
            return Palette(None, {0: [*own, *_OKABE_ITO][0]}, [""])
        labels, order = results[axis].values, order_for_display(results, axis).tolist()
        depths = depths_of(results, axis)
        scale: Any = [*_OKABE_ITO, matplotlib.rcParams["text.color"]]
        if len(own) >= len(labels):
            scale = own
        elif depths is not None and len(labels) <= LONGEST_LEGEND and len(set(depths)) <= len(_BY_DEPTH):
            scale = _by_depth(depths)
        elif magnitudes(results, axis) is not None or len(labels) > len(scale):
            # More is darker. The palest colours are hard to see, so only a long axis reaches them.
            shades = np.linspace(min(0.9, 0.4 + 0.1 * len(labels)), 0, len(labels))
            scale = matplotlib.colormaps[matplotlib.rcParams["image.cmap"]](shades)
        return Palette(
            None if axis in ("agent", "variant") else axis_label(results, axis),
            dict(zip(order, scale, strict=False)),
            [display_name(axis, label) for label in labels[order]],
        )


def _by_depth(depths: np.ndarray) -> list[Any]:
    """A hue for each depth, in which wider is darker."""
    _, counts = np.unique(depths, return_counts=True)
    return [
        matplotlib.colormaps[hue](shade)
        for hue, count in zip(_BY_DEPTH, counts, strict=False)
        for shade in (np.linspace(0.42, 0.84, count) if count > 1 else [0.65])
    ]


def spans_decades(values: np.ndarray) -> bool:
    """Whether the finite values read better on a logarithmic scale."""
    finite = values[np.isfinite(values)]
    return bool(finite.size and finite.min() > 0 and finite.max() > 8 * finite.min())


def _short(value: float, _: int) -> str:
    return f"{value / 1000:g}k" if 1e3 <= value < 1e6 else number(value)


def _room_for_ticks(axis: Axis) -> int:
    return int(np.clip(axis.get_tick_space(), 2, 5))


def number_ticks(axis: Axis) -> None:
    """A few plain numbers. Call it once the scale and the limits are set."""
    if axis.get_scale() == "log":
        room = _room_for_ticks(axis)
        low, high = sorted(axis.get_view_interval())
        with_threes = high < (200 if room == 5 else 20) * low
        axis.set_major_locator(LogLocator(subs=(1, 3) if with_threes else (1,), numticks=room + 1))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(_short))
    else:
        axis.set_major_locator(MaxNLocator(_room_for_ticks(axis), steps=[1, 2, 2.5, 5, 10]))


def count_ticks(axis: Axis) -> None:
    """Whole numbers, with thousands as k."""
    axis.set_major_locator(MaxNLocator(_room_for_ticks(axis), integer=True, steps=[1, 2, 5, 10]))
    if max(axis.get_view_interval()) >= (10_000 if _room_for_ticks(axis) > 3 else 2000):
        axis.set_major_formatter(EngFormatter(sep=""))
