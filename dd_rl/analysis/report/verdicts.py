"""The curves that a report tests for double descent."""

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import xarray

from dd_rl.analysis.dataset.axes import TIME, ladders, parts_of, size_axes, varying_axes
from dd_rl.analysis.dataset.meanings import metric_of
from dd_rl.analysis.dataset.variables import (
    headline_series,
    headlines,
    measured,
    series_for,
)
from dd_rl.analysis.dataset.wording import axis_noun, counted, describe_labels, describe_ladder, quantity_name
from dd_rl.analysis.stats.descent import double_descent, verdict_on_endings
from dd_rl.analysis.stats.runs import as_far_as_all_got, ending_of
from dd_rl.analysis.stats.verdict import Verdict
from dd_rl.metric import quantity_of

MOST_CURVES = 100  # in each group
MANY_RUNS = 10_000  # past which a report tests and resamples more coarsely, to stay quick
_SOFTMAX = (
    "A value agent's entropy is that of a softmax over its Q values, so it follows their scale. An early "
    "rise and fall is usual while they are first learned, and says nothing about double descent."
)
_RESETS = "But this sweep resets networks, and the test counts the setback from a reset like any other."


@dataclass(frozen=True)
class Group:
    """One quantity along one axis, in each cell of the others."""

    title: str
    note: str
    verdicts: list[tuple[str, Verdict]]  # with their cells' labels
    left_out: int
    caution: str = ""  # shown even while the verdicts are folded away

    over_time: bool = False

    def is_notable(self, verdict: Verdict) -> bool:
        """A lone peak along capacity may be the interpolation threshold. Early in training, one is usual."""
        return verdict.detected or verdict.unstable or (bool(verdict.peaks) and not self.over_time)

    @property
    def has_finding(self) -> bool:
        return any(self.is_notable(verdict) for _, verdict in self.verdicts)

    @property
    def tally(self) -> str:
        tested = [verdict for _, verdict in self.verdicts if verdict.changes is not None]
        if not tested or len(self.verdicts) == 1:
            return f"{self.verdicts[0][1].headline}."
        curves = counted(len(tested), "curve")
        counts = {
            "Double descent": sum(each.detected for each in tested),
            "Instability, not double descent,": sum(each.unstable for each in tested),
        }
        sentences = [f"{finding} in {count} of {curves}." for finding, count in counts.items() if count]
        text = " ".join(sentences) or f"No double descent found in {curves}."
        if lone := sum(
            each.shape == "peak without a first descent" and self.is_notable(each) for each in tested
        ):
            text += f" In {lone} of them, it gets worse and then better, with no gain before."
        if untested := len(self.verdicts) - len(tested) + self.left_out:
            text += f" Not tested: {untested:,} more."
        return text


def groups(results: xarray.Dataset) -> Iterator[Group]:
    """The headline quantities along each axis of capacity or data, as runs end; and then along time."""
    ended, progress = as_far_as_all_got(results)
    for along, series in itertools.product(size_axes(results), headline_series(results)):
        when = "as last measured" if ending_of(results, series) != series else "over its last tenth"
        for ladder in ladders(results, along):
            note = f"Each run counts {when}. {progress}"
            group = _group(ended.isel({along: ladder.places}), series, along, note)
            yield replace(
                group, title=f"{group.title} by {describe_ladder(ladder) or axis_noun(results, along)}"
            )
    for series in headline_series(results):
        group = _group(results, series, str(results[series].dims[-1]), "")
        peaked = [verdict for _, verdict in group.verdicts if verdict.peaks]
        softmax = any(quantity_of(each.variable) == "softmax_entropy" for each in peaked)
        group = replace(
            group, title=f"{group.title} during training", note=_SOFTMAX * softmax, over_time=True
        )
        found = any(map(group.is_notable, peaked))
        yield replace(group, caution=_RESETS) if found and _has_resets(results) else group


def _has_resets(results: xarray.Dataset) -> bool:
    names: list[Any] = []
    json.loads(results.attrs.get("sweep", "{}"), object_hook=lambda table: names.append(table.get("name")))
    return "reset" in names or "handover" in names


def _group(results: xarray.Dataset, series: str, along: str, note: str) -> Group:
    others = [each for each in varying_axes(results) if each != along]
    if "agent" in others and metric_of(results, series).headline:
        # An agent may be judged by other headlines alone: a value agent has no critic to test.
        judged_by = [measured(part, headlines(results)) for _, part in parts_of(results, ["agent"])]
        results = results.isel(agent=[series in each or not each for each in judged_by])
    verdicts, coarse = [], along in TIME and results.diverged.size > MANY_RUNS
    for labels, cell in itertools.islice(parts_of(results, others), MOST_CURVES):
        name = series_for(cell, series)
        if along in results.diverged.dims:
            verdict = verdict_on_endings(cell, name, along)
        else:
            verdict = double_descent(cell, name, along, points=20 if coarse else 50)
        verdicts.append((describe_labels(labels), verdict))
    left_out = math.prod(results.sizes[each] for each in others) - len(verdicts)
    return Group(quantity_name(results, series), note, verdicts, left_out)
