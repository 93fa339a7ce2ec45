"""Take a sweep through SLURM, with a requeue, a pre-emption and a time-out, and compare it with a plain run.

eval "$(scripts/local_slurm.sh start)"
python scripts/try_slurm.py
scripts/local_slurm.sh stop
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import xarray

import dd_rl

SWEEP = """
seeds = 4
steps = 8_000_000
probe_every = 100_000
env.name = "FrozenLake"
agent = [{name = "a2c"}, {name = "double_dqn"}]
network.hidden = [64]
"""


def call(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("gave up waiting")
        time.sleep(0.5)


def main(scratch: Path) -> None:
    file, out, dd = scratch / "sweep.toml", scratch / "mes résultats", (sys.executable, "-m", "dd_rl")
    file.write_text(SWEEP)
    gentle = "--partition", "gentle"  # which has a grace time
    submitted = call(
        *dd, "submit", file, "--out", out, "--workers", 2, "--cpus", 1, "--memory", "2G", *gentle
    )
    (job,) = re.findall(r"job (\d+)", submitted)

    def log(worker: int) -> str:
        return "".join(path.read_text() for path in out.glob(f"jobs/{job}_{worker}_*.out"))

    def training(worker: int, restarts: int) -> Callable[[], bool]:
        starts = "Planning"
        return lambda: log(worker).count(starts) > restarts and "steps/s" in log(worker).rpartition(starts)[2]

    wait_until(training(0, 0))
    wait_until(training(1, 0))
    print(submitted, call(*dd, "status", out), "Requeueing worker 0", sep="", flush=True)
    call("scontrol", "requeue", f"{job}_0")
    wait_until(training(0, 1))
    print("Pre-empting both", flush=True)
    call(
        "sbatch", "--partition=urgent", "--cpus-per-task=2", "--mem=100M", "--output=/dev/null", "--wrap=true"
    )
    wait_until(training(1, 1))
    print("Bringing worker 1 close to its time limit", flush=True)
    call("scontrol", "update", f"jobid={job}_1", "timelimit=2")
    wait_until(lambda: log(1).count("Planning") > 2)
    call("scontrol", "update", f"jobid={job}_1", "timelimit=60")
    wait_until(lambda: not call("squeue", "--noheader"))
    print(call(*dd, "status", out), end="")
    for worker in (0, 1):
        print(f"Worker {worker}:", "; ".join(re.findall(r"Resuming from .*|this job is [\w-]+", log(worker))))

    expected = dd_rl.run(dd_rl.Sweep.from_file(file), scratch / "plain", progress=False)
    xarray.testing.assert_allclose(dd_rl.load(out), expected)
    print("The results equal a plain run's.")


if __name__ == "__main__":
    # Never a real cluster, whose jobs this would pre-empt.
    if (
        not os.environ.get("SLURM_CONF")
        or "ClusterName=local\n" not in Path(os.environ["SLURM_CONF"]).read_text()
    ):
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
