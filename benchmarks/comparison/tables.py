"""The record as Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from comparison.record import OURS, PEERS, Limits, Record, Result, Side
from comparison.verdict import (
    PYTHON_TOLERANCE,
    Gain,
    Goal,
    check_goals,
    python_over_cli,
    row_goals,
    share,
    speeds,
    times,
)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *lines]) if lines else ""


def _middle(values: Iterable[float | None], form: str) -> str:
    known = [value for value in values if value is not None]
    return format(median(known), form) if known else ""


def _spread(values: Sequence[float], form: str = ",.0f", unit: str = "") -> str:
    """The median, and half the range."""
    spread = f" ± {(max(values) - min(values)) / 2 / median(values):.0%}" if len(values) > 1 else ""
    return _middle(values, form) + unit + spread


def _share(result: Result, limits: Limits | None, sides: Sequence[Side]) -> str:
    fraction, limit = share(result, limits, sides)
    return f"{fraction:.0%} of {limit}"


def _named(result: Result, side: Side) -> str:
    seeds = result.trials[side][0].seeds
    return side + (f", {seeds} of {result.seeds} seeds" if seeds < result.seeds else "")


def _gains(gain: Gain | None) -> str:
    if gain is None:
        return ""
    return times(gain.speed) + ("" if gain.whole_process is None else f" ({times(gain.whole_process)})")


def _summary(name: str, result: Result, limits: Limits | None) -> list[str]:
    gain = Gain.over(result, PEERS)
    return [
        f"`{name}`{' (held out)' * result.held_out}: {result.title}",
        result.size,
        _spread(speeds(result, OURS)),
        _named(result, gain.peer) if gain else "none",
        _gains(gain),
        _gains(Gain.over(result, [Side.SPLIT])),
        _share(result, limits, OURS) if result.needs else "",
    ]


def _details(name: str, result: Result, limits: Limits | None) -> Iterator[list[str]]:
    for side, trials in result.trials.items():
        yield [
            f"`{name}`",
            _named(result, side),
            _spread(speeds(result, [side])),
            _middle((trial.cold_first_step for trial in trials), ".1f"),
            _middle((trial.warm_first_step for trial in trials), ".1f"),
            _middle((trial.compile_seconds for trial in trials), ".1f"),
            _spread([trial.seconds for trial in trials], ".1f"),
            _middle((trial.peak_bytes / 2**20 for trial in trials), ",.0f"),
            _middle((trial.final_return for trial in trials), ".4g"),
            _share(result, limits, [side]),
        ]


def _checks(record: Record) -> Iterator[list[str]]:
    for name, check in record.checks.items():
        before = _spread(check.release_seconds, ".2f", " s") if check.release_seconds else ""
        yield [name, _spread(check.seconds, ".2f", " s"), before]


def _goals(record: Record) -> Iterator[list[str]]:
    goals = [
        (f"`{name}`", goal) for name, row in record.rows.items() for goal in row_goals(row, record.limits)
    ]
    goals += [(name, goal) for name, check in record.checks.items() for goal in check_goals(check)]
    if ratios := python_over_cli(list(record.rows.values())):
        measured, least = (
            f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            1 - PYTHON_TOLERANCE,
        )
        what = "`dd_rl.run`'s steps/s over `dd-rl run`'s: median and range"
        goals.append(("All rows", Goal(what, measured, f"{least:g}", min(ratios) >= least)))
    for name, goal in goals:
        yield [name, goal.what, goal.measured, goal.target, "met" if goal.met else "**missed**"]


def _machine(limits: Limits) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in limits.versions.items())
    rates = ", ".join(
        f"{rate / 1e9:,.0f} at {size // 1024:,} KiB" for size, rate in limits.bandwidths.items()
    )
    return (
        f"Measured on {limits.device}, with {versions}. Its limits were {limits.flops / 1e9:,.0f} GFLOP/s "
        f"and, in GB/s by the working set of a device, {rates}."
    )


def markdown(record: Record) -> str:
    rows = record.rows.items()
    summary = [
        "row",
        "settings × seeds × steps",
        "dd-rl, steps/s",
        "fastest peer",
        "gain (whole process)",
        f"over {Side.SPLIT}",
        "share of the limit",
    ]
    details = [
        "row",
        "side",
        "steps/s",
        "first step, cold (s)",
        "warm (s)",
        "compiling (s)",
        "whole process (s)",
    ]
    parts = [
        _table(summary, (_summary(*each, record.limits) for each in rows)),
        "\n".join(f"- `{name}`: {result.note}" for name, result in rows if result.note),
        _table(["wait", "now", Side.RELEASE], _checks(record)),
        _table(
            [*details, "peak memory (MiB)", "final return", "share of the limit"],
            (line for each in rows for line in _details(*each, record.limits)),
        ),
        record.limits and _machine(record.limits),
        _table(["", "figure", "measured", "target", ""], _goals(record)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
