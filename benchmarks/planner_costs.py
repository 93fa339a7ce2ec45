"""A part of `accelerator.py`: time padded and exact groups, count their kernels, and fit the planner."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from comparison.rows import MAIN_FILE
from scipy.optimize import nnls

import dd_rl
from dd_rl.backends import backend
from dd_rl.planning import costs
from dd_rl.planning.planner import Batching, plan_groups
from dd_rl.runtime.bench import Trial

_FITTED = ("launch", "read", "update", "multiply_add")
# The agent, the networks (None for the main sweep's five) and the batching.
_CASES: list[tuple[str, list[int] | None, Batching]] = [
    ("double_dqn", None, "padded"),
    ("double_dqn", None, "exact"),
    ("a2c", None, "padded"),
    ("a2c", [64], "exact"),
    ("a2c", [128, 128, 128], "exact"),
]
_SECONDS, _TRACED_STEPS = 0.5, 32


def kernels(trial: Trial, steps: int) -> int:
    """How many the profiler sees in a chunk. On a CPU, a loop that has become one kernel counts once."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            trial.advance(steps)
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    lines = [line for plane in profile.planes for line in plane.lines]
    if streams := [line for line in lines if line.name.startswith("Stream")]:
        return sum(1 for line in streams for _ in line.events)
    return sum(any(name == "hlo_op" for name, _ in event.stats) for line in lines for event in line.events)


def print_costs(seeds: Sequence[int], deadline: float) -> None:
    """No case starts unless it is likely to end before `deadline`, on the monotonic clock."""
    jax.config.update("jax_enable_compilation_cache", False)
    devices, nothing = len(backend().devices()), replace(backend().costs, **dict.fromkeys(_FITTED, 0.0))
    machines = [backend() for _ in range(len(_FITTED) + 1)]  # the last keeps the planner's costs
    for machine, name in zip(machines, _FITTED, strict=False):
        machine.costs = replace(nothing, **{name: 1.0})
    terms, compiling, longest = [], [], 0.0
    print("| agent | networks | seeds | steps/s | µs a step | planned | kernels a step | compiling (s) |")
    print("|---" * 8 + "|")
    # The extremes first, since the fit needs them most.
    for count in dict.fromkeys([min(seeds), max(seeds), *seeds]):
        for agent, hidden, batching in _CASES:
            label = (
                f"| {agent} | {'×'.join(map(str, hidden)) if hidden else f'five, {batching}'} | {count:,} |"
            )
            if (started := time.monotonic()) + longest > deadline:
                print(label, "out of time |")
                continue
            changes = {"agent": {"name": agent}, "seeds": count} | (
                {"network.hidden": hidden} if hidden else {}
            )
            sweep = dd_rl.Sweep.from_file(MAIN_FILE, changes)
            groups = plan_groups(sweep, batching, devices, backend())
            trial = Trial(sweep, groups)
            if trial.device_bytes > backend().free_memory():
                print(label, "out of memory |")
                continue
            compile_seconds = trial.compile()
            compiling.append(compile_seconds / len(groups))
            speed = trial.rates(_SECONDS)[0].sum()
            seconds = sweep.runs / speed
            *own, planned = (
                sum(
                    len(group.runs) / group.lanes / devices * costs.step_seconds(setup, machine, group.lanes)
                    for group, setup in zip(groups, trial.templates, strict=True)
                )
                for machine in machines
            )
            terms.append(np.array(own) / seconds)
            # The difference leaves out what a chunk launches only once.
            launched = (kernels(trial, 2 * _TRACED_STEPS) - kernels(trial, _TRACED_STEPS)) / _TRACED_STEPS
            cells = f"{speed:,.0f} | {seconds * 1e6:,.1f} | {planned * 1e6:,.1f} | {launched:.1f}"
            print(f"{label} {cells} | {compile_seconds:.1f} |", flush=True)
            longest = max(longest, time.monotonic() - started)
    if terms:
        scale = np.max(terms, axis=0)
        fitted = nnls(terms / scale, np.ones(len(terms)))[0] / scale
        settings = ", ".join(f"{name}={value:.1e}" for name, value in zip(_FITTED, fitted, strict=True))
        print(f"\nFor the `Costs` in dd_rl/backends/: compile={np.median(compiling):.1f}, {settings}")
