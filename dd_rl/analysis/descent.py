"""A test for double descent."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from dd_rl.analysis import shapes
from dd_rl.analysis.aggregates import interquartile_mean
from dd_rl.analysis.axes import TIME, in_order, require_axis
from dd_rl.analysis.comparisons import Comparisons, fewest_seeds
from dd_rl.analysis.resampling import require_level
from dd_rl.analysis.runs import count_runs, scores, with_states
from dd_rl.analysis.statistics import windowed
from dd_rl.analysis.variables import is_error, prefers_higher, variable_of
from dd_rl.analysis.verdict import Change, Interval, Peak, Verdict
from dd_rl.errors import InputError

FEWEST_POINTS, MOST_POINTS = 3, 200
_RESOLUTION = (
    1e-4  # values this close, relatively, are tied: rounding alone can tell them apart in every seed
)


def double_descent(
    results: xarray.Dataset,
    variable: str,
    along: str,
    *,
    higher_is_better: bool | None = None,
    log: bool | None = None,
    level: float = 0.95,
    points: int = 50,
) -> Verdict:
    """Test one curve over seeds for descents and rises. Every axis but `along` and `seed` must be selected.

    A descent is an improvement: a fall in an error, or a rise in a return. With `log`, the default for
    errors, seeds are compared by ratio. A longer curve than `points` is first averaged over windows.
    A diverged run counts as worse than any other.
    """
    require_level(level)
    if not FEWEST_POINTS <= points <= MOST_POINTS:
        raise InputError(f"points should be from {FEWEST_POINTS} to {MOST_POINTS}, not {points!r}")
    results = in_order(with_states(results), along)
    require_axis(variable_of(results, variable), "seed")
    higher = prefers_higher(variable, higher_is_better)
    curves, labels, left_out = _curves(results, scores(results, variable, higher), along, points)
    negative = bool((curves[np.isfinite(curves)] < 0).any())
    if log and negative:
        raise InputError(f"{variable} has values below zero, which have no logarithm; pass log=False")
    log = is_error(variable) and not negative if log is None else log
    if log:
        with np.errstate(divide="ignore"):
            curves = np.log(np.maximum(curves, 0))
    curves = -curves if higher else curves

    verdict = Verdict(
        variable,
        along,
        higher,
        log,
        level,
        seeds=results.sizes["seed"],
        points=len(labels),
        left_out=left_out,
        runs=count_runs(results),
    )
    if verdict.seeds < fewest_seeds(level) or len(labels) < FEWEST_POINTS:
        return verdict
    comparisons = Comparisons(
        curves, level, resolution=_RESOLUTION * (1 if log else np.nan_to_num(abs(curves), posinf=0))
    )
    moves = shapes.moves(comparisons.rises, comparisons.critical)
    # Large but finite, so that of two points where runs diverged, the one with more is the higher.
    turns = shapes.turning_points(
        moves, interquartile_mean(np.nan_to_num(curves, posinf=1e300, neginf=-1e300))
    )
    changes = tuple(_changes(comparisons, moves, turns, labels, log))
    peaks = tuple(_peaks(comparisons, changes, turns, labels))
    return replace(
        verdict,
        changes=changes,
        peaks=peaks,
        p_value=comparisons.p_value(shapes.strength(comparisons.rises, shapes.DOUBLE_DESCENT)),
        peak_p_value=comparisons.p_value(shapes.strength(comparisons.rises, shapes.PEAK)),
        peak_bound=None if peaks else _size(comparisons.highest_possible_peak(), log),
    )


def _curves(
    results: xarray.Dataset, values: xarray.DataArray, along: str, points: int
) -> tuple[np.ndarray, list[Any], int]:
    """The values as [point, seed], each point's label, and how many places only some seeds have reached."""
    if along == "seed":
        raise InputError("test along a dimension other than 'seed'")
    require_axis(values, along)
    if others := [
        str(each) for each, size in values.sizes.items() if each not in (along, "seed") and size > 1
    ]:
        raise InputError(f"select one value of {', '.join(others)} first, with results.sel(...)")
    table = values.transpose("seed", along, ...).values.reshape(values.sizes["seed"], values.sizes[along])
    known, wanted = ~np.isnan(table), np.ones(table.shape[1], bool)
    if along in TIME:  # a run may skip a measurement, or measure on a sparser schedule
        wanted = np.isfinite(table).any(0)
        known = np.logical_or.accumulate(known[:, ::-1], 1)[:, ::-1]
    places = np.flatnonzero(wanted & known.all(0))
    window = max(1, math.ceil(len(places) / points))
    means = windowed(xarray.DataArray(table[:, places], dims=("seed", "place")), window)
    whole = means.isel(place=means.notnull().all("seed"))
    labels = results[along].values[places[whole.place.values.astype(int)]].tolist()
    return (
        whole.values.T,
        labels,
        int(wanted.sum()) - len(places) + window * (means.sizes["place"] - len(labels)),
    )


def _size(difference: float, log: bool) -> float:
    return math.inf if log and difference > 700 else math.exp(difference) if log else difference


def _changes(
    comparisons: Comparisons, moves: Sequence[shapes.Move], turns: list[int], labels: list[Any], log: bool
) -> Iterator[Change]:
    fences = [-1, *turns, len(labels)]
    for index, move in enumerate(moves):
        before, start, end, after = fences[index : index + 4]
        rising = move.direction == shapes.UP
        top, bases = (end, np.arange(before + 1, end)) if rising else (start, np.arange(start + 1, after))
        size = Interval(*(_size(each, log) for each in comparisons.height(top, bases)))
        yield Change("rise" if rising else "descent", labels[start], labels[end], size)


def _peaks(
    comparisons: Comparisons, changes: Sequence[Change], turns: list[int], labels: list[Any]
) -> Iterator[Peak]:
    rises_to = comparisons.rises - comparisons.rises.T > comparisons.critical
    for index, rise in enumerate(changes[:-1]):
        if rise.kind == "rise":
            start, top, end = turns[index : index + 3]
            rivals = [labels[each] for each in range(start, end + 1) if not rises_to[each, top]]
            yield Peak(labels[top], (rivals[0], rivals[-1]), rise.size)
