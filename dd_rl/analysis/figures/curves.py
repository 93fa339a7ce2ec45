"""Curves against time and against lag, with 95% intervals over seeds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray
from matplotlib.figure import Figure, FigureBase

from dd_rl.analysis.dataset import variables
from dd_rl.analysis.dataset.axes import TIME, counts_updates
from dd_rl.analysis.dataset.gaps import values_of
from dd_rl.analysis.dataset.meanings import metric_of, variable_of
from dd_rl.analysis.dataset.states import exists
from dd_rl.analysis.dataset.variables import (
    measured,
)
from dd_rl.analysis.dataset.wording import axis_label, describe_seeds, quantity_label
from dd_rl.analysis.figures.bands import Row, band_figure, estimates_in
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.figures.place import AxesOption, Place, SizeOption, placed
from dd_rl.analysis.figures.style import count_ticks
from dd_rl.analysis.stats.runs import count_runs
from dd_rl.analysis.stats.statistics import mean_interval, windowed
from dd_rl.errors import InputError

_POINTS, _MOST_POINTS = 100, 500


class _Series(NamedTuple):
    """What a row of panels shows."""

    label: str | Sequence[str]  # or one for each column
    values: Sequence[xarray.DataArray]  # a second one is dashed
    heavy_tailed: bool = False


def learning_curves(
    results: xarray.Dataset,
    window: int | None = None,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
) -> Figure:
    """Entropy and return; on fixed data, the loss.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
        ax: matplotlib `Axes` to draw in, one for each panel. With one for each column, only the
            return is drawn.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
    """
    with placed(ax, figure, size) as place:
        layout = Layout.of(results, by_capacity=True).complete()
        if counts_updates(results):
            return _against_time(results, layout, _each(results, ["loss"]), window, place)
        if place.takes_one_row(len(layout.column_order(results))):
            return _against_time(
                results, layout, _each(results, variables.reward_series(results)[-1:]), window, place
            )
        if layout.column == "agent":
            softmax = variables.has_softmax(results)
            labels = [
                quantity_label(results, "softmax_entropy" if each else "entropy") for each in softmax.values
            ]
            entropy = [_Series(labels, [variables.entropy_by_agent(results)])]
        else:
            with_entropy, name = variables.with_own_entropy(results)
            entropy = _each(with_entropy, [name])
        return _against_time(
            results, layout, entropy + _each(results, variables.reward_series(results)), window, place
        )


def overestimation(
    results: xarray.Dataset,
    window: int | None = None,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
) -> Figure:
    """Estimated beside true value, their gap, and the greedy return. It needs `evaluate = true`.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
        ax: matplotlib `Axes` to draw in, one for each panel. With one for each column, only the
            values are drawn.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
    """
    with placed(ax, figure, size) as place:
        estimated, true = results.mean_value, variable_of(results, "true_value")
        rows = [
            _Series("Estimated (solid) and true (dashed) value", [estimated, true]),
            _Series("Estimated − true value", [estimated - true]),
            *_each(results, ["eval_return"]),
        ]
        layout = Layout.of(results).complete()
        if place.takes_one_row(len(layout.column_order(results))):
            rows = rows[:1]
        return _against_time(results, layout, rows, window, place)


def curves(
    results: xarray.Dataset,
    variable: str,
    window: int | None = None,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
) -> Figure:
    """Any one variable that has an `episode` or a `step` dimension.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        variable: The name of the series.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
        ax: matplotlib `Axes` to draw in, one for each panel.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
    """
    with placed(ax, figure, size) as place:
        return _against_time(
            results, Layout.of(results).complete(), _each(results, [variable]), window, place
        )


def generalization_curves(
    results: xarray.Dataset,
    window: int | None = None,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
) -> Figure:
    """Return and error on held-out and training levels, and the residual on a fixed data set.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
        ax: matplotlib `Axes` to draw in, one for each panel.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
    """
    with placed(ax, figure, size) as place:
        return _shared(results, "generalization", window, place)


def probe_curves(
    results: xarray.Dataset,
    window: int | None = None,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
) -> Figure:
    """A row for each of dormancy, rank, sharpness and the norms that were measured.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
        ax: matplotlib `Axes` to draw in, one for each panel.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
    """
    with placed(ax, figure, size) as place:
        return _shared(results, "probes", window, place)


def shared_curves(results: xarray.Dataset, figure: str) -> Figure:
    """A row for each measured series that belongs in a figure.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        figure: Its name, as the variables' `Metric`s give it.
    """
    with placed(None, None, None) as place:
        return _shared(results, figure, None, place)


def _shared(results: xarray.Dataset, figure: str, window: int | None, place: Place) -> Figure:
    names = _some(results, variables.series_in(results, figure), f"for the figure {figure!r}")
    layout = Layout.of(results, by_capacity=True).complete()
    return _against_time(results, layout, _each(results, names), window, place)


def churn_curves(
    results: xarray.Dataset,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
) -> Figure:
    """A row for each kind of churn against its lag, with each run averaged over its measurements.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        ax: matplotlib `Axes` to draw in, one for each panel.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
    """
    with placed(ax, figure, size) as place:
        layout = Layout.of(results, by_capacity=True).complete()
        names = _some(results, variables.lagged_series(results), "at several lags, as churn is")
        means = (each._replace(values=[each.values[0].mean("step")]) for each in _each(results, names))
        rows = [replace(_row(results, each), may_be_log=True) for each in means]
        so_far = "they count as far as they got"
        caption = (
            f"{_seeds(results)}, each averaged over its training. {count_runs(results).note(so_far, so_far)}"
        )
        drawn, grid, _ = band_figure(
            results, layout, rows, "lag", axis_label(results, "lag"), caption, place, markers=True
        )
        for axes in grid.flat:
            axes.set_xlim(left=0)
            count_ticks(axes.xaxis)
        return drawn


def _some(results: xarray.Dataset, names: Sequence[str], which: str) -> list[str]:
    if not (found := measured(results, names)):
        raise InputError(f"these runs measured none of the variables {which}")
    return found


def _each(results: xarray.Dataset, names: Sequence[str]) -> list[_Series]:
    def series(name: str) -> _Series:
        metric = metric_of(results, name)
        heavy_tailed = metric.heavy_tailed or metric.scale == "log"
        return _Series(quantity_label(results, name), [values_of(results, name)], heavy_tailed)

    return [series(name) for name in names]


def _band(results: xarray.Dataset, values: xarray.DataArray) -> xarray.Dataset:
    return mean_interval(values, runs=exists(results)).rename(mean="estimate")


def _seeds(results: xarray.Dataset) -> str:
    several = results.sizes["seed"] > 1
    return f"Mean of {describe_seeds(results)} with its 95% interval" if several else "One seed"


def _row(results: xarray.Dataset, shown: _Series) -> Row:
    """Where seeds can differ by orders of magnitude, a plain mean would show only the largest."""
    label, series = shown.label, shown.values
    if shown.heavy_tailed and not any((each <= 0).any() for each in series):
        bands = [_band(results, xarray.ufuncs.log(each)).map(np.exp) for each in series]
        return Row(f"{label} (geometric\u00a0mean)", bands, may_be_log=True)
    return Row(label, [_band(results, each) for each in series])


def _against_time(
    results: xarray.Dataset, layout: Layout, series: Sequence[_Series], window: int | None, place: Place
) -> Figure:
    first = series[0].values[0]
    if first.dims[-1] not in TIME:
        raise InputError(
            f"{first.name} should end in an `episode` or a `step` dimension; select from any other"
        )
    time = results[first.dims[-1]]
    # Many seeds need less smoothing.
    window = window or max(1, math.ceil(time.size / np.clip(results.sizes["seed"], _POINTS, _MOST_POINTS)))
    smooth = (each._replace(values=[windowed(part, window) for part in each.values]) for each in series)
    rows = [_row(results, each) for each in smooth]
    caption = _seeds(results)
    if window > 1:
        caption += f", in windows of {window:,} {'episodes' if time.name == 'episode' else 'measurements'}"
    stops = "a curve stops where its first seed does"
    caption += f". {count_runs(results).note(stops, stops)}"
    along = str(time.name)
    figure, grid, _ = band_figure(results, layout, rows, along, axis_label(results, along), caption, place)
    # With an `episodes` budget, steps reach as far as the longest run and curves only as the shortest.
    drawn = max((np.max(line.get_xdata()) for line in estimates_in(grid)), default=0)
    reached = np.searchsorted(time.values, drawn or np.inf) + window // 2
    end = time.values[min(reached, time.size - 1)] if time.size else 1
    for axes in grid.flat:
        axes.set_xlim(0, max(end, drawn))
        count_ticks(axes.xaxis)
    return figure
