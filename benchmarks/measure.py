"""Timing a whole process, from outside."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import xarray

import dd_rl


@dataclass(frozen=True)
class Process:
    seconds: float
    peak_bytes: int  # resident, on the host
    output: str


def timed(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Process:
    started = time.perf_counter()
    variables = {**os.environ, **(environment or {})}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{output}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Process(time.perf_counter() - started, usage.ru_maxrss * unit, output)


def run_dd_rl(file: Path, scratch: Path, *options: str) -> tuple[Process, xarray.Dataset]:
    """`dd-rl run` with a cold compile cache."""
    out = scratch / "results"
    command = [sys.executable, "-m", "dd_rl", "run", str(file), "--out", str(out), *options]
    return timed(command, {"JAX_COMPILATION_CACHE_DIR": str(scratch / "cache")}), dd_rl.load(out)
