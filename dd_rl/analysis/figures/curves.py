"""Curves against time and against lag, with 95% intervals over seeds."""

import math
from collections.abc import Sequence

import numpy as np
import xarray
from matplotlib.figure import Figure

from dd_rl.analysis.dataset import variables
from dd_rl.analysis.dataset.axes import TIME, counts_updates
from dd_rl.analysis.dataset.gaps import values_of
from dd_rl.analysis.dataset.states import exists
from dd_rl.analysis.dataset.variables import measured, variable_of
from dd_rl.analysis.dataset.wording import axis_label, describe_seeds, quantity_label
from dd_rl.analysis.figures.bands import Row, band_figure
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.figures.style import count_ticks, styled
from dd_rl.analysis.stats.runs import count_runs
from dd_rl.analysis.stats.statistics import mean_interval, windowed
from dd_rl.errors import InputError

_POINTS, _MOST_POINTS = 100, 500
_HEAVY_TAILED = ("error", "loss", "sharpness", "gradient_norm")

_Series = tuple[str | Sequence[str], Sequence[xarray.DataArray]]  # a row's label, and its one or two series


def learning_curves(results: xarray.Dataset, window: int | None = None) -> Figure:
    """Entropy and return; on fixed data, the loss. At most two axes besides `seed` may vary.

    Each run is first averaged over windows of `window` points; by default, a hundredth of the run.
    """
    layout = Layout.of(results, by_capacity=True).complete()
    if counts_updates(results):
        return _against_time(results, layout, _each(results, ["loss"]), window)
    if layout.column == "agent":
        softmax = variables.has_softmax(results)
        labels = [quantity_label("softmax_entropy" if each else "entropy") for each in softmax.values]
        entropy: list[_Series] = [(labels, [variables.entropy_by_agent(results)])]
    else:
        with_entropy, name = variables.with_own_entropy(results)
        entropy = _each(with_entropy, [name])
    return _against_time(results, layout, entropy + _each(results, variables.reward_series(results)), window)


def overestimation(results: xarray.Dataset, window: int | None = None) -> Figure:
    """Estimated beside true value, their gap, and the greedy return. It needs `evaluate = true`."""
    estimated, true = results.mean_value, variable_of(results, "true_value")
    rows: list[_Series] = [
        ("Estimated (solid) and true (dashed) value", [estimated, true]),
        ("Estimated − true value", [estimated - true]),
        *_each(results, ["eval_return"]),
    ]
    return _against_time(results, Layout.of(results).complete(), rows, window)


def curves(results: xarray.Dataset, variable: str, window: int | None = None) -> Figure:
    """Any one variable that has an `episode` or a `step` dimension."""
    return _against_time(results, Layout.of(results).complete(), _each(results, [variable]), window)


def generalization_curves(results: xarray.Dataset, window: int | None = None) -> Figure:
    """Return and error on held-out and training levels, and the residual on a fixed data set."""
    names = _some(results, [*variables.GENERALIZATION, *variables.shifted_returns(results)])
    layout = Layout.of(results, by_capacity=True).complete()
    return _against_time(results, layout, _each(results, names), window)


def probe_curves(results: xarray.Dataset, window: int | None = None) -> Figure:
    """A row for each of dormancy, rank, sharpness and the norms that were measured."""
    layout = Layout.of(results, by_capacity=True).complete()
    return _against_time(results, layout, _each(results, _some(results, variables.PROBES)), window)


@styled
def churn_curves(results: xarray.Dataset) -> Figure:
    """A row for each kind of churn against its lag, with each run averaged over its measurements."""
    layout = Layout.of(results, by_capacity=True).complete()
    rows = [
        Row(quantity_label(name), [_band(results, results[name].mean("step"))], may_be_log=True)
        for name in _some(results, variables.CHURN)
    ]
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


def _some(results: xarray.Dataset, names: Sequence[str]) -> list[str]:
    if not (found := measured(results, names)):
        raise InputError(f"these runs measured none of {', '.join(names)}")
    return found


def _each(results: xarray.Dataset, names: Sequence[str]) -> list[_Series]:
    return [(quantity_label(name), [values_of(results, name)]) for name in names]


def _band(results: xarray.Dataset, values: xarray.DataArray) -> xarray.Dataset:
    return mean_interval(values, runs=exists(results)).rename(mean="estimate")


def _seeds(results: xarray.Dataset) -> str:
    several = results.sizes["seed"] > 1
    return f"Mean of {describe_seeds(results)} with its 95% interval" if several else "One seed"


def _row(results: xarray.Dataset, label: str | Sequence[str], series: Sequence[xarray.DataArray]) -> Row:
    """Where seeds can differ by orders of magnitude, a plain mean would show only the largest."""
    if str(series[0].name).endswith(_HEAVY_TAILED) and not any((each <= 0).any() for each in series):
        bands = [_band(results, xarray.ufuncs.log(each)).map(np.exp) for each in series]
        return Row(f"{label} (geometric\u00a0mean)", bands, may_be_log=True)
    return Row(label, [_band(results, each) for each in series])


@styled
def _against_time(
    results: xarray.Dataset, layout: Layout, series: Sequence[_Series], window: int | None
) -> Figure:
    first = series[0][1][0]
    if first.dims[-1] not in TIME:
        raise InputError(
            f"{first.name} should end in an `episode` or a `step` dimension; select from any other"
        )
    time = results[first.dims[-1]]
    # Many seeds need less smoothing.
    window = window or max(1, math.ceil(time.size / np.clip(results.sizes["seed"], _POINTS, _MOST_POINTS)))
    rows = [_row(results, label, [windowed(each, window) for each in parts]) for label, parts in series]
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
