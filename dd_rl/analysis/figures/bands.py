"""Figures whose panels hold lines with shaded intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dd_rl.analysis.dataset.axes import is_capacity, is_environment, order_of
from dd_rl.analysis.figures.frame import Frame, column_titles, note_empty, shared_title
from dd_rl.analysis.figures.layout import Layout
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
    markers: bool = False,
    extra_below: float = 0.0,
) -> tuple[Figure, np.ndarray]:
    """The figure and its panels. The bands' coordinate `along` gives each point's place."""
    # Columns go by position, since `sel` would take the labels of a boolean axis for a mask.
    columns = {}
    if layout.column and is_capacity(results, layout.column):
        columns = {layout.column: order_of(results, layout.column)}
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
    ).build()
    for row, panels in zip(rows, grid, strict=True):
        for band, line in zip(row.bands, ("-", "--"), strict=False):
            arrays = [
                layout.arranged(band[name].isel(columns), along) for name in ("estimate", "low", "high")
            ]
            for axes, *parts in zip(panels, *arrays, strict=True):
                _draw(axes, band[along].values, np.stack(parts, 1), palette, line, markers)
        for group in [panels] if shared else panels[:, None]:
            _scale(group, row.may_be_log)
    return figure, grid


def _draw(
    axes: Axes, places: np.ndarray, bands: np.ndarray, palette: Palette, line: str, markers: bool
) -> None:
    alpha = 0.14 if len(palette.colours) <= 8 else 0.06
    for index, colour in palette.colours.items():
        # Marked points stand alone, so a missing one is a gap. A sparse series is joined up.
        shown: Any = slice(None) if markers else np.isfinite(bands[index, 0])
        estimate, low, high = np.where(np.isfinite(bands[index]), bands[index], np.nan)[:, shown]
        if np.isfinite(estimate).any():
            marked = len(estimate) <= (_MOST_MARKERS if markers else 2)
            axes.fill_between(places[shown], low, high, color=colour, alpha=alpha, linewidth=0)
            if (open_ended := np.isinf(bands[index, 1:]).any(0) & np.isfinite(bands[index, 0])).any():
                across = axes.get_xaxis_transform()
                axes.vlines(places[open_ended], 0, 1, [colour], alpha=alpha, linewidth=6, transform=across)
            axes.plot(places[shown], estimate, color=colour, linestyle=line, marker="o" if marked else None)


def _scale(panels: np.ndarray, may_be_log: bool) -> None:
    """Scale panels that share their y axis."""
    drawn = np.concatenate([[], *(line.get_ydata() for axes in panels for line in axes.lines)])
    if may_be_log and spans_decades(drawn):
        # An interval may reach zero, or far beyond the lines.
        low, high = np.nanmin(drawn), np.nanmax(drawn)
        margin = max(1.5, (high / low) ** 0.08)
        panels[0].set(yscale="log", ylim=(low / margin, high * margin))
    number_ticks(panels[0].yaxis)
    for axes in panels:
        if not axes.lines:
            note_empty(axes)
