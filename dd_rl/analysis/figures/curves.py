"""Curves against time and against lag, with 95% intervals over seeds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray
from matplotlib.figure import Figure

from dd_rl.analysis.dataset import variables
from dd_rl.analysis.dataset.axes import TIME, counts_updates
from dd_rl.analysis.dataset.gaps import values_of
from dd_rl.analysis.dataset.meanings import metric_of, variable_of
from dd_rl.analysis.dataset.states import exists
from dd_rl.analysis.dataset.variables import (
    measured,
)
from dd_rl.analysis.dataset.wording import axis_label, describe_seeds, quantity_label
from dd_rl.analysis.figures.bands import Row, band_figure
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.figures.style import count_ticks, styled
from dd_rl.analysis.stats.runs import count_runs
from dd_rl.analysis.stats.statistics import mean_interval, windowed
from dd_rl.errors import InputError

_POINTS, _MOST_POINTS = 100, 500


class _Series(NamedTuple):
    """What a row of panels shows."""

    label: str | Sequence[str]  # or one for each column
    values: Sequence[xarray.DataArray]  # a second one is dashed
    heavy_tailed: bool = False


def learning_curves(results: xarray.Dataset, window: int | None = None) -> Figure:
    """Entropy and return; on fixed data, the loss.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
    """
    layout = Layout.of(results, by_capacity=True).complete()
    if counts_updates(results):
        return _against_time(results, layout, _each(results, ["loss"]), window)
    if layout.column == "agent":
        softmax = variables.has_softmax(results)
        labels = [
            quantity_label(results, "softmax_entropy" if each else "entropy") for each in softmax.values
        ]
        entropy = [_Series(labels, [variables.entropy_by_agent(results)])]
    else:
        with_entropy, name = variables.with_own_entropy(results)
        entropy = _each(with_entropy, [name])
    return _against_time(results, layout, entropy + _each(results, variables.reward_series(results)), window)


def overestimation(results: xarray.Dataset, window: int | None = None) -> Figure:
    """Estimated beside true value, their gap, and the greedy return. It needs `evaluate = true`.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
    """
    estimated, true = results.mean_value, variable_of(results, "true_value")
    rows = [
        _Series("Estimated (solid) and true (dashed) value", [estimated, true]),
        _Series("Estimated − true value", [estimated - true]),
        *_each(results, ["eval_return"]),
    ]
    return _against_time(results, Layout.of(results).complete(), rows, window)


def curves(results: xarray.Dataset, variable: str, window: int | None = None) -> Figure:
    """Any one variable that has an `episode` or a `step` dimension.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        variable: The name of the series.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
    """
    return _against_time(results, Layout.of(results).complete(), _each(results, [variable]), window)


def generalization_curves(results: xarray.Dataset, window: int | None = None) -> Figure:
    """Return and error on held-out and training levels, and the residual on a fixed data set.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
    """
    return shared_curves(results, "generalization", window)


def probe_curves(results: xarray.Dataset, window: int | None = None) -> Figure:
    """A row for each of dormancy, rank, sharpness and the norms that were measured.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
    """
    return shared_curves(results, "probes", window)


def shared_curves(results: xarray.Dataset, figure: str, window: int | None = None) -> Figure:
    """A row for each measured series that belongs in a figure.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
        figure: Its name, as the variables' `Metric`s give it.
        window: Each run is first averaged over windows of so many points; by default, a hundredth of it.
    """
    names = _some(results, variables.series_in(results, figure), f"for the figure {figure!r}")
    layout = Layout.of(results, by_capacity=True).complete()
    return _against_time(results, layout, _each(results, names), window)


@styled
def churn_curves(results: xarray.Dataset) -> Figure:
    """A row for each kind of churn against its lag, with each run averaged over its measurements.

    Args:
        results: A sweep's results, in which at most two axes besides `seed` vary.
    """
    layout = Layout.of(results, by_capacity=True).complete()
    names = _some(results, variables.lagged_series(results), "at several lags, as churn is")
    means = (each._replace(values=[each.values[0].mean("step")]) for each in _each(results, names))
    rows = [replace(_row(results, each), may_be_log=True) for each in means]
    so_far = "they count as far as they got"
    caption = (
        f"{_seeds(results)}, each averaged over its training. {count_runs(results).note(so_far, so_far)}"
    )
    figure, grid = band_figure(
        results, layout, rows, "lag", axis_label(results, "lag"), caption, markers=True
    )
    grid[0, 0].set_xlim(left=0)
    count_ticks(grid[0, 0].xaxis)
    return figure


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


@styled
def _against_time(
    results: xarray.Dataset, layout: Layout, series: Sequence[_Series], window: int | None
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
    figure, grid = band_figure(results, layout, rows, along, axis_label(results, along), caption)
    # With an `episodes` budget, steps reach as far as the longest run and curves only as the shortest.
    drawn = [line.get_xdata()[-1] for axes in grid.flat for line in axes.lines]
    reached = np.searchsorted(time.values, max(drawn, default=np.inf)) + window // 2
    grid[0, 0].set_xlim(0, time.values[min(reached, time.size - 1)] if time.size else 1)
    count_ticks(grid[0, 0].xaxis)
    return figure
