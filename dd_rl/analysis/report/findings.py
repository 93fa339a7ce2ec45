"""Which settings differ and by how much, in sentences."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import xarray

from dd_rl.analysis.dataset.axes import Ladder, environment_axes, ladders, parts_of, varying_axes
from dd_rl.analysis.dataset.meanings import metric_of
from dd_rl.analysis.dataset.wording import (
    axis_label,
    counted,
    describe_labels,
    describe_ladder,
    display_name,
    in_a_sentence,
    number,
    outcome_label,
)
from dd_rl.analysis.stats.differences import Ranking, Scores, Standing, ranking
from dd_rl.analysis.stats.runs import as_far_as_all_got, count_runs, scored_by
from dd_rl.analysis.stats.verdict import Interval

_MOST_ENVIRONMENTS, _MOST_ROWS, _MOST_NAMED = 20, 50, 3


class Finding(NamedTuple):
    """One axis, or one ladder of it."""

    title: str
    headline: str
    details: str
    is_clear: bool
    rows: list[tuple[str, str, str]]  # a label, its score, and how far it is behind
    left_out: int  # rows


class Comparison(NamedTuple):
    """The findings in one environment."""

    environment: str
    score: str
    note: str
    findings: list[Finding]


def comparisons(results: xarray.Dataset) -> tuple[list[Comparison], int]:
    """One for each environment, since their scales differ; and how many environments were left out."""
    apart = environment_axes(results)
    if apart == varying_axes(results):
        return [], 0
    results, progress = as_far_as_all_got(results)
    parts = itertools.islice(parts_of(results, apart), _MOST_ENVIRONMENTS)
    found = [_comparison(part, describe_labels(labels), progress) for labels, part in parts]
    return found, math.prod(results.sizes[each] for each in apart) - len(found)


def _comparison(results: xarray.Dataset, environment: str, progress: str) -> Comparison:
    # Agents may be judged by different things, so take the first that all have.
    for variable in scored_by(results):
        if scores := Scores.of(results, variable):
            break
    else:
        return Comparison(environment, "", "Some settings have no result to be compared by.", [])
    findings = [
        _finding(results, axis, ladder, ranking(scores, axis, ladder.places), scores.log)
        for axis in varying_axes(results)
        for ladder in _compared(results, axis)
    ]
    seeds, score = scores.values.sizes["seed"], outcome_label(results, variable)
    notes = [
        f"Compared by {in_a_sentence(score)}, where {metric_of(results, variable).better} is better.",
        f"Each score is a {'geometric mean' if scores.log else 'mean'} over {counted(seeds, 'seed')}"
        + (" and over the other settings." if len(varying_axes(results)) > 1 else "."),
        count_runs(results).note("each counts as the worst of the runs that did not", ""),
        progress,
    ]
    findings.sort(key=lambda each: not each.is_clear)
    return Comparison(environment, score, " ".join(filter(None, notes)), findings)


def _compared(results: xarray.Dataset, axis: str) -> Iterator[Ladder]:
    found = ladders(results, axis, fewest=2)
    yield from found
    if len({place for each in found for place in each.places}) < results.sizes[axis]:
        yield Ladder(list(range(results.sizes[axis])))  # for the networks that have no like


def _finding(results: xarray.Dataset, axis: str, ladder: Ladder, ranked: Ranking, log: bool) -> Finding:
    def name(place: int) -> str:
        label = results[axis].values[place]
        if ladder.varies is None:
            return describe_labels({axis: label})
        widths = str(label).split("x")
        if ladder.varies == "depth":
            return f"depth {len(widths)}"
        return f"width {widths[0] if len(set(widths)) == 1 else display_name(axis, label)}"

    def by(gap: Interval) -> str:
        return f"by {'a factor of ' if log else ''}{_with_interval(gap)}"

    def listed(standings: list[Standing], last: str) -> str:
        names = [name(each.place) for each in standings]
        return _joined(names, last) if len(names) <= _MOST_NAMED else f"{len(names):,} others"

    best, *rest = ranked.standings
    behind, level = [each for each in rest if each.is_clear], [each for each in rest if not each.is_clear]
    last = rest[-1]
    if last.score == best.score and not ranked.reversals:
        headline, details = "These all have the same score.", []
    elif math.isnan(last.behind.low):
        headline = "One seed cannot tell these apart."
        details = [f"In it, {name(best.place)} is ahead of {name(last.place)} {by(last.behind)}."]
    elif not behind:
        headline = "No clear winner." if len(rest) > 1 or ranked.reversals else "No clear difference."
        details = [f"The largest gap has {name(best.place)} ahead of {name(last.place)} {by(last.behind)}."]
    else:
        named = behind if len(behind) <= _MOST_NAMED else behind[-1:]
        beaten = [f"{name(each.place)} {by(each.behind)}" for each in named]
        headline = f"{name(best.place)} beats {_joined(beaten, 'and')}."
        details = [f"It also beats {listed(behind[:-1], 'and')}."] if len(named) < len(behind) else []
        if level:
            details.append(f"These runs cannot tell it from {listed(level, 'or')}.")
    if ranked.reversals:
        (first, *more), winner = ranked.reversals, name(best.place)
        details.append(
            f"It depends on the other settings: with {describe_labels(first.cell)}, {name(first.place)} "
            f"beats {winner} {by(first.ahead)}."
        )
        if more:
            details.append(f"The order is also reversed in {counted(len(more), 'other case')}.")
    rows = [
        (name(each.place), number(each.score), "" if each is best else _with_interval(each.behind))
        for each in ranked.standings[:_MOST_ROWS]
    ]
    title = describe_ladder(ladder).capitalize() or (
        "Agent" if axis == "agent" else axis_label(results, axis)
    )
    if ladder.varies:
        headline = headline[0].upper() + headline[1:]
    is_clear = bool(behind or ranked.reversals)
    return Finding(title, headline, " ".join(details), is_clear, rows, len(ranked.standings) - len(rows))


def _with_interval(gap: Interval) -> str:
    return number(gap.estimate) + (
        "" if math.isnan(gap.low) else f" ({number(gap.low)} to {number(gap.high)})"
    )


def _joined(words: list[str], last: str) -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else words[0]
