"""The summary table, as text in rows."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray

from dd_rl.analysis.dataset.axes import cell_axes, counts_updates, with_free_names
from dd_rl.analysis.dataset.states import exists, seed_counts, unfinished, with_states
from dd_rl.analysis.dataset.variables import (
    has_softmax,
)
from dd_rl.analysis.dataset.wording import outcome_label
from dd_rl.analysis.stats.runs import outcome
from dd_rl.analysis.stats.statistics import mean_interval, summary
from dd_rl.errors import InputError, suggestion

NO_VALUE = "-"


class Table(NamedTuple):
    labels: list[str]  # the headings of the columns that name a row
    numbers: list[str]  # and of the rest
    rows: Iterator[list[str]]
    length: int
    notes: list[str]


def _estimate(mean: float, high: float) -> str:
    if math.isnan(mean):
        return NO_VALUE
    form = ".2e" if abs(mean) >= 1e6 or 0 < abs(mean) < 1e-3 else ".3f" if abs(mean) < 10 else ".1f"
    return f"{mean:{form}}" + ("" if math.isnan(high) else f" ± {high - mean:{form}}")


def _columns(results: xarray.Dataset, variables: Sequence[str] | None) -> dict[str, xarray.DataArray]:
    """One number for each run, by heading."""
    usual = summary(results)
    usual["entropy"] = usual.entropy.where(~has_softmax(results))
    if variables is None:
        return {str(name).replace("_", " "): each for name, each in usual.items() if each.notnull().any()}
    if not variables:
        raise InputError("name at least one variable for the table, or leave variables out")
    columns = {}
    for name in variables:
        if name in usual.data_vars:
            columns[name.replace("_", " ")] = usual[name]
        elif name in results.data_vars:
            heading = outcome_label(results, name)
            columns[name if heading in columns else heading] = outcome(results, name)
        else:
            raise InputError(
                f"the results have no {name!r}; {suggestion(str(name), map(str, [*usual, *results]))}"
            )
    return columns


def summary_table(results: xarray.Dataset, variables: str | Sequence[str] | None = None) -> Table:
    """A row for each cell. With `variables`, they are its only numbers besides any missing runs."""
    if (
        not {"finished", "diverged", "parameters", "total_steps"} <= set(results)
        or "seed" not in results.dims
    ):
        raise InputError(
            "a table needs a sweep's results with all of their variables and the dimension seed; select runs "
            "with results.sel(...), one seed as seed=[0], and columns with variables="
        )
    results = with_states(with_free_names(results))
    axes, runs = cell_axes(results), exists(results)
    columns = _columns(results, [variables] if isinstance(variables, str) else variables)
    intervals = {name: mean_interval(values, runs=runs) for name, values in columns.items()}
    estimates = [(each["mean"].values, each["high"].values) for each in intervals.values()]
    labels = [results[axis].values for axis in axes]
    seeds = runs.sum("seed").values
    sizes = {"seeds": seeds} if len(set(seed_counts(results))) > 1 else {}
    missing = {"diverged": results.diverged.sum("seed").values}
    if variables is None:
        sizes["parameters"] = results.parameters.max("seed").values
        sizes["updates" if counts_updates(results) else "steps"] = results.total_steps.mean("seed").values
    elif not results.diverged.any():
        missing = {}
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
    elif {"return", "entropy", "softmax entropy"} & set(intervals):
        notes[0] += " Return and entropy cover the last tenth of each run."
    if states := [state for state, counts in missing.items() if counts.any()]:
        notes.append(
            f"A row with any {' or '.join(states)} seed has no mean, since the rest are only survivors."
        )
    return Table(axes, [*sizes, *intervals, *missing], rows, int(np.count_nonzero(seeds)), notes)
