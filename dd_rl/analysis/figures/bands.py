"""Figures whose panels hold lines with shaded intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dd_rl.analysis.dataset.axes import is_environment
from dd_rl.analysis.figures.frame import Frame, column_titles, note_empty, shared_title
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.figures.lettering import drawable
from dd_rl.analysis.figures.place import Place
from dd_rl.analysis.figures.style import Palette, number_ticks, spans_decades

_MOST_MARKERS = 30


@dataclass(frozen=True)
class Row:
    """One row of panels. Each band has an `estimate`, `low` and `high`; a second one is dashed."""

    label: str | Sequence[str]  # or one for each column
    bands: Sequence[xarray.Dataset]
    may_be_log: bool = False


def band_figure(
    results: xarray.Dataset,
    layout: Layout,
    rows: Sequence[Row],
    along: str,
    x_label: str,
    caption: str,
    place: Place,
    markers: bool = False,
    extra_below: float = 0.0,
) -> tuple[Figure, np.ndarray, Palette]:
    """The figure, its panels and its colours. The bands' coordinate `along` gives each point's place."""
    # Columns go by position, since `sel` would take the labels of a boolean axis for a mask.
    columns = {}
    if layout.column:
        columns = {layout.column: layout.column_order(results)}
        results = results.isel(columns)
    titles, palette = column_titles(results, layout.column), Palette.of(results, layout.colour)
    shared = not is_environment(results, layout.column)
    figure, grid = Frame(
        shared_title(results),
        titles,
        [[row.label] * len(titles) if isinstance(row.label, str) else row.label for row in rows],
        [x_label] * len(titles),
        caption,
        palette,
        share_y=shared,
        extra_below=extra_below,
    ).build(place)
    if place.axes and layout.colour is None:
        palette = Palette(None, {0: _next_colour(grid[0, 0])}, [drawable(shared_title(results))])
    for row, panels in zip(rows, grid, strict=True):
        for band, line in zip(row.bands, ("-", "--"), strict=False):
            arrays = [
                layout.arranged(band[name].isel(columns), along) for name in ("estimate", "low", "high")
            ]
            for axes, *parts in zip(panels, *arrays, strict=True):
                _draw(axes, band[along].values, np.stack(parts, 1), palette, line, markers)
        for group in [panels] if shared else panels[:, None]:
            _scale(group, row.may_be_log)
    return figure, grid, palette


def estimates_in(panels: np.ndarray) -> list[Line2D]:
    """The lines that we drew in these panels, now or before, without any of the user's."""
    return [line for axes in panels.flat for line in axes.lines if isinstance(line, _Estimate)]


class _Estimate(Line2D):
    """The line in the middle of a band."""


def _next_colour(axes: Axes) -> Any:
    """So that two calls on one `Axes` differ, as two of matplotlib's own would."""
    (line,) = axes.plot([], [])
    line.remove()
    return line.get_color()


def _draw(
    axes: Axes, places: np.ndarray, bands: np.ndarray, palette: Palette, line: Any, markers: bool
) -> None:
    alpha = 0.14 if len(palette.colours) <= 8 else 0.06
    for (index, colour), name in zip(palette.colours.items(), palette.names, strict=True):
        # Marked points stand alone, so a missing one is a gap. A sparse series is joined up.
        shown: Any = slice(None) if markers else np.isfinite(bands[index, 0])
        estimate, low, high = np.where(np.isfinite(bands[index]), bands[index], np.nan)[:, shown]
        if not (known := np.isfinite(estimate)).any():
            continue
        axes.fill_between(places[shown], low, high, color=colour, alpha=alpha, linewidth=0)
        neighbours = np.pad(known, 1)
        if (alone := np.isfinite(high - low) & ~neighbours[:-2] & ~neighbours[2:]).any():
            axes.vlines(places[shown][alone], low[alone], high[alone], [colour], alpha=2 * alpha, linewidth=3)
        if (open_ended := np.isinf(bands[index, 1:]).any(0) & np.isfinite(bands[index, 0])).any():
            across = axes.get_xaxis_transform()
            axes.vlines(places[open_ended], 0, 1, [colour], alpha=alpha, linewidth=6, transform=across)
        marker = "o" if len(estimate) <= (_MOST_MARKERS if markers else 2) else None
        drawn = axes.add_line(_Estimate(places[shown], estimate, color=colour, linestyle=line, marker=marker))
        if name and line == "-":
            drawn.set_label(name)


def _scale(panels: np.ndarray, may_be_log: bool) -> None:
    """Give these panels one y axis. The user's own `Axes` may not share theirs."""
    drawn = np.concatenate([[], *(line.get_ydata() for line in estimates_in(panels))])
    limits = None
    if may_be_log and spans_decades(drawn):
        # An interval may reach zero, or far beyond the lines.
        low, high = np.nanmin(drawn), np.nanmax(drawn)
        margin = max(1.5, (high / low) ** 0.08)
        limits = low / margin, high * margin
    corners = [axes.dataLim.get_points() for axes in panels if np.isfinite(axes.dataLim.get_points()).all()]
    for axes in panels:
        if limits:
            axes.set(yscale="log", ylim=limits)
        elif corners:
            axes.update_datalim(np.concatenate(corners), updatex=False)
            axes.autoscale_view()
        number_ticks(axes.yaxis)
        if not axes.lines:
            note_empty(axes)
