"""Launching a sweep's workers as a SLURM job array, through submitit. Nothing here starts JAX's devices."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from dd_rl.engine.growth import new_numbers
from dd_rl.engine.resources import MAX_WORKERS, parse_memory
from dd_rl.errors import InputError
from dd_rl.plugins import importing_from
from dd_rl.settings import divide_up
from dd_rl.store import folder
from dd_rl.sweep import Sweep, file
from dd_rl.terminal import counted

_TIME = re.compile(r"(?:(\d{1,4})-)?(\d{1,6})(?::(\d\d?))?(?::(\d\d?))?")
_WARNING_SECONDS = 90  # before the time limit. SLURM may send the signal up to a minute early.
_SHORTEST_MINUTES = 3
_LEAST_BYTES = 10**9
_MOST_TIME_OUTS = 200
_OURS = ("array", "signal", "output", "error", "nodes", "ntasks", "ntasks-per-node", "no-requeue")
_HAS_AN_OPTION = ("time", "cpus-per-task", "mem")


def _minutes(text: str) -> int:
    """SLURM's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if match := _TIME.fullmatch(text.strip()):
        days, *clock = match.groups()
        units = (3600, 60, 1) if days or clock[2] else (60, 1, 0)
        seconds = 86400 * int(days or 0) + sum(
            int(each or 0) * unit for each, unit in zip(clock, units, strict=True)
        )
        if divide_up(seconds, 60) >= _SHORTEST_MINUTES:
            return divide_up(seconds, 60)
    raise InputError(
        f"--time {text}: should be at least {_SHORTEST_MINUTES} minutes, "
        "as minutes, hours:minutes:seconds or days-hours"
    )


@dataclass(frozen=True)
class Request:
    """What each job asks for."""

    minutes: int
    cpus: int
    gpus: int
    memory: int
    options: dict[str, str | bool]

    @classmethod
    def of(
        cls,
        time: str,
        cpus: int,
        gpus: int,
        memory: str,
        named: Mapping[str, str | None],
        others: Sequence[str],
    ) -> Self:
        options: dict[str, str | bool] = {key: value for key, value in named.items() if value}
        for text in others:
            key, equals, value = text.removeprefix("--").partition("=")
            if not re.fullmatch(r"[a-z][a-z-]*", key) or key in _OURS:
                raise InputError(
                    f"--sbatch {text}: should be KEY=VALUE, for an option that dd-rl does not set"
                )
            if key in _HAS_AN_OPTION:
                raise InputError(f"--sbatch {text}: use --{key}")
            options[key] = value if equals else True
        for key, setting in options.items():
            if not str(setting).isprintable():  # a line break would start a command in the job's script
                raise InputError(f"--{key} {setting!r}: should be one line of text")
        if (size := parse_memory(memory) or 0) < _LEAST_BYTES:
            raise InputError(f"--memory {memory}: a job needs at least 1GiB")
        return cls(_minutes(time), cpus, gpus, size, options)


@dataclass(frozen=True)
class Work:
    """One job. It holds the sweep file's content, so that editing the file cannot change a queued job."""

    settings: dict[str, Any]
    imports: Path
    root: Path
    batching: Any
    workers: int
    request: Request

    @classmethod
    def of(
        cls,
        path: Path,
        overrides: Mapping[str, Any],
        out: Path | None,
        batching: str,
        workers: int,
        request: Request,
    ) -> Self:
        if not 0 < workers <= MAX_WORKERS:
            raise InputError(f"--workers {workers}: should be from 1 to {MAX_WORKERS:,}")
        checked = Sweep.from_file(path, overrides)
        root = (out or checked.default_folder).expanduser().resolve()
        if re.search(r"[%\\]", str(root)) or not str(root).isprintable():
            raise InputError(
                f"SLURM cannot write its logs in {root}; choose a path without % or \\ with --out"
            )
        settings = file.overridden(file.read(path), overrides)
        return cls(settings, path.resolve().parent, root, batching, workers, request)

    def sweep(self) -> Sweep:
        with importing_from(self.imports):
            return Sweep(**self.settings)

    def __call__(self, index: int) -> None:
        # Not every cluster confines a job to its cores and memory, and the system then reports the node's.
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(self.request.cpus))
        from dd_rl.devices import use_all_cores

        use_all_cores()
        import jax

        from dd_rl.engine.driver import run

        memory = self.request.memory * 9 // 10 if jax.default_backend() == "cpu" else None
        try:
            run(self.sweep(), self.root, batching=self.batching, memory=memory, worker=(index, self.workers))
        except InputError as error:
            sys.exit(f"error: {error}")

    def checkpoint(self, index: int) -> Any:
        """submitit requeues a job that has this. The state is in the results."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, index)


def submit(work: Work, fresh: bool, local: bool) -> Iterator[str]:
    """Refuse here what each worker would refuse later. Yields what to tell the user."""
    if not find_spec("submitit"):
        raise InputError('submit needs the extra `cluster`: pip install ".[cluster]" in a clone of dd-rl')
    if not local and not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError(
            "sbatch or srun is not on the PATH; submit from a cluster's login node, or use --local"
        )
    import submitit

    root, request, sweep = work.root, work.request, work.sweep()
    if (stored := folder.stored_manifest(root)) and fresh:
        yield f"Moved the old results to {folder.move_aside(root, stored)}"
    elif stored:
        new_numbers(root, stored, sweep)
        folder.refuse_if_training(root, stored.blocks)
    folder.create(root)
    logs = root / folder.JOBS
    executor = submitit.AutoExecutor(
        logs, cluster="local" if local else "slurm", slurm_max_num_timeout=_MOST_TIME_OUTS
    )
    executor.update_parameters(
        name="dd-rl",
        timeout_min=request.minutes,
        cpus_per_task=request.cpus,
        stderr_to_stdout=True,
        slurm_mem=f"{divide_up(request.memory, 1 << 20)}M",
        slurm_signal_delay_s=_WARNING_SECONDS,
        slurm_array_parallelism=work.workers,
        slurm_wckey=None,
        # Since SLURM 22.05, srun may not inherit this from the job.
        slurm_srun_args=[f"--cpus-per-task={request.cpus}"],
        slurm_additional_parameters={"requeue": True, **request.options},
        **({"gpus_per_node": request.gpus} if request.gpus else {}),
    )
    try:
        jobs = executor.map_array(work, range(work.workers))
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"SLURM refused the jobs: {str(error).strip()}") from None
    identities = [job.job_id for job in jobs] if local else [jobs[0].job_id.partition("_")[0]]
    runs, workers = counted(sweep.runs, "run"), counted(work.workers, "worker")
    yield f"Submitted {runs} to {workers}, as job {', '.join(identities)}"
    yield f"Results: {root}"
    yield f"Logs:    {logs}"
