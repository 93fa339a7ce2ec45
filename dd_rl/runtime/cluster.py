"""Launching a sweep's workers as a SLURM job array, through submitit."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from dd_rl.backends.devices import available_host_memory, usable_cores
from dd_rl.deferred import jax
from dd_rl.errors import InputError, SavingError
from dd_rl.planning.growth import new_numbers
from dd_rl.planning.resources import MAX_WORKERS, memory_budget
from dd_rl.plugins import importing_from
from dd_rl.runtime.jobs import Submission, slurm_states
from dd_rl.runtime.request import Request
from dd_rl.store import folder
from dd_rl.store.access import saving
from dd_rl.sweep import Sweep, file
from dd_rl.terminal import counted, describe_bytes

_WARNING_SECONDS = 90  # before the time limit. SLURM may send the signal up to a minute early.
_MOST_TIME_OUTS = 200
_IDLE_SECONDS = 120  # that a pre-empted job waits to be killed, before it makes use of a longer grace time
# These come from the user or the site, and not from a job that we may be inside.
_OWN_SETTINGS = ("SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS", "SBATCH_")


@dataclass(frozen=True)
class Work:
    """One job. It holds the sweep file's content, so that editing the file cannot change a queued job."""

    settings: dict[str, Any]
    imports: Path
    root: Path
    batching: Any
    workers: int
    request: Request
    local: bool = False  # whether it runs without SLURM
    local_gpus: tuple[str, ...] = ()  # all workers'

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
        """Check a sweep file, and take its content.

        Args:
            path: The file.
            overrides: Values by dotted key, as `--set` gives them.
            out: The results folder, or None for the usual one.
            batching: As for `run`.
            workers: How many jobs share the sweep.
            request: What each asks for.
        """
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

    def with_enough_memory(self) -> Self:
        """Ask for more than is usual, if the sweep needs it and the user has not said how much."""
        if self.request.memory_is_chosen:
            return self
        from dd_rl.planning.footprint import job_bytes

        jax.config.update("jax_platforms", "cpu")  # finding the shapes must not take a GPU from the workers
        needed = job_bytes(self.sweep(), self.workers, self.request.cpus, self.request.gpus)
        return replace(self, request=replace(self.request, memory=max(self.request.memory, needed)))

    def on_this_machine(self) -> Self:
        """With no scheduler, the workers all start at once, and must share what is here."""
        cpus = min(self.request.cpus, max(1, usable_cores() // self.workers))
        memory = min(self.request.memory, available_host_memory() // self.workers)
        needed = self.workers * self.request.gpus
        gpus = _visible_gpus() if needed else ()
        if len(gpus) < needed:
            raise InputError(
                f"--local: {counted(self.workers, 'worker')} with --gpus {self.request.gpus} would need "
                f"{counted(needed, 'GPU')}, and this machine shows {len(gpus)}; lower --workers or --gpus"
            )
        return replace(
            self, request=replace(self.request, cpus=cpus, memory=memory), local=True, local_gpus=gpus
        )

    def __call__(self, index: int) -> None:
        memory = self._claim(index)
        from dd_rl.runtime.driver import run

        while True:
            try:
                run(
                    self.sweep(),
                    self.root,
                    batching=self.batching,
                    memory=memory,
                    worker=(index, self.workers),
                )
                return
            except (InputError, SavingError) as error:
                sys.exit(f"error: {error}")
            except SystemExit as stop:
                if stop.code != 128 + signal.SIGTERM or not self._is_in_grace_time():
                    raise
            # SLURM requeues a pre-empted job only if it has to kill it. One that exits has failed.
            print("Waiting for SLURM to end or requeue this job.", flush=True)
            time.sleep(_IDLE_SECONDS)

    def _claim(self, index: int) -> int:
        """Take this worker's devices. Returns its budget of memory.

        Not every cluster confines a job to what it asked for, and a node may have less than that to give.
        """
        if self.local:
            own = self.local_gpus[index * self.request.gpus : (index + 1) * self.request.gpus]
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(own)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, and here no kill follows
        chosen = jax.config.values["jax_num_cpu_devices"]
        jax.config.update(
            "jax_num_cpu_devices", min(self.request.cpus, chosen if chosen > 0 else usable_cores())
        )
        return memory_budget(None, host_limit=self.request.memory)

    def _is_in_grace_time(self) -> bool:
        """After SIGTERM. A job that was cancelled or requeued no longer counts as running, and may exit."""
        if self.local:
            return False
        from submitit import JobEnvironment

        return slurm_states([JobEnvironment().job_id]) in (["RUNNING"], None)

    def checkpoint(self, index: int) -> Any:
        """submitit requeues the job `index` because it has this. The state is in the results."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, index)


def submit(work: Work, fresh: bool, local: bool) -> Iterator[str]:
    """Refuse here what each worker would refuse later. Yields what to tell the user.

    Args:
        work: What each job does.
        fresh: Whether to move old results aside.
        local: Whether to run the jobs on this machine, without SLURM.
    """
    if not find_spec("submitit"):
        raise InputError('submit needs the extra `cluster`: pip install ".[cluster]" in a clone of dd-rl')
    if not local and not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError(
            "sbatch or srun is not on the PATH; submit from a cluster's login node, or use --local"
        )
    work = work.with_enough_memory()
    if local:
        work = work.on_this_machine()
    root, sweep = work.root, work.sweep()
    if (stored := folder.stored_manifest(root)) and fresh:
        yield f"Moved the old results to {folder.move_aside(root, stored)}"
    elif stored:
        new_numbers(root, stored, sweep)
        folder.refuse_if_training(root, stored.blocks)
    folder.create(root)
    with saving(root):
        jobs = _launch(work)
        clusters = work.request.options.get("clusters")
        Submission(
            jobs=jobs,
            host=socket.gethostname() if local else None,
            clusters=clusters if isinstance(clusters, str) else None,
        ).write(root)
    identities = jobs if local else [jobs[0].partition("_")[0]]
    runs, workers = counted(sweep.runs, "run"), counted(work.workers, "worker")
    yield f"Submitted {runs} to {workers}, as job {', '.join(identities)}"
    yield f"Memory:  {describe_bytes(work.request.memory)} for each"
    yield f"Results: {root}"
    yield f"Logs:    {root / folder.JOBS}"


def _launch(work: Work) -> list[str]:
    """Returns each worker's job id."""
    import submitit

    request = work.request
    executor = submitit.AutoExecutor(
        work.root / folder.JOBS,
        cluster="local" if work.local else "slurm",
        slurm_max_num_timeout=_MOST_TIME_OUTS,
    )
    executor.update_parameters(
        name="dd-rl",
        timeout_min=request.minutes,
        cpus_per_task=request.cpus,
        stderr_to_stdout=True,
        slurm_signal_delay_s=_WARNING_SECONDS,
        slurm_array_parallelism=work.workers,
        slurm_wckey=None,
        # Since SLURM 22.05, srun may not inherit this from the job.
        slurm_srun_args=[f"--cpus-per-task={request.cpus}"],
        slurm_additional_parameters=request.sbatch_options(),
        **({"gpus_per_node": request.gpus} if request.gpus else {}),
    )
    try:
        with _outside_any_job():
            return [job.job_id for job in executor.map_array(work, range(work.workers))]
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"SLURM refused the jobs: {str(error).strip()}") from None


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """New jobs would inherit the variables of one that submits them, and srun would act on those."""
    from submitit.helpers import clean_env

    kept = {name: value for name, value in os.environ.items() if name.startswith(_OWN_SETTINGS)}
    with clean_env():
        os.environ.update(kept)
        yield


def _visible_gpus() -> tuple[str, ...]:
    """As CUDA_VISIBLE_DEVICES names them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return tuple(name for name in visible.replace(" ", "").split(",") if name not in ("", "-1"))
    if not shutil.which("nvidia-smi"):
        return ()
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    return tuple(re.findall(r"^GPU (\d+):", listed, re.MULTILINE))
