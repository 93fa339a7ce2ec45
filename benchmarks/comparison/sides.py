"""Running one side of a row, in processes of its own."""

import json
import math
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
import xarray
from measure import TRAINING, Process, compile_cache, run_dd_rl, timed

import dd_rl
from comparison.record import Side, Trial
from comparison.task import Task
from comparison.workers.job import FIRST_STEP, Cell, Job, Outcome, mean_of_known

_WORKERS = {Side.BASELINE: "baseline", Side.SPLIT: "baseline", Side.REJAX: "rejax_peer", Side.SB3: "sb3_peer"}


def _worker(name: str, scratch: Path, *arguments: object) -> tuple[list[str], dict[str, str]]:
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", f"comparison.workers.{name}", *map(str, arguments)]
    return command, {"PYTHONPATH": path, **compile_cache(scratch)}


def _ours(process: Process, results: xarray.Dataset, warm: bool) -> tuple[Trial, np.ndarray]:
    steps = results.total_steps.transpose(..., "seed").values.reshape(-1, results.sizes["seed"])
    first_step = process.seconds_until(TRAINING)
    trial = Trial(
        seeds=results.sizes["seed"],
        steps_per_second=[steps.sum() / results.run_seconds],
        seconds=process.seconds,
        compile_seconds=results.compile_seconds,
        cold_first_step=None if warm else first_step,
        warm_first_step=first_step if warm else None,
        peak_bytes=process.peak_bytes,
        final_return=mean_of_known(dd_rl.analysis.summary(results)["return"].values.ravel()),
    )
    return trial, steps


def run_release(task: Task, scratch: Path, code: Mapping[str, str]) -> Trial:
    options = (f"--set={each}" for each in task.overrides)
    return _ours(*run_dd_rl(task.file, scratch, *options, code=code), warm=False)[0]


def run_ours(side: Side, task: Task, scratch: Path) -> tuple[Trial, np.ndarray]:
    """Also returns each run's steps. The second side to be given `scratch` finds a warm cache."""
    warm = (scratch / "cache").exists()
    if side is Side.CLI:
        return _ours(*run_dd_rl(task.file, scratch, *(f"--set={each}" for each in task.overrides)), warm)
    out = scratch / "from_python"
    process = timed(*_worker("from_python", scratch, task.file, out, *task.overrides))
    return _ours(process, dd_rl.load(out), warm)


def _jobs(side: Side, cells: list[Cell], seeds: int, cores: int) -> list[Job]:
    """One for each process."""
    if side is Side.SB3:  # its runs come one after another, so further seeds would only take longer
        return [Job(cells, [seed]) for seed in range(min(seeds, cores))]
    if side is not Side.SPLIT:
        return [Job(cells, list(range(seeds)))]
    if len(cells) >= cores:  # then no program is compiled twice
        return [Job(cells[first::cores], list(range(seeds))) for first in range(cores)]
    return [Job(cells, list(range(first, seeds, cores))) for first in range(min(seeds, cores))]


def run_peer(side: Side, task: Task, steps: np.ndarray, seeds: int, scratch: Path, also_warm: bool) -> Trial:
    """The peer is credited with the `steps` that dd-rl's runs took, for as many seeds as it trains."""
    cores = (
        sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )
    jobs = _jobs(side, task.programs(steps), seeds, len(cores))
    seeds = len({seed for job in jobs for seed in job.seeds})

    def start(index: int, until: str | None = None) -> Process:
        file = scratch / f"job_{index}.json"
        file.write_text(json.dumps(asdict(jobs[index])))
        core = cores[index] if side in (Side.SPLIT, Side.SB3) else None
        return timed(*_worker(_WORKERS[side], scratch, file), core=core, until=until)

    with ThreadPoolExecutor(len(jobs)) as pool:
        processes = list(pool.map(start, range(len(jobs))))
    outcomes = [Outcome(**json.loads(each.output.splitlines()[-1])) for each in processes]
    # By the mean of the processes' times, an uneven split does not count against the peer.
    passes = [np.mean(each) for each in zip(*(outcome.train_seconds for outcome in outcomes), strict=False)]
    return Trial(
        seeds=seeds,
        steps_per_second=[steps[:, :seeds].sum() / seconds for seconds in passes],
        seconds=max(
            process.seconds - sum(outcome.train_seconds[1:])
            for process, outcome in zip(processes, outcomes, strict=True)
        ),
        compile_seconds=max(outcome.compile_seconds for outcome in outcomes),
        cold_first_step=min(each.seconds_until(FIRST_STEP) or math.inf for each in processes),
        warm_first_step=start(0, until=FIRST_STEP).seconds_until(FIRST_STEP) if also_warm else None,
        peak_bytes=sum(each.peak_bytes for each in processes),
        final_return=mean_of_known([each for outcome in outcomes for each in outcome.returns]),
    )
