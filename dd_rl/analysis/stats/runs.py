"""Each run's values, with those that diverged or are unfinished told apart."""

from typing import NamedTuple

import numpy as np
import xarray

from dd_rl.analysis.dataset.axes import TIME, counts_updates, time_axis
from dd_rl.analysis.dataset.gaps import values_of
from dd_rl.analysis.dataset.meanings import metric_of, prefers_higher, with_meaning
from dd_rl.analysis.dataset.states import exists, only_states, unfinished, with_states
from dd_rl.analysis.dataset.variables import headline_series, headlines, is_entropy, measured
from dd_rl.analysis.stats.statistics import late_mean


class RunCounts(NamedTuple):
    total: int
    diverged: int
    unfinished: int

    def note(self, if_diverged: str, if_unfinished: str) -> str:
        """A sentence for each kind of run that has no result, with what became of them."""
        kinds = (self.diverged, "Diverged", if_diverged), (self.unfinished, "Unfinished", if_unfinished)
        return " ".join(
            f"{state}: {count:,} of {self.total:,} runs; {fate}." for count, state, fate in kinds if count
        )


def count_runs(results: xarray.Dataset) -> RunCounts:
    return RunCounts(*(int(each.sum()) for each in (exists(results), results.diverged, unfinished(results))))


def outcome(results: xarray.Dataset, name: str) -> xarray.DataArray:
    """One number for each finished run, and NaN for the rest.

    A series gives its mean over the run's last tenth, and churn its longest lag.
    """
    values = values_of(results, name)
    if "lag" in values.dims:
        values = values.sel(lag=values.lag.max(), drop=True)
    if any(each in values.dims for each in TIME):
        values = late_mean(values)
    return with_meaning(values.astype(float).where(results.finished), name, metric_of(results, name))


def per_run(results: xarray.Dataset, name: str) -> xarray.Dataset:
    """Results that hold only that variable's outcome."""
    results = with_states(results, name)
    return only_states(results).assign({name: outcome(results, name)}).drop_vars(TIME, errors="ignore")


def ending_of(results: xarray.Dataset, series: str) -> str:
    """The variable whose outcome says how a series ends: its last value, unless that is one noisy sample."""
    noisy = series.startswith("episode_") or metric_of(results, series).noisy
    return series if noisy or f"final_{series}" not in results else f"final_{series}"


def scored_by(results: xarray.Dataset) -> list[str]:
    """What these runs can be compared by, best first."""
    # The return in training would mark an agent down for exploring.
    finals = [ending_of(results, name) for name in headlines(results)] + [
        "final_exact_return",
        "final_eval_return",
    ]
    return measured(results, finals) + [each for each in headline_series(results) if not is_entropy(each)]


def scores(
    results: xarray.Dataset, name: str, higher_is_better: bool | None, diverged_score: float | None = None
) -> xarray.DataArray:
    """A variable, where a run is the worst possible once it has diverged, and NaN until it gets there."""
    values = values_of(results, name).astype(float)
    times = [each for each in TIME if each in values.dims or each in values.coords]
    if name.startswith("final_") or not times:
        values = values.where(results.finished)
    if not results.diverged.any():
        return values
    if diverged_score is None:
        diverged_score = -np.inf if prefers_higher(results, name, higher_is_better) else np.inf
    alive = values.copy(data=np.isfinite(values.values))
    for time in set(TIME).intersection(values.dims):
        backwards = {time: slice(None, None, -1)}
        alive = alive.isel(backwards).cumsum(time).isel(backwards) > 0
    return values.where(alive | ~results.diverged, diverged_score)


def as_far_as_all_got(results: xarray.Dataset) -> tuple[xarray.Dataset, str]:
    """An unfinished sweep as if its budget were what all runs have spent, and a sentence to say so."""
    results = with_states(results)
    behind = unfinished(results)
    if not behind.any():
        return results, ""
    spent = {"step": results.total_steps}
    if "episode" in results.dims:
        spent["episode"] = results.episode_return.count("episode")
    reached = {time: int(each.where(behind).min()) for time, each in spent.items()}
    cut = results.sel({time: slice(end) for time, end in reached.items()})
    cut = cut.drop_vars([name for name in results if str(name).startswith("final_")])
    for name in [str(name) for name in cut if f"final_{name}" in results]:
        cut[f"final_{name}"] = with_meaning(late_mean(cut[name], share=0), name, metric_of(results, name))
    time = time_axis(results)
    last = cut[time].values.max(initial=0)
    unit = "update" if counts_updates(results) else time
    note = f"The sweep is unfinished: this is as of {unit} {last:,}, which all runs have reached."
    if time == "episode":
        note += f" What is measured along steps is as of step {cut.step.values.max(initial=0):,}."
    return cut.assign(finished=exists(results) & ~results.diverged), note
