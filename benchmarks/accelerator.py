"""Everything to run on a GPU: its numbers, its speed beside the baseline, and the options of the loop.

    python benchmarks/accelerator.py [numbers] [baseline] [options] [costs] [tests] [--seeds 15 1024]

The first three parts are the default. `costs` fits the planner's, and `tests` runs the numerical tests, with
the `dev` extra. No option or cost is timed after `--minutes`. Each result is saved in `--out` as it comes.
The exit status is 1 if the numbers differ, a test fails or a target is missed.

It runs on whichever device JAX finds. To try it on a CPU:

    python benchmarks/accelerator.py --seeds 2 4 --set 'network.hidden=[8]' --set 'agent={name="a2c"}'
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import tomlkit
import xarray
from comparison.record import Record, Side, Target
from comparison.rows import Row, main_sweep
from comparison.runner import compare
from comparison.verdict import speeds, times
from loop_options import OPTIONS
from measure import DD_RL, REPOSITORY, timed

import dd_rl

# Whatever checks the compiled program's numbers: against NumPy, between layouts, and across a resume.
TESTS = [
    "tests/agents/test_against_numpy.py",
    "tests/program/test_independence.py",
    "tests/training/test_schedules.py",
    "tests/interventions/test_priming.py",
    "tests/probes/test_churn.py",
    "tests/store/test_resume.py",
]
# They are short, because training magnifies the rounding.
_SHORT = {"seeds": 10, "steps": 400, "probe_every": 100, "probes": ["rank"]}
_REPLAY = {"warmup_steps": 100, "batch_size": 16}
COMPARED = {
    "A2C and Double DQN, FrozenLake": {
        "agent": [{"name": "a2c"}, {"name": "double_dqn", "target_every": 100, **_REPLAY}],
        "env": {"name": "FrozenLake"},
        "grid": {"network": {"hidden": [[16], [48, 40]]}},
    },
    "PPO and SAC, Pendulum": {
        "agent": [
            {"name": "ppo", "num_envs": 4, "rollout_steps": 25, "minibatches": 2},
            {"name": "sac", **_REPLAY},
        ],
        "env": {"name": "Pendulum-v1"},
        "network": {"hidden": [40]},
    },
}
# Of the runs. Rounding may turn a near tie between two actions, and a run then goes its own way.
_AGREEING = 0.9


def keep(options: argparse.Namespace, part: str, name: str, result: Any) -> None:
    path = options.out / f"{part}.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(earlier | {name: result}, indent=2))


def _trained(settings: dict[str, Any], folder: Path, environment: dict[str, str]) -> xarray.Dataset:
    folder.mkdir()
    (file := folder / "sweep.toml").write_text(tomlkit.dumps(settings))
    timed([*DD_RL, "run", str(file), "--out", str(folder / "results"), "--worker", "0/1"], environment)
    return dd_rl.load(folder / "results").load()


def _share_agreeing(first: xarray.Dataset, second: xarray.Dataset) -> float:
    curves = [name for name, values in first.data_vars.items() if "step" in values.dims]
    close = xarray.apply_ufunc(
        np.isclose, first[curves], second[curves], kwargs={"rtol": 1e-2, "atol": 1e-3, "equal_nan": True}
    )
    return float((close.to_dataarray().all(["variable", "step"]) & first.finished & ~first.diverged).mean())


def numbers(options: argparse.Namespace) -> bool:
    passed = True
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2 * len(COMPARED)) as pool:
        pairs = {
            name: [
                pool.submit(_trained, _SHORT | settings, Path(scratch, f"{name} {side}"), environment)
                for side, environment in enumerate([{}, {"JAX_PLATFORMS": "cpu"}])
            ]
            for name, settings in COMPARED.items()
        }
        for name, (here, on_cpu) in pairs.items():
            share, device = _share_agreeing(here.result(), on_cpu.result()), here.result().attrs["device"]
            verdict = "met" if share >= _AGREEING else "missed"
            print(f"{name}: {share:.0%} of the runs on {device} agree with the CPU's, {verdict}", flush=True)
            keep(options, "numbers", name, {"device": device, "share_agreeing": share})
            passed &= share >= _AGREEING
    return passed


def baseline(options: argparse.Namespace) -> bool:
    sizes = [(min(options.seeds), options.steps, 20), (max(options.seeds), options.steps // 5, 2)]
    rows = [
        Row(
            f"main-{seeds}x{steps}",
            "The main sweep",
            main_sweep(seeds, steps),
            (Side.BASELINE,),
            Target(speed=gain),
            ours=(Side.CLI,),
        )
        for seeds, steps, gain in sizes
    ]
    return compare(rows, options.out / "baseline.json", overrides=options.set)


def _over_the_baseline(options: argparse.Namespace, seeds: int, steps_per_second: float) -> str:
    for result in Record.read(options.out / "baseline.json").rows.values():
        if result.seeds == seeds and (theirs := speeds(result, [Side.BASELINE])):
            return times(steps_per_second / median(theirs))
    return ""


def loop_options(options: argparse.Namespace) -> bool:
    """These are speeds of the loop alone. Those of `baseline` include recording, and the closing save."""
    usual, *others = OPTIONS
    few, many, passed = min(options.seeds), max(options.seeds), True
    print(
        "\n| the loop alone | seeds | steps/s | over plain JAX | compiling (s) |\n|---|---:|---:|---:|---:|"
    )
    for name, seeds in [(usual, few), (usual, many), *((name, few) for name in others)]:
        command = [sys.executable, REPOSITORY / "benchmarks/loop_options.py", name, str(seeds), *options.set]
        try:
            left = max(0, options.deadline - time.monotonic())
            done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=left, check=True)
            result = json.loads(done.stdout.splitlines()[-1])
            speed = result["steps_per_second"]
            gain = _over_the_baseline(options, seeds, speed)
            cells = f"{speed:,.0f} | {gain} | {result['compile_seconds']:.1f}"
        except subprocess.TimeoutExpired:
            print(f"| {name} | {seeds:,} | out of time | | |", flush=True)
            continue
        except subprocess.CalledProcessError as error:  # which is a finding, and no reason to stop
            result, cells = {"status": error.returncode}, f"failed with status {error.returncode} | |"
            passed &= bool(OPTIONS[name].xla_flags)  # XLA's own options are allowed to crash it
        print(f"| {name} | {seeds:,} | {cells} |", flush=True)
        keep(options, "options", f"{name}, {seeds} seeds", result)
    return passed


def tests(options: argparse.Namespace) -> bool:
    command = [sys.executable, "-m", "pytest", "-q", "-n", str(min(12, os.cpu_count() or 1)), *TESTS]
    return not subprocess.call(command, cwd=REPOSITORY)


def costs(options: argparse.Namespace) -> bool:
    from planner_costs import print_costs  # it takes the device, so only once the other processes are done

    print_costs(options.seeds, options.deadline)
    return True


def main() -> None:
    parts = {
        "numbers": numbers,
        "baseline": baseline,
        "options": loop_options,
        "tests": tests,
        "costs": costs,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["numbers", "baseline", "options"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[15, 1024])
    parser.add_argument("--steps", type=int, default=20_000, help="at the fewest seeds; a fifth at the most")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change the main sweep"
    )
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--out", type=Path, default=Path("results/accelerator"))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(parts)}")
    options.deadline = time.monotonic() + 60 * options.minutes
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share the device
    passed = [part(options) for name, part in parts.items() if name in options.parts]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
