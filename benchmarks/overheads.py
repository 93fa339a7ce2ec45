"""What resets, CHAIN and the probes add to the time of a sweep.

    python benchmarks/overheads.py [main] [chain] [--seeds 4] [--steps 20000]

A machine's speed drifts by more than these costs. So the sweeps that are compared take turns, a thousand
steps at a time, and the cost is the ratio of their total times. That includes recording, but not saving.
The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import jax

import dd_rl
from dd_rl.planning.plan import Plan
from dd_rl.program.program import Program
from dd_rl.runtime.recorder import Recorder
from dd_rl.store.block import BlockWriter

MAIN = Path(__file__).parent.parent / "experiments" / "double_descent.toml"
TURN = 1024
# An update's own passes, and CHAIN's: forward, backward (which counts as two) and the anchor's.
CHAIN_PASSES = {
    "double_dqn": ("CartPole-v1", 5, 4),
    "ppo": ("Pendulum-v1", 6, 4),
    "sac": ("Pendulum-v1", 16, 12),
}


class Timing(NamedTuple):
    compiling: float
    running: float


def in_turns(sweeps: Mapping[str, dd_rl.Sweep], steps: int) -> dict[str, Timing]:
    compiling, running, going = {}, dict.fromkeys(sweeps, 0.0), {}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name, sweep in sweeps.items():
            started = time.perf_counter()
            plan = Plan.of(sweep, "exact")
            (block,) = plan.manifest.blocks
            program = Program.of(plan, block)
            recorder = Recorder(program, stack.enter_context(BlockWriter(scratch, block, {})))
            program.compile().wait()
            going[name] = program, recorder
            compiling[name] = time.perf_counter() - started
        for _ in range(steps // TURN):
            for name, (program, recorder) in going.items():
                started = time.perf_counter()
                recorder.take(program.advance(TURN).result())
                running[name] += time.perf_counter() - started
    return {name: Timing(compiling[name], running[name]) for name in sweeps}


def main_sweep(seeds: int, steps: int) -> Iterator[tuple[str, Timing, Timing, float]]:
    additions: dict[str, tuple[dict[str, Any], float]] = {
        "resets every 5,000 steps": (
            {"interventions": [{"name": "reset", "every": 5000, "layers": 2}]},
            0.02,
        ),
        "all probes": ({"probes": ["churn", "sharpness", "dormancy", "rank"]}, 0.15),
    }
    changes = {"plain": {}, **{name: change for name, (change, _) in additions.items()}}
    timings = in_turns(
        {name: dd_rl.Sweep.from_file(MAIN, {"seeds": seeds, **change}) for name, change in changes.items()},
        steps,
    )
    for name, (_, target) in additions.items():
        yield f"main sweep, {name}", timings["plain"], timings[name], target


def chain(seeds: int, steps: int) -> Iterator[tuple[str, Timing, Timing, float]]:
    for agent, (env, own_passes, extra_passes) in CHAIN_PASSES.items():
        settings = {"agent": {"name": agent}, "env": {"name": env}, "seeds": seeds, "steps": steps}
        sweeps = {
            name: dd_rl.Sweep(**settings, network={"hidden": [64, 64]}, interventions=name)
            for name in ("none", "chain")
        }
        timings = in_turns(sweeps, steps // 4 if agent == "sac" else steps)
        yield f"{agent} on {env}, CHAIN", timings["none"], timings["chain"], extra_passes / own_passes


def main() -> None:
    parts = {"main": main_sweep, "chain": chain}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--steps", type=int, default=20_480)
    options = parser.parse_args()
    jax.config.update("jax_enable_compilation_cache", False)

    print(f"{'':40}{'running (s)':>16}{'cost':>8}{'target':>8}{'compiling (s)':>16}")
    missed = False
    for part in options.parts:
        for name, plain, added, target in parts[part](options.seeds, options.steps):
            cost = added.running / plain.running - 1
            missed |= cost > target
            print(
                f"{name:40}{plain.running:8.2f}{added.running:8.2f}{cost:8.1%}{target:8.0%}"
                f"{plain.compiling:8.0f}{added.compiling:8.0f}",
                flush=True,
            )
    sys.exit(missed)


if __name__ == "__main__":
    main()
