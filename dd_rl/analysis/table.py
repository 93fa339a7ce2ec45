"""The summary table, as text in rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray

from dd_rl.analysis.axes import cell_axes, counts_updates
from dd_rl.analysis.runs import unfinished
from dd_rl.analysis.statistics import mean_interval, summary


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
    axes = cell_axes(results)
    intervals = {
        str(name).replace("_", " "): mean_interval(values)
        for name, values in summary(results).items()
        if values.notnull().any()
    }
    estimates = [(each["mean"].values, each["high"].values) for each in intervals.values()]
    labels = [results[axis].values for axis in axes]
    parameters, steps = results.parameters.values[..., 0], results.total_steps.values.mean(-1)
    missing = {"diverged": results.diverged.values.sum(-1)}
    if unfinished(results).any():
        missing["unfinished"] = unfinished(results).values.sum(-1)
    rows = (
        [
            *(str(each[index]) for each, index in zip(labels, place, strict=True)),
            f"{parameters[place]:,}",
            f"{steps[place]:,.0f}",
            *(_estimate(mean.item(place), high.item(place)) for mean, high in estimates),
            *(str(counts[place]) for counts in missing.values()),
        ]
        for place in np.ndindex(steps.shape)
    )
    notes = ["Means over seeds ± 95% intervals."]
    if "entropy" in intervals:
        notes[0] += " Return and entropy cover the last tenth of each run."
    if states := [state for state, counts in missing.items() if counts.any()]:
        notes.append(
            f"A row with any {' or '.join(states)} seed has no mean, since the rest are only survivors."
        )
    unit = "updates" if counts_updates(results) else "steps"
    return Table(axes, ["parameters", unit, *intervals, *missing], rows, steps.size, notes)
