"""Everything to run on a GPU: its tests, the planner's costs, and the main sweep against the baseline.

    python benchmarks/accelerator.py [tests] [costs] [baseline] [--seeds 15 128 1024 4096]

It needs the `dev` extra. It runs on whichever device JAX finds, and on a CPU wants fewer `--seeds`.
The exit status is 1 if a test fails or a target is missed.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

import dd_rl

HERE = Path(__file__).parent
# Whatever checks the compiled program's numbers: against NumPy, between layouts, and across a resume.
TESTS = [
    "tests/agents/test_against_numpy.py",
    "tests/engine/test_independence.py::test_a_padded_run_equals_the_stand_alone_run",
    "tests/engine/test_independence.py::test_a_run_ignores_its_neighbours_even_if_they_diverge",
    "tests/engine/test_schedules.py",
    "tests/interventions/test_priming.py",
    "tests/probes/test_churn.py",
    "tests/store/test_resume.py::test_a_crash_between_checkpoint_and_marker_loses_nothing",
]
SHAPES = {"64": [[64]], "128x128x128": [[128, 128, 128]], "64x64 and 128, padded": [[64, 64], [128]]}
FITTED = ("launch", "read", "update", "multiply_add")
TURN = 512


def tests(seeds: list[int]) -> bool:
    workers = str(min(12, os.cpu_count() or 1))
    return not subprocess.call([sys.executable, "-m", "pytest", "-q", "-n", workers, *TESTS], cwd=HERE.parent)


def costs(seeds: list[int]) -> bool:
    """Time single groups, and fit the planner's model to them."""
    from dd_rl.engine import costs
    from dd_rl.engine.plan import Plan
    from dd_rl.engine.planner import hardware

    dd_rl.use_all_cores()
    nothing = replace(hardware(), **dict.fromkeys(FITTED, 0.0))
    terms, compiling = [], []
    print(f"{'agent':12}{'networks':24}{'runs':>6}{'µs a step':>11}{'steps/s':>14}{'planned µs':>12}")
    for agent in (dd_rl.A2C(), dd_rl.DoubleDQN(warmup_steps=0)):
        for label, hidden in SHAPES.items():
            for count in seeds:
                grid, started = {"network.hidden": hidden}, time.perf_counter()
                sweep = dd_rl.Sweep(agent=agent, env=dd_rl.FrozenLake(), seeds=count, steps=10**5, grid=grid)
                (program,) = Plan.of(sweep, "padded").programs
                states, (batch,) = program.compile(None), program.batches
                compiling.append(time.perf_counter() - started)
                for _ in range(2):  # the first call also sets the program up
                    started = time.perf_counter()
                    states, (report,) = program.advance(states, TURN)
                    report.progress.steps.block_until_ready()
                seconds = (time.perf_counter() - started) / TURN
                tiles = batch.slot_count / batch.lanes.count / len(program.devices)
                machines = [*(replace(nothing, **{name: 1.0}) for name in FITTED), hardware()]
                *own, planned = (
                    tiles * costs.step_seconds(batch.template, each, batch.lanes.count) for each in machines
                )
                terms.append(np.array(own) / seconds)
                print(
                    f"{agent.title():12}{label:24}{sweep.runs:6}{seconds * 1e6:11.1f}"
                    f"{sweep.runs / seconds:14,.0f}{planned * 1e6:12.1f}",
                    flush=True,
                )
    scale = np.max(terms, axis=0)
    fitted = nnls(terms / scale, np.ones(len(terms)))[0] / scale
    settings = ", ".join(f"{name}={value:.1e}" for name, value in zip(FITTED, fitted, strict=True))
    print(f"For dd_rl/engine/costs.py: compile={np.median(compiling):.1f}, {settings}")
    return True


def baseline(seeds: list[int]) -> bool:
    command = [sys.executable, str(HERE / "throughput.py")]
    many = min(max(seeds), 1024)
    runs = [["--seeds", str(seeds[0])], ["--seeds", str(many), "--steps", "4000"]]
    return not sum(subprocess.call([*command, *options]) for options in runs)


def main() -> None:
    parts = {"tests": tests, "costs": costs, "baseline": baseline}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[15, 128, 1024, 4096])
    options = parser.parse_args()
    # Several processes share the device, and this one must not hold its memory.
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    passed = [parts[part](options.seeds) for part in options.parts]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
