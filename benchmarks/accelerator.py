"""Everything to run on a GPU: the main sweep against the baseline, the tests, and the planner's costs.

    python benchmarks/accelerator.py [baseline] [tests] [costs] [--seeds 15 128 1024 4096] [--minutes 10]

It needs the `dev` extra. It runs on whichever device JAX finds, and on a CPU wants fewer `--seeds`.
The costs come last, and stop when the time is up. The exit status is 1 if a test fails or a target is missed.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from comparison.record import Side, Target
from comparison.rows import Row, main_sweep
from comparison.runner import compare

# Whatever checks the compiled program's numbers: against NumPy, between layouts, and across a resume.
TESTS = [
    "tests/agents/test_against_numpy.py",
    "tests/program/test_independence.py::test_a_padded_run_equals_the_stand_alone_run",
    "tests/program/test_independence.py::test_a_run_ignores_its_neighbours_even_if_they_diverge",
    "tests/training/test_schedules.py",
    "tests/interventions/test_priming.py",
    "tests/probes/test_churn.py",
    "tests/store/test_resume.py::test_a_crash_between_checkpoint_and_marker_loses_nothing",
]
MANY_SEEDS = 1024


def baseline(options: argparse.Namespace) -> bool:
    sizes = [
        (min(options.seeds), options.steps, Target(speed=5, whole_process=5)),
        (min(max(options.seeds), MANY_SEEDS), options.steps // 5, Target(speed=2)),
    ]
    rows = [
        Row(
            f"main-{seeds}x{steps}",
            "The main sweep",
            main_sweep(seeds, steps),
            (Side.BASELINE,),
            target,
            ours=(Side.CLI,),
        )
        for seeds, steps, target in sizes
    ]
    return compare(rows, options.out, overrides=options.set)


def tests(options: argparse.Namespace) -> bool:
    command = [sys.executable, "-m", "pytest", "-q", "-n", str(min(12, os.cpu_count() or 1)), *TESTS]
    return not subprocess.call(command, cwd=Path(__file__).parents[1])


def costs(options: argparse.Namespace) -> bool:
    from planner_costs import print_costs  # it takes the device, so only once the other processes are done

    print_costs(options.seeds, options.deadline)
    return True


def main() -> None:
    parts = {"baseline": baseline, "tests": tests, "costs": costs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[15, 128, MANY_SEEDS, 4096])
    parser.add_argument("--steps", type=int, default=20_000, help="at the fewest seeds; a fifth at many")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change the main sweep"
    )
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--out", type=Path, default=Path("results/accelerator.json"))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(parts)}")
    options.deadline = time.monotonic() + 60 * options.minutes
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the tests' processes share the device
    passed = [part(options) for name, part in parts.items() if name in options.parts]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
