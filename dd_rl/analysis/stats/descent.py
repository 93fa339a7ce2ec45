"""A test for double descent."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray

from dd_rl.analysis.dataset.axes import TIME, counts_updates, in_order, is_capacity, magnitudes, require_axis
from dd_rl.analysis.dataset.meanings import metric_of, prefers_higher, variable_of
from dd_rl.analysis.dataset.states import exists, with_states
from dd_rl.analysis.dataset.wording import axis_noun, in_a_sentence
from dd_rl.analysis.stats import shapes
from dd_rl.analysis.stats.comparisons import Comparisons, fewest_seeds
from dd_rl.analysis.stats.instability import is_fitted, training_error_for
from dd_rl.analysis.stats.pooling import interquartile_mean
from dd_rl.analysis.stats.resampling import require_level
from dd_rl.analysis.stats.runs import count_runs, ending_of, outcome, per_run, scores
from dd_rl.analysis.stats.statistics import windowed
from dd_rl.analysis.stats.verdict import Change, Fit, Interval, Peak, Verdict
from dd_rl.errors import InputError

FEWEST_POINTS, MOST_POINTS = 3, 200
# Values this close, relatively, are tied: rounding alone can tell them apart in every seed.
_RESOLUTION = 1e-4


class _Points(NamedTuple):
    """The places along an axis that are tested, in windows. Each window kept is one point of the curve."""

    places: np.ndarray
    window: int
    kept: np.ndarray
    labels: list[Any]
    left_out: int  # places that only some seeds have reached

    def of(self, table: np.ndarray) -> np.ndarray:
        """From `[seed, place]` to `[point, seed]`."""
        return _window_means(table[:, self.places], self.window).values.T[self.kept]


def double_descent(
    results: xarray.Dataset,
    variable: str,
    along: str,
    *,
    higher_is_better: bool | None = None,
    log: bool | None = None,
    level: float = 0.95,
    points: int = 50,
    training_error: str | None = None,
) -> Verdict:
    """Test one curve over seeds for descents and rises. Every axis but `along` and `seed` must be selected.

    A descent is an improvement: a fall in an error, or a rise in a return. A diverged run counts as worse
    than any other. A peak at which the training error peaks too is instability, and not double descent.

    Args:
        results: Any dataset with the dimensions `seed` and `along`.
        variable: The name of the curve.
        along: The dimension that it runs along: of capacity, of the amount of data, or of time.
        higher_is_better: Needed where the variable has no declared direction.
        log: Whether to compare seeds by ratio. That is the default on a log scale, as errors have.
        level: The confidence at which the verdict's statements about the curve hold together.
        points: A longer curve than this is first averaged over windows.
        training_error: The variable that says how well the runs fit what they train on. By default it is
            `fit_error`, or else a value agent's `loss`, or else the error on the training levels.
    """
    require_level(level)
    if not FEWEST_POINTS <= points <= MOST_POINTS:
        raise InputError(f"points should be from {FEWEST_POINTS} to {MOST_POINTS}, not {points!r}")
    results = in_order(with_states(results, variable), along)
    require_axis(variable_of(results, variable), "seed")
    if training_error is not None:
        variable_of(results, training_error)
    results, unpaired = _with_paired_seeds(results, level)
    higher = prefers_higher(results, variable, higher_is_better)
    table = _table(scores(results, variable, higher), along)
    tested = _points(table, results[along], points)
    curves, labels = tested.of(table), tested.labels
    negative = bool((curves[np.isfinite(curves)] < 0).any())
    if log and negative:
        raise InputError(f"{variable} has values below zero, which have no logarithm; pass log=False")
    if log is None:
        log = metric_of(results, variable).scale == "log" and not negative
    curves = _logarithm(curves) if log else curves
    curves = -curves if higher else curves

    verdict = Verdict(
        variable,
        along,
        higher,
        log,
        level,
        seeds=results.sizes["seed"],
        points=len(labels),
        left_out=tested.left_out,
        runs=count_runs(results),
        unpaired_seeds=unpaired,
        title=_title(results, variable),
        setting=_setting(results, along),
        unit="update" if along == "step" and counts_updates(results) else along,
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
    training = _training(results, variable, along, training_error, tested) if len(moves) > 1 else None
    peaks = tuple(_peaks(comparisons, changes, turns, labels, training, level))
    return replace(
        verdict,
        changes=changes,
        peaks=peaks,
        fit_title=_title(results, training[0]) if training else "",
        p_value=comparisons.p_value(shapes.strength(comparisons.rises, shapes.DOUBLE_DESCENT)),
        peak_p_value=comparisons.p_value(shapes.strength(comparisons.rises, shapes.PEAK)),
        peak_bound=None if peaks else _size(comparisons.highest_possible_peak(), log),
    )


def _title(results: xarray.Dataset, variable: str) -> str:
    return f"the {in_a_sentence(metric_of(results, variable).title or variable)}"


def _setting(results: xarray.Dataset, along: str) -> str:
    if along in TIME:
        return "During training"
    if is_capacity(results, along):
        return "As the network grows"
    noun = axis_noun(results, along)
    if magnitudes(results, along) is None:
        return f"Across the values of {noun}"
    return f"As {'' if noun == along else 'the '}{noun} grows"


def verdict_on_endings(results: xarray.Dataset, series: str, along: str) -> Verdict:
    """`double_descent` on how the runs end, in a series and in their training error.

    Args:
        results: One curve's runs, with their series.
        series: The name of the series.
        along: An axis of the sweep.
    """
    name = ending_of(results, series)
    runs = per_run(results, name)
    training = training_error_for(results, series)
    if training is not None:
        training = ending_of(results, training)
        runs[training] = outcome(results, training)
    return double_descent(runs, name, along, training_error=training)


def _with_paired_seeds(results: xarray.Dataset, level: float) -> tuple[xarray.Dataset, int]:
    """Only the seeds that all places have, if those are enough for a test; and how many that drops."""
    found = exists(results)
    others = [each for each in found.dims if each != "seed"]
    paired = (found | ~found.any("seed")).all(others).values
    if paired.all() or paired.sum() < fewest_seeds(level):
        return results, 0
    return results.isel(seed=paired), int((~paired).sum())


def _table(values: xarray.DataArray, along: str) -> np.ndarray:
    """The values as `[seed, place]`."""
    if along == "seed":
        raise InputError("test along a dimension other than 'seed'")
    require_axis(values, "seed")
    require_axis(values, along)
    if others := [
        str(each) for each, size in values.sizes.items() if each not in (along, "seed") and size > 1
    ]:
        raise InputError(f"select one value of {', '.join(others)} first, with results.sel(...)")
    return values.transpose("seed", along, ...).values.reshape(values.sizes["seed"], values.sizes[along])


def _window_means(table: np.ndarray, window: int) -> xarray.DataArray:
    return windowed(xarray.DataArray(table, dims=("seed", "place")), window)


def _points(table: np.ndarray, axis: xarray.DataArray, most: int) -> _Points:
    known, wanted = ~np.isnan(table), np.ones(table.shape[1], bool)
    if axis.name in TIME:  # a run may skip a measurement, or measure on a sparser schedule
        wanted = np.isfinite(table).any(0)
        known = np.logical_or.accumulate(known[:, ::-1], 1)[:, ::-1]
    places = np.flatnonzero(wanted & known.all(0))
    window = max(1, math.ceil(len(places) / most))
    means = _window_means(table[:, places], window)
    kept = means.notnull().all("seed").values
    labels = axis.values[places[means.place.values[kept].astype(int)]].tolist()
    left_out = int(wanted.sum()) - len(places) + window * int((~kept).sum())
    return _Points(places, window, kept, labels, left_out)


def _training(
    results: xarray.Dataset, variable: str, along: str, given: str | None, tested: _Points
) -> tuple[str, np.ndarray] | None:
    """The training error's name and `[point, seed]`, if one is measured like the variable."""
    name = given or training_error_for(results, variable)
    if name is None:
        return None
    errors = variable_of(results, name)
    if given is None and set(errors.dims) != set(results[variable].dims):
        return None
    if (errors < 0).any():
        raise InputError(f"{name} has values below zero, so it is no training error; name another")
    return name, tested.of(_table(scores(results, name, higher_is_better=False), along))


