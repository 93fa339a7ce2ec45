"""A row's gains over its fastest peer, and whether they meet its target."""

from collections.abc import Sequence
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


def verdict(result: Result, limits: Limits | None) -> str:
    if result.failed or not result.finished:
        return "failed" if result.failed else "unfinished"
    target, gain = result.target, Gain.over(result, PEERS)
    near_limit = target.or_share is not None and share(result, limits)[0] > target.or_share
    if gain is None:
        return "met" if near_limit else "missed"
    ahead = gain.speed >= (target.speed or 1) and (gain.whole_process or 0) >= (target.whole_process or 0)
    return "met" if ahead or (near_limit and gain.speed >= 1) else "missed"


def in_time(check: Check) -> bool:
    return check.most is None or median(check.seconds) <= check.most


def python_over_cli(results: Sequence[Result]) -> list[float]:
    """For each row that has both, `dd_rl.run`'s steps per second over the command line's."""
    pairs = [(speeds(result, [Side.PYTHON]), speeds(result, [Side.CLI])) for result in results]
    return [median(python) / median(cli) for python, cli in pairs if python and cli]
