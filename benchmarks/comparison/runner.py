"""Measuring rows one after another, and keeping each measurement as it comes."""

import compileall
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import tomlkit
from measure import REPOSITORY, exported

from comparison.latency import CHECKS, Trials
from comparison.limits import measure_limits
from comparison.record import OURS, Record, Result, Side
from comparison.rows import ROWS, Row
from comparison.sides import run_ours, run_peer, run_release
from comparison.tables import markdown
from comparison.task import Task
from comparison.verdict import check_goals, row_goals

RELEASE = "e04a53a"  # the commit that today's code is timed against


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _elsewhere(function: Callable[..., Any], *arguments: Any) -> Any:
    """In another process, so that this one holds no device, and its size sets no floor to peak memory."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _tasks(rows: Sequence[Row], overrides: Sequence[str], scratch: Path) -> dict[str, Task]:
    tasks = {}
    for row in rows:
        file = scratch / f"{row.name}.toml"
        file.write_text(tomlkit.dumps(row.sweep))
        tasks[row.name] = Task.read(file, overrides)
    return tasks


def _measure(
    row: Row, task: Task, result: Result, repeats: int, release: Callable[[], Mapping[str, str]]
) -> Iterator[str]:
    """Fill `result`, and yield a line after each trial. The sides take turns, so drift affects them all."""
    steps = None
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            for side in (*row.ours, *row.peers):
                try:
                    if side in OURS:
                        trial, steps = run_ours(side, task, Path(folder))
                        result.needs = list(task.needs(steps))
                    elif side is Side.RELEASE:
                        trial = run_release(task, Path(tempfile.mkdtemp(dir=folder)), release())
                    elif steps is None:
                        continue
                    else:
                        seeds = min(task.seeds, row.fewer_seeds.get(side, task.seeds))
                        also_warm = side is not Side.SPLIT and (row.name == "main" or repeats > 1)
                        own = Path(tempfile.mkdtemp(dir=folder))
                        trial = run_peer(side, task, steps, seeds, own, also_warm)
                except SystemExit as error:  # one side's failure should not cost the other rows
                    result.failed.append(side)
                    yield str(error)
                    continue
                result.trials.setdefault(side, []).append(trial)
                yield f"{side:28}{median(trial.steps_per_second):12,.0f} steps/s{trial.seconds:8.1f} s"
    result.finished = True


def compare(
    chosen: Sequence[Row | str],
    path: Path,
    repeats: int = 1,
    overrides: Sequence[str] = (),
    release: str = RELEASE,
) -> bool:
    """Measure rows, and checks given by name. Returns whether all met their targets."""
    record, passed, started = Record.read(path), True, time.perf_counter()
    rows = [each for each in chosen if isinstance(each, Row)]

    def keep(name: str, line: str) -> None:
        record.write(path)
        _say(f"[{time.perf_counter() - started:5.0f} s] {name:16}{line}")

    with tempfile.TemporaryDirectory() as scratch:
        code = cache(lambda: exported(release, Path(tempfile.mkdtemp(dir=scratch))))
        compileall.compile_dir(REPOSITORY / "dd_rl", quiet=1)
        if rows:
            tasks = _elsewhere(_tasks, rows, overrides, Path(scratch))
            record.limits = _elsewhere(measure_limits).or_better(record.limits)
        for each in chosen:
            if isinstance(each, str):
                folder, options = Path(tempfile.mkdtemp(dir=scratch)), [f"--set={text}" for text in overrides]
                try:
                    for title, check in CHECKS[each](Trials(folder, repeats, options, code())):
                        record.checks[title] = check
                        passed &= all(goal.met for goal in check_goals(check))
                        keep(each, f"{title}: {median(check.seconds):.2f} s")
                except SystemExit as error:
                    passed = False
                    _say(str(error))
                continue
            task = tasks[each.name]
            result = record.rows[each.name] = Result(
                title=", ".join([each.title, *(f"`{text}`" for text in overrides)]),
                size=task.size,
                seeds=task.seeds,
                target=each.target,
                held_out=each.held_out,
                note=each.note,
            )
            for line in _measure(each, task, result, repeats, code):
                keep(each.name, line)
            record.write(path)
    if rows:
        record.limits = _elsewhere(measure_limits).or_better(record.limits)
        record.write(path)
    publish(path)
    return passed and all(
        goal.met for row in rows for goal in row_goals(record.rows[row.name], record.limits)
    )


def publish(path: Path) -> None:
    """Print the tables, and write them and the chart beside the JSON file."""
    from comparison.chart import draw  # matplotlib would add to this process's size while it measures

    record, order = Record.read(path), {row.name: place for place, row in enumerate(ROWS)}
    record.rows = dict(sorted(record.rows.items(), key=lambda item: order.get(item[0], len(order))))
    print(text := markdown(record))
    path.with_suffix(".md").write_text(text, encoding="utf-8")
    draw(record, path.with_suffix(".png"))
    _say(f"The measurements are in {path}, and the tables and the chart are beside it.")
