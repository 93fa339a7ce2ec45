"""The record as Markdown."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from comparison.record import OURS, PEERS, Limits, Record, Result, Side, Target
from comparison.verdict import PYTHON_TOLERANCE, Gain, in_time, python_over_cli, share, speeds, verdict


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


def times(gain: float | None) -> str:
    """Rounded down, so that a miss never reads as its target."""
    return "" if gain is None else f"{math.floor(10 * gain) / 10:.1f}×"


def _share(result: Result, limits: Limits | None, sides: Sequence[Side]) -> str:
    fraction, limit = share(result, limits, sides)
    return f"{fraction:.0%} of {limit}"


def _target(target: Target) -> str:
    parts = [
        target.speed and f"{target.speed:g}×" + (f" or {target.or_share:.0%}" if target.or_share else ""),
        target.whole_process and f"{target.whole_process:g}× whole",
    ]
    return ", ".join(filter(None, parts))


def _named(result: Result, side: Side) -> str:
    seeds = result.trials[side][0].seeds
    return side + (f", {seeds} of {result.seeds} seeds" if seeds < result.seeds else "")


def _summary(name: str, result: Result, limits: Limits | None) -> list[str]:
    gain, peer = Gain.over(result, PEERS), ["none", "", "", ""]
    if gain:
        peer = [
            _named(result, gain.peer),
            _spread(speeds(result, [gain.peer])),
            times(gain.speed),
            times(gain.whole_process),
        ]
    outcome = verdict(result, limits)
    return [
        f"`{name}`{' (held out)' * result.held_out}: {result.title}",
        result.size,
        _spread(speeds(result, OURS)),
        *peer,
        _share(result, limits, OURS) if result.needs else "",
        _target(result.target),
        outcome if outcome == "met" else f"**{outcome}**",
    ]


def _split(record: Record) -> Iterator[list[str]]:
    for name, result in record.rows.items():
        if gain := Gain.over(result, [Side.SPLIT]):
            yield [
                f"`{name}`",
                _spread(speeds(result, [Side.SPLIT])),
                times(gain.speed),
                times(gain.whole_process),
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
    def judged(met: bool) -> str:
        return "met" if met else "**missed**"

    for name, check in record.checks.items():
        target = [f"{check.most:g} s", judged(in_time(check))] if check.most else ["", ""]
        yield [name, _spread(check.seconds, ".2f", " s"), *target]
    if ratios := python_over_cli(list(record.rows.values())):
        yield [
            "`dd_rl.run`'s steps/s over `dd-rl run`'s: the median of the rows, and their range",
            f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            f"{1 - PYTHON_TOLERANCE:g}",
            judged(min(ratios) >= 1 - PYTHON_TOLERANCE),
        ]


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
    summary = ["row", "settings × seeds × steps", "dd-rl, steps/s", "fastest peer", "its steps/s", "gain"]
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
        _table(
            [*summary, "gain, whole process", "share of the limit", "target", ""],
            (_summary(*each, record.limits) for each in rows),
        ),
        "\n".join(f"- `{name}`: {result.note}" for name, result in rows if result.note),
        _table(["row", f"{Side.SPLIT}, steps/s", "gain", "gain, whole process"], _split(record)),
        _table(["check", "measured", "target", ""], _checks(record)),
        _table(
            [*details, "peak memory (MiB)", "final return", "share of the limit"],
            (line for each in rows for line in _details(*each, record.limits)),
        ),
        record.limits and _machine(record.limits),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
