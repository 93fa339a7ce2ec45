"""The main sweep on dd-rl and on the plain JAX baseline: the same work, in one run.

    python benchmarks/throughput.py [--seeds 16] [--steps 20000]

Each runs as a process of its own, with a cold compile cache, on whichever accelerator JAX finds.
dd-rl runs through its command line with its defaults, so it also saves metrics and checkpoints,
and draws its figure. The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measure import run_dd_rl, timed

import dd_rl

HERE = Path(__file__).parent
SWEEP = HERE.parent / "experiments" / "double_descent.toml"
TARGETS = {"steps per second": 3.0, "whole process (s)": 2.0}


def engine(seeds: int, steps: int, scratch: Path) -> tuple[dict[str, float], str]:
    process, results = run_dd_rl(SWEEP, scratch, "--set", f"seeds={seeds}", "--set", f"steps={steps}")
    figures = {
        "steps per second": float(results.total_steps.sum()) / results.run_seconds,
        "compiling (s)": results.compile_seconds,
        "whole process (s)": process.seconds,
        "peak host memory (MiB)": process.peak_bytes / 2**20,
        "return, last tenth": float(dd_rl.analysis.summary(results)["return"].mean()),
    }
    return figures, f"{results.attrs['device']}, JAX {json.loads(results.versions)['jax']}"


def baseline(seeds: int, steps: int) -> dict[str, float]:
    sweep = dd_rl.Sweep.from_file(SWEEP)
    work = [",".join(sweep.axes["agent"]), *(label.replace("x", ",") for label in sweep.axes["hidden"])]
    options = ["--seeds", str(seeds), "--steps", str(steps)]
    process = timed(
        [sys.executable, str(HERE / "plain_jax.py"), "FrozenLake-misc", *work, *options],
        {"JAX_ENABLE_COMPILATION_CACHE": "false"},
    )
    report = json.loads(process.output.splitlines()[-1])
    return {
        "steps per second": report["steps"] / report["run_s"],
        "compiling (s)": report["compile_s"],
        "whole process (s)": process.seconds,
        "peak host memory (MiB)": process.peak_bytes / 2**20,
        "return, last tenth": report["mean_return"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--steps", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ours, device = engine(options.seeds, options.steps, Path(scratch))
    theirs = baseline(options.seeds, options.steps)

    print(f"3 agents × 5 networks × {options.seeds} seeds × {options.steps:,} steps on {device}\n")
    print(f"{'':24}{'dd-rl':>12}{'baseline':>12}{'gain':>8}{'target':>8}")
    missed = False
    for name, value in ours.items():
        gain = value / theirs[name] if name == "steps per second" else theirs[name] / value
        digits = 3 if name.startswith("return") else 0 if value > 500 else 1
        ratios = "" if name.startswith("return") else f"{gain:7.1f}×"
        if name in TARGETS:
            missed |= gain < TARGETS[name]
            ratios += f"{TARGETS[name]:7.0f}×"
        print(f"{name:24}{value:12,.{digits}f}{theirs[name]:12,.{digits}f}{ratios}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
