"""The figures of a report, under their headings."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import xarray
from matplotlib.figure import Figure

from dd_rl.analysis.aggregate_figures import MOST_ROWS, aggregate_figure, improvement_figure, profile_figure
from dd_rl.analysis.aggregates import RESAMPLES
from dd_rl.analysis.axes import environment_axes, size_axes, varying_axes
from dd_rl.analysis.capacity import capacity_heat_map, heat_map_layout
from dd_rl.analysis.gallery import Kind, capacity_kinds, curve_kinds, probe_kinds
from dd_rl.analysis.layout import Layout
from dd_rl.analysis.report.verdicts import MANY_RUNS
from dd_rl.analysis.runs import ending_of
from dd_rl.analysis.variables import headline_series, quantity_of, series_for
from dd_rl.analysis.wording import quantity_name


def sections(results: xarray.Dataset) -> dict[str, list[Kind]]:
    return {
        "Capacity and data": [*capacity_kinds(results), *_heat_maps(results)],
        "Learning curves": list(curve_kinds(results)),
        "Aggregates": list(_aggregates(results)) if results.finished.any() else [],
        "Probes": list(probe_kinds(results)),
    }


def _heat_map(results: xarray.Dataset, along: str, series: str) -> Figure:
    return capacity_heat_map(results, along, series_for(results, series))


def _heat_maps(results: xarray.Dataset) -> Iterator[Kind]:
    for along in size_axes(results):
        for series in headline_series(results):
            # Value agents have an entropy of their own, which cannot share a colour scale.
            apart = ["agent"] if quantity_of(series) == "entropy" and results.sizes["agent"] > 1 else []
            apart += heat_map_layout(results.isel(dict.fromkeys(apart, slice(1))), along).others
            title = f"{quantity_name(series)} over {along} and time"
            draw = partial(_heat_map, along=along, series=series)
            yield Kind(f"heat_map_{along}_{quantity_of(series)}", title, draw, apart, [series])


def _aggregates(results: xarray.Dataset) -> Iterator[Kind]:
    series = headline_series(results)[0]
    variable, axes = ending_of(results, series), varying_axes(results)
    apart = environment_axes(results)
    for axis in [each for each in axes if each not in apart]:
        if results.diverged.isel(dict.fromkeys([*apart, "seed"], 0)).size > MOST_ROWS:
            apart.append(axis)
    options: dict[str, Any] = {
        "variable": variable,
        "resamples": 400 if results.diverged.size > MANY_RUNS else RESAMPLES,
    }
    title = "Median, interquartile mean and mean"
    yield Kind("aggregates", title, partial(aggregate_figure, **options), apart, [series])
    if axis := next((each for each in ("interventions", "agent") if each in axes and each not in apart), ""):
        draw = partial(improvement_figure, axis=axis, baseline=results[axis].values[0], **options)
        yield Kind("improvement", "Probability of improvement", draw, apart, [series])
    apart = Layout.of(results, by_capacity=True).others
    yield Kind(
        "profiles", "Performance profiles", partial(profile_figure, variable=variable), apart, [series]
    )
