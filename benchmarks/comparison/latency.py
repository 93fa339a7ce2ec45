"""How long the user waits for all but training: each check yields its name and its times."""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from measure import DD_RL, TRAINING, compile_cache, run_dd_rl, timed

from comparison.record import Check
from comparison.rows import MAIN_FILE

_QUICK_REPEATS = 3
# Results of the main sweep's shape, from networks that train in a fraction of its time.
_NARROW = ("--set=grid.network.hidden=[[2], [4], [8], [4, 4], [8, 8]]", "--batching=padded")


def _check(command: Sequence[object], repeats: int, most: float | None = None, status: int = 0) -> Check:
    seconds = [timed(list(map(str, command)), status=status).seconds for _ in range(repeats)]
    return Check(seconds=seconds, most=most)


def first_step(scratch: Path, repeats: int, options: Sequence[str]) -> Iterator[tuple[str, Check]]:
    def seconds(number: int) -> float:
        command = [*DD_RL, "run", str(MAIN_FILE), "--out", str(scratch / str(number)), *options]
        return timed(command, compile_cache(scratch), until=TRAINING).seconds

    yield "The full main sweep's first step, cold cache", Check(seconds=[seconds(0)])
    warm = [seconds(1 + number) for number in range(repeats)]
    yield "The full main sweep's first step, warm cache", Check(seconds=warm, most=10)


def commands(scratch: Path, repeats: int, options: Sequence[str]) -> Iterator[tuple[str, Check]]:
    quick, folder = _QUICK_REPEATS * repeats, scratch / "results"
    yield "`dd-rl --help`", _check([*DD_RL, "--help"], quick, most=1)
    mistaken = [*DD_RL, "run", MAIN_FILE, "--out", folder, "--set=agent.learning_rat=0.1"]
    yield "An error in a sweep file", _check(mistaken, quick, most=1, status=2)

    run_dd_rl(MAIN_FILE, scratch, *_NARROW, *options)
    yield "`dd-rl status`", _check([*DD_RL, "status", folder], quick, most=1)
    opening = "import sys, dd_rl; results = dd_rl.load(sys.argv[1])"
    yield "Importing dd-rl, and `dd_rl.load`", _check([sys.executable, "-c", opening, folder], quick)
    reading = [sys.executable, "-c", f"{opening}; results.load()", folder]
    yield "The same, and reading every variable", _check(reading, repeats)
    yield "`dd-rl report`", _check([*DD_RL, "report", folder], repeats)
    for suffix in (".csv", ".parquet", ".nc"):
        yield (
            f"`dd-rl export` to `{suffix}`",
            _check([*DD_RL, "export", folder, scratch / f"all{suffix}"], repeats),
        )


CHECKS: dict[str, Callable[[Path, int, Sequence[str]], Iterator[tuple[str, Check]]]] = {
    "first-step": first_step,
    "commands": commands,
}
