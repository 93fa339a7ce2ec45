"""Figures along capacity, or along the amount of data."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure, FigureBase

from dd_rl.analysis.dataset.axes import (
    TIME,
    environment_axes,
    in_order,
    is_capacity,
    ladders,
    parts_of,
    size_axes,
    varying_axes,
)
from dd_rl.analysis.dataset.meanings import metric_of, variable_of
from dd_rl.analysis.dataset.states import exists, seed_counts
from dd_rl.analysis.dataset.variables import (
    headline_for_figures,
    headline_series,
    measured,
    residual_of,
    shifted_returns,
)
from dd_rl.analysis.dataset.wording import (
    axis_label,
    bootstrap_caveat,
    describe_seeds,
    outcome_label,
    quantity_label,
)
from dd_rl.analysis.figures.bands import Row, band_figure
from dd_rl.analysis.figures.frame import Frame, column_titles, note_empty, shared_title
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.figures.lettering import drawable, keep_literal
from dd_rl.analysis.figures.place import AxesOption, Place, SizeOption, placed
from dd_rl.analysis.figures.size_axis import SizeAxis
from dd_rl.analysis.figures.style import count_ticks, number_ticks, spans_decades
from dd_rl.analysis.stats.aggregates import aggregate
from dd_rl.analysis.stats.descent import FEWEST_POINTS, verdict_on_endings
from dd_rl.analysis.stats.instability import training_error_for
from dd_rl.analysis.stats.interpolation import FIT_SHARE, threshold_places
from dd_rl.analysis.stats.pooling import pooled_interquartile_mean
from dd_rl.analysis.stats.runs import as_far_as_all_got, count_runs, ending_of, per_run, scores
from dd_rl.analysis.stats.statistics import windowed
from dd_rl.errors import InputError
from dd_rl.metric import quantity_of

_UNSTABLE = "marks a peak that is instability and not double descent: the training error peaks there too."
_TIMES, _RESAMPLES = 60, 1000
_DIVERGED_COLOUR = "#d55e00"


def _along(results: xarray.Dataset, along: str | None) -> str:
    if along is None and not size_axes(results):
        raise InputError(
            "no axis varies capacity or the amount of data over three values; name one with along="
        )
    return along or size_axes(results)[0]


def _threshold_note(results: xarray.Dataset, along: str, found: bool) -> str:
    end = "least capacity" if is_capacity(results, along) else "most data"
    rule = f"the median residual on the data reaches {FIT_SHARE:.0%} of that with the {end}"
    return (
        f"Dotted: the interpolation threshold, where {rule}."
        if found
        else f"No interpolation threshold was found, where {rule}."
    )


def _unstable_peaks(results: xarray.Dataset, layout: Layout, along: str, series: str) -> np.ndarray:
    """`[column, colour, place]`: where the test for double descent finds instability."""
    axes, labels = [layout.column, layout.colour], results[along].values.tolist()
    found = np.zeros([results.sizes[each] if each else 1 for each in (*axes, along)], bool)
    for ladder in (each for each in ladders(results, along) if len(each.places) >= FEWEST_POINTS):
        cells = parts_of(results.isel({along: ladder.places}), [each for each in axes if each])
        for flags, (_, cell) in zip(found.reshape(-1, len(labels)), cells, strict=True):
            if training_error_for(cell, series) is not None:
                peaks = verdict_on_endings(cell, series, along).peaks
                flags[[labels.index(peak.place) for peak in peaks if peak.unstable]] = True
    return found


def _mark_unstable(axes: Axes, places: np.ndarray, heights: np.ndarray, colour: str) -> None:
    if places.size:
        (marks,) = axes.plot(places, heights, "D", color=colour, label="instability", scaley=False)
        marks.set(markersize=13, fillstyle="none", markeredgewidth=1.5, clip_on=False)


def capacity_curves(
    results: xarray.Dataset,
    along: str | None = None,
    variables: Sequence[str] | None = None,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
) -> Figure:
    """How runs end, against capacity or the amount of data, with the interpolation threshold marked.

    So is any peak at which the training error peaks too.

    Args:
        results: A sweep's results, with up to two further axes that vary.
        along: By default the first axis of capacity, or else of the amount of data.
        variables: The rows. By default they are the held-out measurements where there are any, and else
            return and entropy.
        ax: matplotlib `Axes` to draw in, one for each panel. With one for each column, only the
            first of the default rows is drawn.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
    """
    with placed(ax, figure, size) as place:
        return _capacity_curves(results, _along(results, along), variables, place)


def _capacity_curves(
    results: xarray.Dataset, along: str, variables: Sequence[str] | None, place: Place
) -> Figure:
    results, progress = as_far_as_all_got(in_order(results, along))
    layout, axis = Layout.of(results, without=[along]).complete(), SizeAxis(results, along)
    residual = residual_of(results)
    has_fit = residual is not None
    if not (names := variables):
        results, headline = headline_for_figures(results)
        names = [*headline, *filter(None, [residual]), *shifted_returns(results)]

    def band(name: str) -> xarray.Dataset:
        end = ending_of(results, name)
        higher = metric_of(results, name).better == "higher"
        found = aggregate(per_run(results, end), end, higher_is_better=higher, resamples=_RESAMPLES)
        return found

    def row_of(name: str) -> Row:
        metric, label = metric_of(results, name), outcome_label(results, ending_of(results, name))
        bands = [band(name)]
        if name == quantity_of(name) and metric.training and measured(results, [metric.training]):
            bands.append(band(metric.training))
            dashed = "training\u00a0levels" if metric.figure == "generalization" else "in\u00a0training"
            label += f" (dashed:\u00a0{dashed})"
        return Row(label, bands, may_be_log=metric.scale == "log" or metric.kind == "loss")

    columns = layout.column_order(results)
    names = list(dict.fromkeys(names))[: 1 if place.takes_one_row(len(columns)) and not variables else None]
    rows = [row_of(name) for name in names]
    (fewest, most), seeds = seed_counts(results), describe_seeds(results)
    caption = [f"Interquartile mean of {seeds} with its 95% interval." if most > 1 else "One seed."]
    caption.append(bootstrap_caveat(fewest))
    places = layout.arranged(threshold_places(results, along)) if has_fit else np.empty((0, 0), int)
    if has_fit:
        caption.append(_threshold_note(results, along, bool((places >= 0).any())))
    unstable = [_unstable_peaks(results, layout, along, name) for name in names]
    if np.any(unstable):
        caption.append(f"A diamond {_UNSTABLE}")
    caption += [
        count_runs(results).note(
            "they count as the worst, × marks where, and a bar is an unbounded interval", ""
        ),
        progress,
    ]

    if axis.boundaries:
        caption.append("Lines join networks of the same depth.")
    lines = [replace(row, bands=[axis.as_lines(each) for each in row.bands]) for row in rows]
    figure, grid, palette = band_figure(
        results, layout, lines, along, axis.label, " ".join(caption), place, True, axis.room
    )
    diverged = layout.arranged(results.diverged.any("seed"), along)
    margin = 0.04 * (np.ptp(axis.places) or 1)
    for (row, position), axes in np.ndenumerate(grid):
        column = columns[position]
        axes.set_xlim(axis.places.min() - margin, axis.places.max() + margin)
        axis.mark(axes)
        estimates = layout.arranged(rows[row].bands[0].estimate, along)[column]
        for order, (index, colour) in enumerate(palette.colours.items()):
            if has_fit and places[column, index] >= 0:
                axes.axvline(
                    axis.places[places[column, index]], color=colour, linestyle=":", label="threshold"
                )
            peaks = unstable[row][column, index]
            _mark_unstable(axes, axis.places[peaks], estimates[index, peaks], colour)
            if (where := axis.places[diverged[column, index]]).size:
                heights = np.full(where.size, 0.97 - 0.035 * (order % 4))
                axes.plot(where, heights, "x", color=colour, transform=axes.get_xaxis_transform())
    return figure


def heat_map_layout(results: xarray.Dataset, along: str) -> Layout:
    apart = environment_axes(results)  # which cannot share a colour scale
    layout = Layout.by_column(
        [each for each in varying_axes(results) if each not in (along, *apart)], results
    )
    return layout._replace(others=apart + layout.others)


def capacity_heat_map(
    results: xarray.Dataset,
    along: str | None = None,
    variable: str | None = None,
    *,
    ax: AxesOption = None,
    figure: FigureBase | None = None,
    size: SizeOption = None,
) -> Figure:
    """A series by colour, against capacity or the amount of data and against time.

    Args:
        results: A sweep's results, with up to one further axis that varies.
        along: By default the first axis of capacity, or else of the amount of data.
        variable: By default the held-out error where there is one, and else the return.
        ax: matplotlib `Axes` to draw in, one for each panel.
        figure: A matplotlib `Figure` or `SubFigure` to draw in.
        size: For a paper: "column", "page", a width in inches, or (width, height).
    """
    with placed(ax, figure, size) as place:
        return _heat_map(results, _along(results, along), variable, place)


def _heat_map(results: xarray.Dataset, along: str, variable: str | None, place: Place) -> Figure:
    results, progress = as_far_as_all_got(in_order(results, along))
    name = variable or headline_series(results)[0]
    time = str(variable_of(results, name).dims[-1])
    if time not in TIME:
        raise InputError(f"{name} should end in an `episode` or a `step` dimension; select from any other")
    layout, axis = heat_map_layout(results, along).complete(), SizeAxis(results, along)
    window = max(1, math.ceil(results.sizes[time] / _TIMES))
    metric = metric_of(results, name)
    smooth = windowed(scores(results, name, higher_is_better=metric.better == "higher"), window)
    with np.errstate(invalid="ignore"):
        maps = pooled_interquartile_mean(layout.arranged(smooth, time, along, "seed")[..., None, :])[:, 0]
    maps[layout.arranged((smooth.isnull() & exists(results)).any("seed"), time, along)[:, 0]] = np.nan
    kept = np.isfinite(maps).any((0, 2))
    maps, times = maps[:, kept], smooth[time].values[kept]

    caption = [f"Interquartile mean of {describe_seeds(results)}."]
    has_fit = time == "step" and residual_of(results) in results
    if has_fit:
        places = layout.arranged(threshold_places(results, along, over_time=True), time)[:, 0]
        caption.append(_threshold_note(results, along, bool((places >= 0).any())))
    unstable = _unstable_peaks(results, layout, along, name)[:, 0]
    if unstable.any():
        caption.append(f"A diamond at the end of training {_UNSTABLE}")
    caption += [count_runs(results).note("orange is where over a quarter had", ""), progress]
    titles = column_titles(results, layout.column)
    figure, (panels,) = Frame(
        shared_title(results),
        titles,
        [[axis_label(results, time)] * len(titles)],
        [axis.label] * len(titles),
        " ".join(caption),
        extra_right=0.95 if place.is_usual else 0.45,
        extra_below=axis.room,
        height=2.5 if place.is_usual else None,
    ).build(place)
    if not times.size:
        for axes in panels:
            note_empty(axes)
        return figure

    finite = maps[np.isfinite(maps)]
    norm = (LogNorm if metric.scale == "log" and spans_decades(maps) else Normalize)(
        finite.min(), finite.max()
    )
    edges = _edges(axis.places[axis.order]), _edges(times)
    for column, (axes, values) in enumerate(zip(panels, maps, strict=True)):
        # Infinite values are masked, so they are drawn as an overflow of their own.
        shown = np.where(np.isinf(values), 2 * abs(finite).max() + 1, values)
        mesh = axes.pcolormesh(*edges, shown[:, axis.order], norm=norm, rasterized=True)
        mesh.set_cmap(mesh.cmap.with_extremes(over=_DIVERGED_COLOUR))
        axes.grid(False)
        count_ticks(axes.yaxis)
        for boundary in axis.boundaries:
            axes.axvline(boundary, color=axes.get_facecolor(), linewidth=3)
        axis.mark(axes)
        peaks = axis.places[unstable[column]]
        _mark_unstable(axes, peaks, np.full(peaks.size, times[-1]), _DIVERGED_COLOUR)
        if has_fit:
            line = np.where(places[column] >= 0, axis.places[places[column]], np.nan)
            axes.plot(
                line, results[time].values, ":", color="white", linewidth=1.8, scalex=False, scaley=False
            )
    if place.is_usual and figure.get_layout_engine() is None:
        box, width = panels[-1].get_position(), figure.get_figwidth()
        beside = figure.add_axes((box.x1 + 0.15 / width, box.y0, 0.13 / width, box.height))
        bar = figure.colorbar(mesh, cax=beside)
    else:
        bar = panels[0].figure.colorbar(mesh, ax=list(panels))
    keep_literal(bar.ax.set_ylabel(drawable(quantity_label(results, name))))
    number_ticks(bar.ax.yaxis)
    return figure


def _edges(centres: np.ndarray) -> np.ndarray:
    halves = np.diff(centres) / 2 if len(centres) > 1 else np.array([0.5])
    return np.concatenate(
        [centres[:1] - halves[0], centres[:-1] + halves[: len(centres) - 1], centres[-1:] + halves[-1]]
    )
