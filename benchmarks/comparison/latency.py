"""How long the user waits for all but training: each check yields its name and its times."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from measure import DD_RL, TRAINING, Process, compile_cache, run_dd_rl, timed

from comparison.record import Check, Side
from comparison.rows import MAIN_FILE

_QUICK_REPEATS = 3
# Results of the main sweep's shape, from networks that train in a fraction of its time.
_NARROW = ("--set=grid.network.hidden=[[2], [4], [8], [4, 4], [8, 8]]", "--batching=padded")
_SMALL_SWEEP = """
seeds = 4
steps = 20_000
env.name = "CartPole-v1"
agent = [{name = "ppo"}, {name = "double_dqn"}]
"""


class Turn(NamedTuple):
    cold: Process
    warm: Process
    release_cold: Process
    release_warm: Process


def _check(command: Sequence[object], repeats: int, most: float | None = None, status: int = 0) -> Check:
    seconds = [timed(list(map(str, command)), status=status).seconds for _ in range(repeats)]
    return Check(seconds=seconds, most=most)


@dataclass(frozen=True)
class Trials:
    scratch: Path
    repeats: int
    options: Sequence[str]  # for `dd-rl run`
    release: Mapping[str, str]  # the environment that runs the last release's code

    def cold_and_warm(
        self, command: Callable[[Path], list[str]], warm_until: str | None = None
    ) -> list[Turn]:
        """Today's code and the release's take turns. `command` is given a folder for the results."""

        def pair(code: Mapping[str, str]) -> tuple[Process, Process]:
            own = Path(tempfile.mkdtemp(dir=self.scratch))
            environment = {**compile_cache(own), **code}
            cold = timed(command(own / "cold"), environment)
            return cold, timed(command(own / "warm"), environment, until=warm_until)

        return [Turn(*pair({}), *pair(self.release)) for _ in range(self.repeats)]

    def from_the_command_line(self, file: Path) -> Callable[[Path], list[str]]:
        return lambda out: [*DD_RL, "run", str(file), "--out", str(out), *self.options]


def _against_release(turns: Sequence[Turn], cache: str, most: float, first_step: bool = False) -> Check:
    def seconds(side: str) -> list[Any]:
        processes = [getattr(turn, side) for turn in turns]
        return [each.seconds_until(TRAINING) if first_step else each.seconds for each in processes]

    return Check(seconds=seconds(cache), release_seconds=seconds(f"release_{cache}"), most_of_release=most)


def main_sweep(trials: Trials) -> Iterator[tuple[str, Check]]:
    turns = trials.cold_and_warm(trials.from_the_command_line(MAIN_FILE), warm_until=TRAINING)
    yield "The full main sweep, cold cache", _against_release(turns, "cold", 2 / 3)
    yield "Its first step, cold cache", _against_release(turns, "cold", 1 / 4, first_step=True)
    yield "Its first step, warm cache", _against_release(turns, "warm", 1 / 3, first_step=True)


def small_sweep(trials: Trials) -> Iterator[tuple[str, Check]]:
    file = trials.scratch / "small.toml"
    file.write_text(_SMALL_SWEEP)
    script = "import sys, dd_rl; dd_rl.run(dd_rl.Sweep.from_file(sys.argv[1]), sys.argv[2])"
    commands = {
        Side.CLI: trials.from_the_command_line(file),
        Side.PYTHON: lambda out: [sys.executable, "-P", "-c", script, str(file), str(out)],
    }
    for side, command in commands.items():
        turns = trials.cold_and_warm(command)
        for cache in ("cold", "warm"):
            yield f"A small sweep with `{side}`, {cache} cache", _against_release(turns, cache, 1 / 2)


def commands(trials: Trials) -> Iterator[tuple[str, Check]]:
    scratch, repeats, options = trials.scratch, trials.repeats, trials.options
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


CHECKS: dict[str, Callable[[Trials], Iterator[tuple[str, Check]]]] = {
    "main-wait": main_sweep,
    "small-wait": small_sweep,
    "commands": commands,
}
