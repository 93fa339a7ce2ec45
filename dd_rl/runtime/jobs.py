"""The jobs that were last submitted for a folder, and what has become of them."""

import os
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from pydantic import BaseModel, ValidationError

from dd_rl.store import files
from dd_rl.store.folder import JOBS

_FILE = "submitted.json"
_LOG_TAIL_BYTES = 1 << 14
GONE = "ENDED"  # our word for a job that SLURM has forgotten, or whose local process has exited
_ENDED = {GONE, "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"}
_ENDED |= {"OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}


def slurm_states(jobs: Sequence[str], clusters: str | None = None) -> list[str] | None:
    """Each job's state, such as RUNNING; or None if SLURM cannot be asked from here.

    Args:
        jobs: Their ids.
        clusters: As `sbatch --clusters` was given it.
    """
    arrays = ",".join(dict.fromkeys(job.partition("_")[0] for job in jobs))
    command = ["squeue", "--noheader", "--array", "--states=all", "--format=%i %T", f"--jobs={arrays}"]
    if clusters is not None:
        command.append(f"--clusters={clusters}")
    # A user's own defaults could hide the jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=20, env=environment)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if answer.returncode and "Invalid job id" not in answer.stderr:
        return None
    listed = dict(line.strip().partition(" ")[::2] for line in answer.stdout.splitlines())
    return [listed.get(job, GONE) for job in jobs]


class Submission(BaseModel):
    """One call of `dd-rl submit`."""

    jobs: list[str]  # each worker's id: SLURM's, or that of a local process
    host: str | None = None  # of local processes
    clusters: str | None = None

    def write(self, root: Path) -> None:
        """Keep it in the results folder `root`."""
        files.replace(root / JOBS / _FILE, self.model_dump_json().encode())

    @staticmethod
    def read(root: Path) -> "Submission | None":
        """The last one for the results folder `root`, or None."""
        try:
            return Submission.model_validate_json((root / JOBS / _FILE).read_bytes())
        except (OSError, ValidationError):
            return None

    @staticmethod
    def forget(root: Path) -> None:
        """Once one process has taken the whole sweep in `root` over, earlier jobs say nothing about it."""
        with suppress(OSError):
            (root / JOBS / _FILE).unlink()

    def states(self) -> list[str] | None:
        """Each worker's, or None if that cannot be known on this machine."""
        if self.host is None:
            return slurm_states(self.jobs, self.clusters)
        if self.host != socket.gethostname():
            return None
        return ["RUNNING" if _is_alive(int(job)) else GONE for job in self.jobs]

    def describe_failure(self, root: Path, worker: int, state: str) -> Iterator[str]:
        """Lines about a job that ended with its share unfinished.

        Args:
            root: The results folder.
            worker: The job's index.
            state: As `states` gave it.
        """
        job, log = self.jobs[worker], root / JOBS / f"{self.jobs[worker]}_0_log.out"
        endings = {GONE: "failed", "FAILED": "failed", "CANCELLED": "was cancelled"}
        ending = endings.get(state, f"failed ({state})")
        if not log.is_file():
            yield f"job {job} {ending}, and left no log"
            return
        yield f"job {job} {ending}; its log is {log}"
        if (line := _last_words(log)) is not None:
            yield f"  {line}"


def has_ended(state: str) -> bool:
    """Whether a job in this `state`, as `Submission.states` gives it, will do no more."""
    return state in _ENDED


def _is_alive(process: int) -> bool:
    try:
        # The id may have been given to another program since.
        return "submitit.local._local" in psutil.Process(process).cmdline()
    except (psutil.NoSuchProcess, psutil.AccessDenied):
        return False


def _last_words(log: Path) -> str | None:
    """The job's own last line, without what submitit and srun add as it exits."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
            lines = list(filter(str.strip, file.read().decode(errors="replace").splitlines()))
    except OSError:
        return None
    own = [line for line in lines if not line.startswith(("submitit ", "srun: "))]
    return (own or lines)[-1] if lines else None
