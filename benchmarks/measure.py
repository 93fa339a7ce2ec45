"""Timing a whole process, from outside."""

import compileall
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import xarray

import dd_rl

REPOSITORY = Path(__file__).resolve().parents[1]
# Without -P, the working folder would come before another checkout on the path.
DD_RL = (sys.executable, "-P", "-m", "dd_rl")
TRAINING = "steps/s"  # dd-rl first prints this after its first chunk of steps


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_bytes: int  # resident, on the host. Linux never reports less than the parent's peak
    output: str
    line_seconds: tuple[float, ...] = ()  # when each line of the output came

    def seconds_until(self, text: str) -> float | None:
        lines = zip(self.output.split("\n"), self.line_seconds, strict=False)
        return next((seconds for line, seconds in lines if text in line), None)


def timed(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    *,
    until: str | None = None,
    core: int | None = None,
    status: int = 0,
) -> Process:
    """Run `command`, on one `core` if given, till it exits with `status` or prints the text `until`."""
    variables = {**os.environ, **(environment or {})}
    errors = subprocess.STDOUT if status else None
    lines, line_seconds, stopped, started = [], [], False, time.perf_counter()
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=errors, text=True) as child:
        if core is not None and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(child.pid, {core})
        for line in child.stdout or ():
            lines.append(line)
            line_seconds.append(time.perf_counter() - started)
            if stopped := until is not None and until in line:
                child.kill()
                break
        _, ending, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(ending)
    seconds, output = time.perf_counter() - started, "".join(lines)
    if child.returncode != status and not stopped:
        raise SystemExit(f"{' '.join(command)} failed:\n{output}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Process(seconds, usage.ru_maxrss * unit, output, tuple(line_seconds))


def compile_cache(scratch: Path) -> dict[str, str]:
    """The environment of a process whose cache is cold the first time that it is given `scratch`."""
    return {"JAX_COMPILATION_CACHE_DIR": str(scratch / "cache")}


def exported(commit: str, folder: Path) -> dict[str, str]:
    """Put the code of `commit` in `folder`. Returns the environment of a process that runs it."""
    archive = folder / "code.tar"
    subprocess.run(["git", "-C", REPOSITORY, "archive", "--output", archive, commit, "dd_rl"], check=True)
    shutil.unpack_archive(archive, folder)
    compileall.compile_dir(folder, quiet=1)  # as installing would
    return {"PYTHONPATH": str(folder)}


def run_dd_rl(
    file: Path, scratch: Path, *options: str, code: Mapping[str, str] | None = None
) -> tuple[Process, xarray.Dataset]:
    """`dd-rl run` with a cold compile cache. `code` is from `exported`, to run another commit's."""
    out = scratch / "results"
    command = [*DD_RL, "run", str(file), "--out", str(out), *options]
    return timed(command, {**compile_cache(scratch), **(code or {})}), dd_rl.load(out)
