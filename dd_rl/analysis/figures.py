"""Curves against time, with 95% intervals over seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from dd_rl.analysis.layout import Layout, is_environment
from dd_rl.analysis.statistics import mean_interval, series_of, windowed
from dd_rl.analysis.style import STYLE, axis_label, colours, display_name

_POINTS, _MOST_POINTS = 100, 500


@dataclass(frozen=True)
class Row:
    """One row of panels. A second series is dashed."""

    label: str
    series: Sequence[xarray.DataArray]


def learning_curves(results: xarray.Dataset, window: int | None = None) -> Figure:
    """Entropy and return. At most two axes besides `seed` may vary: select from the rest.

    Each run is first averaged over windows of `window` points; by default, a hundredth of the run.
    """

    def rows(panel: xarray.Dataset) -> list[Row]:
        # An ε-greedy policy's entropy only follows ε, so value agents show their softmax's.
        has_softmax = panel.final_softmax_entropy.notnull().any(
            [each for each in panel.diverged.dims if each != "agent"]
        )
        quantities = "softmax_entropy" if has_softmax.all() else "entropy", "return"
        return [Row(axis_label(each), [series_of(panel, each)]) for each in quantities]

    return _figure(results, rows, window, by_capacity=True)


def overestimation(results: xarray.Dataset, window: int | None = None) -> Figure:
    """Estimated beside true value, their gap, and the greedy return. It needs `evaluate = true`."""

    def rows(panel: xarray.Dataset) -> list[Row]:
        return [
            Row("Estimated (solid) and\ntrue (dashed) value", [panel.mean_value, panel.true_value]),
            Row("Estimated − true value", [panel.mean_value - panel.true_value]),
            Row("Return of the greedy policy", [panel.eval_return]),
        ]

    return _figure(results, rows, window, by_capacity=False)


def curves(results: xarray.Dataset, variable: str, window: int | None = None) -> Figure:
    """Any one variable that has an `episode` or a `step` dimension."""
    label = axis_label(variable.removeprefix("episode_"))
    return _figure(results, lambda panel: [Row(label, [panel[variable]])], window, by_capacity=False)


def _figure(
    results: xarray.Dataset,
    rows_of: Callable[[xarray.Dataset], list[Row]],
    window: int | None,
    by_capacity: bool,
) -> Figure:
    if "agent" not in results.dims:
        results = results.expand_dims("agent")
    colour, column, others = Layout.of(results, by_capacity)
    if others:
        raise ValueError(f"select one value of {', '.join(others)} first, with results.sel(...)")
    panels = (
        [results.isel({column: [index]}) for index in range(results.sizes[column])] if column else [results]
    )
    columns = [rows_of(panel) for panel in panels]
    time = results[columns[0][0].series[0].dims[-1]]
    # Many seeds need less smoothing.
    window = window or math.ceil(time.size / np.clip(results.sizes["seed"], _POINTS, _MOST_POINTS))
    palette, height = colours(results, colour), len(columns[0])
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(max(6.0, 3.4 * len(panels)), 1.8 + 2.1 * height), layout="constrained")
        grid = figure.subplots(
            height,
            len(panels),
            sharex=True,
            sharey=False if is_environment(results, column) else "row",
            squeeze=False,
        )
        for panel, rows, stack in zip(panels, columns, grid.T, strict=True):
            for row, axes in zip(rows, stack, strict=True):
                for series, line in zip(row.series, ("-", "--"), strict=False):
                    _draw(axes, windowed(series, window), colour, palette, line)
                axes.set_ylabel(row.label)
                axes.tick_params(labelleft=True)
            stack[0].set_title(_title(panel))
            stack[-1].set_xlabel("Episode" if time.name == "episode" else "Environment step")
        _time_ticks(grid[0, 0], time.values[-1])
        if len(palette) > 1:
            handles = [Line2D([], [], color=each, linewidth=2.5) for each in palette.values()]
            names = [display_name(colour, label) for label in results[colour].values[list(palette)]]
            title = {"hidden": "Hidden layers", "agent": None}.get(colour, colour)
            figure.legend(
                handles,
                names,
                title=title,
                loc="outside upper center",
                ncols=min(len(names), 2 + len(panels)),
            )
        figure.supxlabel(_caption(results, str(time.name), window), fontsize=8, color="#555555")
    return figure


def _draw(axes: Axes, series: xarray.DataArray, colour: str, palette: dict[int, Any], line: str) -> None:
    time, interval = series.dims[-1], mean_interval(series)
    for index, each in palette.items():
        mean, low, high = (
            interval[name].isel({colour: index}).values.ravel() for name in ("mean", "low", "high")
        )
        known = ~np.isnan(mean)
        points = series[time].values[known]
        axes.fill_between(points, low[known], high[known], color=each, alpha=0.14, linewidth=0)
        axes.plot(points, mean[known], color=each, linestyle=line, marker="o" if known.sum() < 3 else None)


def _time_ticks(axes: Axes, end: int) -> None:
    axes.set_xlim(0, end)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if end >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _title(panel: xarray.Dataset) -> str:
    """The labels that the whole panel shares."""
    parts = [
        display_name(str(name), label.item())
        if name in ("agent", "env", "variant")
        else f"{name} = {display_name(str(name), label.item())}"
        for name, label in panel.coords.items()
        if label.size == 1 and name not in ("seed", "step", "episode")
    ]
    return "\n".join(", ".join(parts[start : start + 2]) for start in range(0, len(parts), 2))


def _caption(results: xarray.Dataset, time: str, window: int) -> str:
    seeds = results.sizes["seed"]
    text = f"Mean of {seeds:,} seeds with its 95% interval" if seeds > 1 else "One seed"
    if window > 1:
        text += f", in windows of {window:,} {'episodes' if time == 'episode' else 'measurements'}"
    if diverged := int(results.diverged.sum()):
        text += f".\n{diverged:,} of {results.diverged.size:,} runs diverged; "
        text += "a curve stops where its first seed does"
    return f"{text}."
