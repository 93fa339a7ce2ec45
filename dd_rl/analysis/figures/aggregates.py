"""Figures of the aggregates. A series counts as its mean over each run's last tenth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure, FigureBase

from dd_rl.analysis.dataset.axes import is_capacity, order_for_display, varying_axes
from dd_rl.analysis.dataset.meanings import metric_of
from dd_rl.analysis.dataset.states import seed_counts
from dd_rl.analysis.dataset.wording import (
    bootstrap_caveat,
    describe_labels,
    describe_seeds,
    display_name,
    number,
    outcome_label,
)
from dd_rl.analysis.figures.bands import Row, band_figure
from dd_rl.analysis.figures.frame import Frame, shared_title
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.figures.lettering import fitted, keep_literal, width_of
from dd_rl.analysis.figures.place import AxesOption, Place, SizeOption, placed
from dd_rl.analysis.figures.style import Palette, number_ticks, quiet_colour, spans_decades
from dd_rl.analysis.stats.aggregates import aggregate, performance_profile, probability_of_improvement
from dd_rl.analysis.stats.runs import count_runs, per_run
from dd_rl.errors import InputError

MOST_ROWS = 48
_LONGEST_LABEL = 48  # letters
_STATISTICS = {"median": "Median", "iqm": "Interquartile mean", "mean": "Mean"}


def _runs(results: xarray.Dataset, variable: str) -> xarray.Dataset:
    runs = per_run(results, variable)
    networks = [each for each in varying_axes(runs) if is_capacity(runs, each)]
    return runs.isel({each: order_for_display(runs, each) for each in networks})


def _caption(results: xarray.Dataset, options: dict[str, Any]) -> str:
    score = options.get("diverged_score")
    missing = count_runs(results).note(
        f"they count as {'the worst' if score is None else number(score)}", "their cells have no result"
    )
    level, (fewest, most) = 100 * options.get("level", 0.95), seed_counts(results)
    what = f"{describe_seeds(results)}, with {level:g}% bootstrap intervals." if most > 1 else "One seed."
    return f"{what} {bootstrap_caveat(fewest)} {missing}"


def aggregate_figure(
    results: xarray.Dataset,
    variable: str,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
    **options: Any,
) -> Figure:
    """Each cell's median, interquartile mean and mean.

    Args:
        results: A sweep's results, or any selection of their runs.
        variable: The name of the scores.
        ax: Three matplotlib `Axes` to draw in, or one for the interquartile mean alone.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
        **options: Those of `aggregate`, such as `over`.
    """
    with placed(ax, figure, size) as place:
        runs = _runs(results, variable)
        shown = ["iqm"] if len(place.axes) == 1 else _STATISTICS
        found = {_STATISTICS[name]: aggregate(runs, variable, name, **options) for name in shown}
        may_be_log = metric_of(results, variable).scale == "log"
        label = outcome_label(results, variable)
        return _intervals(runs, found, label, _caption(runs, options), place, may_be_log)[0]


def improvement_figure(
    results: xarray.Dataset,
    variable: str,
    axis: str,
    baseline: Any,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
    **options: Any,
) -> Figure:
    """Each other label's chance of beating the baseline.

    Args:
        results: A sweep's results, or any selection of their runs.
        variable: The name of the scores.
        axis: The dimension whose labels are compared.
        baseline: The label with which the others are compared.
        ax: A matplotlib `Axes` to draw in.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
        **options: Those of `probability_of_improvement`, such as `over`.
    """
    with placed(ax, figure, size) as place:
        runs = _runs(results, variable)
        found = {
            outcome_label(results, variable): probability_of_improvement(
                runs, variable, axis, baseline, **options
            )
        }
        label = f"Chance that a run beats one of {display_name(axis, baseline)}"
        drawn, (axes,) = _intervals(runs, found, label, _caption(runs, options), place)
        axes.axvline(0.5, color=quiet_colour(), linestyle=":")
        axes.set_xlim(-0.02, 1.02)
        return drawn


def profile_figure(
    results: xarray.Dataset,
    variable: str,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
    **options: Any,
) -> Figure:
    """The share of runs that beat each value.

    Args:
        results: A sweep's results, or any selection of their runs.
        variable: The name of the scores.
        ax: matplotlib `Axes` to draw in, one for each panel.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
        **options: Those of `performance_profile`, such as `thresholds`.
    """
    with placed(ax, figure, size) as place:
        runs = _runs(results, variable)
        if "threshold" in runs.dims:  # the user's own axis, and not the profile's
            runs = runs.rename(threshold="threshold setting")
        found = performance_profile(runs, variable, **options)
        pooled = [each for each in varying_axes(runs) if each not in found.dims]
        layout = Layout.of(runs, by_capacity=True, without=pooled).complete()
        rows = [Row("Share of runs that do better", [found])]
        drawn, grid, _ = band_figure(
            runs, layout, rows, "threshold", outcome_label(results, variable), _caption(runs, options), place
        )
        for axes in grid.flat:
            if spans_decades(found.threshold.values) and metric_of(results, variable).scale == "log":
                axes.set_xscale("log")
            number_ticks(axes.xaxis)
        return drawn


def _intervals(
    runs: xarray.Dataset,
    found: dict[str, xarray.Dataset],
    label: str,
    caption: str,
    place: Place,
    may_be_log: bool = False,
) -> tuple[Figure, np.ndarray]:
    """A panel for each of `found`, with a row for each cell."""
    cells = next(iter(found.values())).estimate
    if cells.size > MOST_ROWS:
        raise InputError(
            f"{cells.size:,} cells are over the {MOST_ROWS} that fit; select some, or pass over="
        )
    axes_shown = [each for each in varying_axes(runs) if each in cells.dims]
    names = _row_names(cells, axes_shown)
    colours = _colours(runs, cells, axes_shown)
    figure, (panels,) = Frame(
        shared_title(runs),
        list(found),
        [[""] * len(found)],
        [label] * len(found),
        caption,
        share_x=False,
        extra_left=max(0.0, 0.075 * max(map(width_of, names)) - 0.7),
        height=0.3 + 0.2 * len(names),
    ).build(place)
    rows = np.arange(len(names))
    for axes, each in zip(panels, found.values(), strict=True):
        estimate, low, high = (each[name].values.ravel() for name in ("estimate", "low", "high"))
        axes.scatter(estimate, rows, color=colours, s=14, zorder=3)
        bounded = np.isfinite(low) & np.isfinite(high)
        axes.hlines(rows[bounded], low[bounded], high[bounded], colours[bounded], linewidth=5, alpha=0.4)
        for row in rows[~bounded & ((runs.sizes["seed"] > 1) | ~np.isfinite(estimate))]:
            text = (
                "unbounded"
                if np.isfinite(estimate[row])
                else "no result"
                if np.isnan(estimate[row])
                else "diverged"
            )
            axes.text(
                0.02, row, text, transform=axes.get_yaxis_transform(), va="center", color=quiet_colour()
            )
        if may_be_log and spans_decades(estimate):
            axes.set_xscale("log")
        number_ticks(axes.xaxis)
        axes.set_yticks(rows, names)
        axes.set_ylim(len(names) - 0.4, -0.6)
        keep_literal(*axes.get_yticklabels())
        if place.axes:
            axes.tick_params(labelleft=axes is panels[0])
    return figure, panels


def _row_names(cells: xarray.DataArray, shown: Sequence[str]) -> list[str]:
    names = {
        axis: fitted([describe_labels({axis: label}) for label in cells[axis].values], _LONGEST_LABEL)
        for axis in shown
    }
    return [
        ", ".join(names[axis][place[cells.get_axis_num(axis)]] for axis in shown)
        for place in np.ndindex(cells.shape)
    ]


def _colours(runs: xarray.Dataset, cells: xarray.DataArray, shown: Sequence[str]) -> np.ndarray:
    """Each row in its colour in the learning curves."""
    axis = Layout.of(runs, True, without=[each for each in varying_axes(runs) if each not in shown]).colour
    palette = Palette.of(runs, axis).colours
    labels: Any = cells[axis].broadcast_like(cells).values.ravel() if axis else []
    places = runs.get_index(axis).get_indexer(labels) if axis else np.zeros(cells.size, int)
    return to_rgba_array([palette[each] for each in places])
