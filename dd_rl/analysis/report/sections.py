"""The figures of a report, under their headings."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import xarray
from matplotlib.figure import Figure

from dd_rl.analysis.dataset.axes import environment_axes, size_axes, varying_axes
from dd_rl.analysis.dataset.variables import (
    headline_for_figures,
    headline_series,
    headlines,
    is_entropy,
    measured,
)
from dd_rl.analysis.dataset.wording import axis_noun, quantity_name
from dd_rl.analysis.figures.aggregates import MOST_ROWS, aggregate_figure, improvement_figure, profile_figure
from dd_rl.analysis.figures.capacity import capacity_heat_map, heat_map_layout
from dd_rl.analysis.figures.gallery import Kind, capacity_kinds, curve_kinds, probe_kinds
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.report.verdicts import MANY_RUNS
from dd_rl.analysis.stats.aggregates import RESAMPLES
from dd_rl.analysis.stats.runs import scored_by
from dd_rl.metric import quantity_of

MAIN = "Main figure"


def sections(results: xarray.Dataset) -> dict[str, list[Kind]]:
    """The main figure comes first: how runs end if they are judged on held-out data, or else training."""
    capacity, curves = list(capacity_kinds(results)), list(curve_kinds(results))
    main = (capacity if capacity and measured(results, headlines(results)) else curves).pop(0)
    return {
        MAIN: [main],
        "Capacity and data": [*capacity, *_heat_maps(results)],
        "More curves": curves,
        "Aggregates": list(_aggregates(results)) if results.finished.any() else [],
        "Probes": list(probe_kinds(results)),
    }


def _heat_maps(results: xarray.Dataset) -> Iterator[Kind]:
    def draw(part: xarray.Dataset, along: str, series: str) -> Figure:
        if is_entropy(series):
            part, (*_, series) = headline_for_figures(part)
        return capacity_heat_map(part, along, series)

    for along, series in itertools.product(size_axes(results), headline_series(results)):
        name, title = (
            f"heat_map_{along}_{quantity_of(series)}",
            f"{quantity_name(results, series)} by {axis_noun(results, along)}, over training",
        )
        apart = heat_map_layout(results, along).others
        yield Kind(name, title, partial(draw, along=along, series=series), apart, [series])


def _aggregates(results: xarray.Dataset) -> Iterator[Kind]:
    def scored(figure: Callable[..., Figure], **options: Any) -> Callable[[xarray.Dataset], Figure]:
        # Each environment has its own figure, and may lack what another is scored by.
        return lambda part: figure(part, scored_by(part)[0], **options)

    needs, axes = scored_by(results), varying_axes(results)
    apart = environment_axes(results)
    for axis in sorted((each for each in axes if each not in apart), key=lambda each: results.sizes[each]):
        if results.diverged.isel(dict.fromkeys([*apart, "seed"], 0)).size > MOST_ROWS:
            apart.append(axis)
    resamples = 400 if results.diverged.size > MANY_RUNS else RESAMPLES
    title = "Median, interquartile mean and mean"
    yield Kind("aggregates", title, scored(aggregate_figure, resamples=resamples), apart, needs)
    if axis := next((each for each in ("interventions", "agent") if each in axes and each not in apart), ""):
        draw = scored(improvement_figure, axis=axis, baseline=results[axis].values[0], resamples=resamples)
        yield Kind("improvement", "Probability of improvement", draw, apart, needs)
    apart = Layout.of(results, by_capacity=True).others
    yield Kind("profiles", "Performance profiles", scored(profile_figure), apart, needs)
