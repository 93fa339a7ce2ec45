"""A row's gains over its peers, and whether they meet its targets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from comparison.record import OURS, PEERS, Check, Limits, Result, Side

PYTHON_TOLERANCE = 0.1


def speeds(result: Result, sides: Sequence[Side]) -> list[float]:
    return [
        speed for side in sides for trial in result.trials.get(side, []) for speed in trial.steps_per_second
    ]


def whole_seconds(result: Result, side: Side) -> float | None:
    """None unless the side trained all of the row's seeds."""
    seconds = [trial.seconds for trial in result.trials.get(side, []) if trial.seeds == result.seeds]
    return median(seconds) if seconds else None


@dataclass(frozen=True)
class Gain:
    peer: Side
    speed: float
    speed_range: tuple[float, float]  # from our worst and its best, to our best and its worst
    whole_process: float | None

    @staticmethod
    def over(result: Result, sides: Sequence[Side]) -> "Gain | None":
        """Over the fastest of `sides`, which may be another for the whole process."""
        measured, ours = [side for side in sides if side in result.trials], speeds(result, OURS)
        if not measured or not ours:
            return None
        peer = max(measured, key=lambda side: median(speeds(result, [side])))
        theirs, own_whole = speeds(result, [peer]), whole_seconds(result, Side.CLI)
        wholes = list(filter(None, (whole_seconds(result, side) for side in measured)))
        return Gain(
            peer,
            median(ours) / median(theirs),
            (min(ours) / max(theirs), max(ours) / min(theirs)),
            min(wholes) / own_whole if wholes and own_whole else None,
        )


def share(result: Result, limits: Limits | None, sides: Sequence[Side] = OURS) -> tuple[float, str]:
    """Of whichever limit of the machine is the nearer, and that limit's name."""
    assert limits
    held = 1 if limits.runs_in_turn else result.seeds
    seconds, name = max(
        (sum(need.flops for need in result.needs) / limits.flops, "FLOP/s"),
        (sum(need.bytes / limits.bandwidth(held * need.working_bytes) for need in result.needs), "memory"),
    )
    return seconds * median(speeds(result, sides)), name


@dataclass(frozen=True)
class Goal:
    what: str
    measured: str
    target: str
    met: bool


def times(gain: float | None) -> str:
    """Rounded down, so that a miss never reads as its target."""
    return "" if gain is None else f"{math.floor(10 * gain) / 10:.1f}×"


def row_goals(result: Result, limits: Limits | None) -> Iterator[Goal]:
    if result.failed or not result.finished:
        yield Goal("every side", "failed" if result.failed else "unfinished", "finished", False)
        return
    target, (fraction, limit) = result.target, share(result, limits)

    def gain_goal(what: str, gain: float | None, wanted: float | None) -> Iterator[Goal]:
        if gain is not None and wanted is not None:
            yield Goal(what, times(gain), f"{wanted:g}×", gain >= wanted)

    for sides, wanted in ((PEERS, target.speed), ([Side.SPLIT], target.split_speed)):
        if (gain := Gain.over(result, sides)) is None or wanted is None:
            continue
        what = f"steps/s over {gain.peer}"
        if target.or_share is None:
            yield from gain_goal(what, gain.speed, wanted)
        else:
            met = gain.speed >= wanted or (gain.speed >= 1 and fraction >= target.or_share)
            measured = f"{times(gain.speed)}, {fraction:.0%} of {limit}"
            yield Goal(what, measured, f"{wanted:g}× or {target.or_share:.0%}", met)
    if target.share is not None:
        yield Goal(f"share of {limit}", f"{fraction:.0%}", f"{target.share:.0%}", fraction >= target.share)
    if gain := Gain.over(result, PEERS):
        yield from gain_goal(f"whole process over {gain.peer}", gain.whole_process, target.whole_process)
    if gain := Gain.over(result, [*PEERS, Side.SPLIT]):
        yield from gain_goal("whole process over the quickest peer", gain.whole_process, 1)
    if gain := Gain.over(result, [Side.RELEASE]):
        yield from gain_goal(f"steps/s over {gain.peer}", gain.speed, target.over_release)


def check_goals(check: Check) -> Iterator[Goal]:
    seconds = median(check.seconds)
    if check.most is not None:
        yield Goal("time", f"{seconds:.2f} s", f"{check.most:g} s", seconds <= check.most)
    if check.most_of_release is not None:
        part, most = seconds / median(check.release_seconds), check.most_of_release
        yield Goal(f"share of {Side.RELEASE}'s time", f"{part:.0%}", f"{most:.0%}", part <= most)


def python_over_cli(results: Sequence[Result]) -> list[float]:
    """For each row that has both, `dd_rl.run`'s steps per second over the command line's."""
    pairs = [(speeds(result, [Side.PYTHON]), speeds(result, [Side.CLI])) for result in results]
    return [median(python) / median(cli) for python, cli in pairs if python and cli]
