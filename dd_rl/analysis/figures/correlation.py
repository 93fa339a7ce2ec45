"""Runs as points, one quantity against others."""

from collections.abc import Sequence

import numpy as np
import xarray
from matplotlib.figure import Figure, FigureBase

from dd_rl.analysis.dataset.states import with_states
from dd_rl.analysis.dataset.wording import outcome_label
from dd_rl.analysis.figures.frame import Frame, shared_title
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.figures.place import AxesOption, SizeOption, placed
from dd_rl.analysis.figures.style import Palette, number_ticks, spans_decades
from dd_rl.analysis.stats.correlation import association
from dd_rl.analysis.stats.runs import count_runs, outcome

_MOST_VECTOR_POINTS = 2000


def association_figure(
    results: xarray.Dataset,
    x: str | Sequence[str],
    y: str,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
) -> Figure:
    """Each run's `y` against its `x`, or against each of several, under what `association` finds.

    Args:
        results: A sweep's results, or any selection of their runs.
        x: The variable along the horizontal axis, or one for each panel.
        y: The variable along the vertical axis.
        ax: matplotlib `Axes` to draw in, one for each panel.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
    """
    with placed(ax, figure, size) as place:
        results = with_states(results)
        names = [x] if isinstance(x, str) else list(x)
        colour = Layout.of(results, by_capacity=True).colour
        palette, heights = Palette.of(results, colour), outcome(results, y)
        left_out = "they are left out"
        found = [association(results, name, y) for name in names]
        intervals = ", with 95% intervals over seeds" * any(each.low.notnull().any() for each in found)
        caption = (
            "Each point is a run. Spearman's correlation over all runs, and within runs that differ only in "
            f"seed{intervals}. {count_runs(results).note(left_out, left_out)}"
        )
        drawn, (panels,) = Frame(
            shared_title(results),
            [_findings(each) for each in found],
            [[outcome_label(results, y)] * len(names)],
            [outcome_label(results, name) for name in names],
            caption,
            palette,
            share_x=False,
            plain_titles=True,
        ).build(place)

        def by_colour(values: xarray.DataArray) -> np.ndarray:
            ordered = values.broadcast_like(heights).transpose(*filter(None, [colour]), *set_aside)
            return ordered.values.reshape(len(palette.colours), -1)

        set_aside = [each for each in heights.dims if each != colour]
        for axes, name in zip(panels, names, strict=True):
            places = outcome(results, name)
            for index, each in palette.colours.items():
                points = by_colour(places)[index], by_colour(heights)[index]
                dense = heights.size > _MOST_VECTOR_POINTS
                axes.plot(*points, "o", color=each, alpha=0.7, markeredgewidth=0, rasterized=dense)
            if spans_decades(places.values):
                axes.set_xscale("log")
            number_ticks(axes.xaxis)
            if spans_decades(heights.values):
                axes.set_yscale("log")
            number_ticks(axes.yaxis)
        return drawn


def _findings(found: xarray.Dataset) -> str:
    lines = []
    for scope, estimate, low, high in zip(
        ("all", "within"), found.estimate.values, found.low.values, found.high.values, strict=True
    ):
        interval = "" if np.isnan(low) else f" [{low:z.2f},\u00a0{high:z.2f}]"
        lines.append(f"{scope} undefined" if np.isnan(estimate) else f"{scope} {estimate:z.2f}{interval}")
    return "\n".join(lines).replace("-", "−")