def _logarithm(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(values, 0))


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
    comparisons: Comparisons,
    changes: Sequence[Change],
    turns: list[int],
    labels: list[Any],
    training: tuple[str, np.ndarray] | None,
    level: float,
) -> Iterator[Peak]:
    rises_to = comparisons.rises - comparisons.rises.T > comparisons.critical
    for index, rise in enumerate(changes[:-1]):
        if rise.kind == "rise":
            start, top, end = turns[index : index + 3]
            rivals = [labels[each] for each in range(start, end + 1) if not rises_to[each, top]]
            fit = None if training is None else _fit(*training, start, top, end, level)
            yield Peak(labels[top], (rivals[0], rivals[-1]), rise.size, fit)


def _fit(name: str, errors: np.ndarray, start: int, top: int, end: int, level: float) -> Fit | None:
    """Whether the training error `[point, seed]` also rises to the top of a peak, and then falls.

    One side would not do: it falls with capacity and with time, and rises with data, when all is well.
    """
    known = np.flatnonzero(~np.isnan(errors).any(-1))
    inside = known[(known >= start) & (known <= end)]
    if top not in inside[1:-1]:
        return None
    if is_fitted(errors[known], int(np.searchsorted(known, top))):
        return Fit(name, None)
    comparisons = Comparisons(_logarithm(errors[inside]), level, _RESOLUTION)
    middle = int(np.searchsorted(inside, top))
    rise, fall = comparisons.rises[:, middle].max(), -comparisons.rises[middle].min()
    if min(rise, fall) <= comparisons.critical:
        return Fit(name, None)
    height = comparisons.height(middle, np.arange(middle))
    return Fit(name, Interval(*(_size(each, log=True) for each in height)))
