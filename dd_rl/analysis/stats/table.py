"""The summary table, as text in rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray

from dd_rl.analysis.dataset.axes import cell_axes, counts_updates, with_free_names
from dd_rl.analysis.dataset.states import exists, seed_counts, unfinished, with_states
from dd_rl.analysis.dataset.variables import (
    has_softmax,
)
from dd_rl.analysis.stats.statistics import mean_interval, summary


class Table(NamedTuple):
    labels: list[str]  # the headings of the columns that name a row
    numbers: list[str]  # and of the rest
    rows: Iterator[list[str]]
    length: int
    notes: list[str]


def _estimate(mean: float, high: float) -> str:
    if math.isnan(mean):
        return "-"
    form = ".2e" if abs(mean) >= 1e6 or 0 < abs(mean) < 1e-3 else ".3f" if abs(mean) < 10 else ".1f"
    return f"{mean:{form}}" + ("" if math.isnan(high) else f" ± {high - mean:{form}}")


def summary_table(results: xarray.Dataset) -> Table:
    """A row for each cell."""
    results = with_states(with_free_names(results))
    axes, runs, columns = cell_axes(results), exists(results), summary(results)
    columns["entropy"] = columns.entropy.where(~has_softmax(results))
    intervals = {
        str(name).replace("_", " "): mean_interval(values, runs=runs)
        for name, values in columns.items()
        if values.notnull().any()
    }
    estimates = [(each["mean"].values, each["high"].values) for each in intervals.values()]
    labels = [results[axis].values for axis in axes]
    seeds = runs.sum("seed").values
    sizes = {"seeds": seeds} if len(set(seed_counts(results))) > 1 else {}
    sizes["parameters"] = results.parameters.max("seed").values
    sizes["updates" if counts_updates(results) else "steps"] = results.total_steps.mean("seed").values
    missing = {"diverged": results.diverged.sum("seed").values}
    if unfinished(results).any():
        missing["unfinished"] = unfinished(results).sum("seed").values
    rows = (
        [
            *(str(each[index]) for each, index in zip(labels, place, strict=True)),
            *(f"{each[place]:,.0f}" for each in sizes.values()),
            *(_estimate(mean.item(place), high.item(place)) for mean, high in estimates),
            *(str(counts[place]) for counts in missing.values()),
        ]
        for place in np.ndindex(seeds.shape)
        if seeds[place]
    )
    notes = ["Means over seeds ± 95% intervals."]
    if "mean reward" in intervals:
        notes[0] += " Return, reward and entropy cover the last tenth of each run."
        notes.append("Reward is the mean for a step. A row has no return if a seed ended no episode.")
    elif "entropy" in intervals or "softmax entropy" in intervals:
        notes[0] += " Return and entropy cover the last tenth of each run."
    if states := [state for state, counts in missing.items() if counts.any()]:
        notes.append(
            f"A row with any {' or '.join(states)} seed has no mean, since the rest are only survivors."
        )
    return Table(axes, [*sizes, *intervals, *missing], rows, int(np.count_nonzero(seeds)), notes)
