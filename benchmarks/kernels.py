"""What an H100 would do in a step of some sweeps, beside the peers' programs. It needs no GPU.

    python benchmarks/kernels.py [main] [ppo] [sac] [minatar] [--seeds 15] [--device h100]

It needs the extras `compile-cuda` and `peers`. The figures are compiled, not timed. A step is one step of
every run, after any warm-up, and a peer's figures are the sum over all its programs. The exit status is 1 if
the main sweep misses its reach.
"""

import argparse
import importlib
import itertools
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

from dd_rl.backends import stand_in
from dd_rl.backends.absent import AbsentGPU
from dd_rl.backends.census import Census
from dd_rl.backends.devices import usable_cores
from dd_rl.backends.loops import expected
from dd_rl.deferred import jax

STEPS = 102_400  # so many that the start of a peer's run counts for nothing
TARGETS = {"reach": (45, 0.02), "goal": (33, 0)}  # the main sweep's kernels and waits


class Case(NamedTuple):
    title: str
    peer: str  # its module in comparison/workers
    settings: dict[str, Any] | None  # None for the main sweep's


def _settings(agent: dict[str, Any], env: str, hidden: list[int]) -> dict[str, Any]:
    return {"agent": agent, "env": {"name": env}, "network": {"hidden": hidden}, "steps": STEPS}


CASES = {
    "main": Case("The main sweep", "baseline", None),
    "ppo": Case("PPO, Pendulum", "rejax_peer", _settings({"name": "ppo"}, "Pendulum-v1", [64, 64])),
    "sac": Case("SAC, Pendulum", "rejax_peer", _settings({"name": "sac"}, "Pendulum-v1", [64, 64])),
    "minatar": Case(
        "DQN, Breakout", "baseline", _settings({"name": "dqn", "batch_size": 32}, "Breakout-MinAtar", [128])
    ),
}


def sweep_of(case: Case, seeds: int) -> Any:
    from comparison.rows import MAIN_FILE

    from dd_rl import Sweep

    return (
        Sweep(**case.settings, seeds=seeds) if case.settings else Sweep.from_file(MAIN_FILE, {"seeds": seeds})
    )


def ours(sweep: Any, gpu: AbsentGPU) -> Census:
    from dd_rl.planning.plan import Plan
    from dd_rl.runtime.appraisal import appraise

    return sum((wave.census for wave in appraise(Plan.of(sweep), gpu)), Census())


@contextmanager
def _labelled_branches(agent: dict[str, Any]) -> Iterator[None]:
    """The baseline's DQN branches to learn, and then to copy its target. rejax's take theirs every time."""
    if "target_every" not in agent or agent["name"] == "sac":
        yield
        return
    cond, periods = jax.lax.cond, itertools.cycle([agent["update_every"], agent["target_every"]])

    def labelled(*arguments: Any) -> Any:
        with expected(1 / next(periods)):
            return cond(*arguments)

    # Only for the baseline's own module, since an environment may have branches too.
    own_jax = mock.Mock(wraps=jax, lax=mock.Mock(wraps=jax.lax, cond=labelled))
    with mock.patch("plain_jax.jax", own_jax):
        yield


def peers(sweep: Any, peer: str, gpu: AbsentGPU) -> Census:
    from comparison.task import cell_of

    build, total = importlib.import_module(f"comparison.workers.{peer}").build, Census()
    keys = jax.eval_shape(lambda: jax.random.split(jax.random.key(0), len(sweep.seeds)))
    keys = keys.update(sharding=jax.sharding.SingleDeviceSharding(gpu.device))
    for setup in sweep.setups:
        cell = cell_of(setup, STEPS)
        train = jax.vmap(build(cell), (0, None))
        traced = jax.jit(train, static_argnums=1)
        with _labelled_branches(cell.agent):
            total += gpu.compile(partial(traced.lower, keys, setup.agent.learning_rate), STEPS, {})[1]
    return total


def count(case: Case, seeds: int, device: str, of_peer: bool) -> tuple[int, Census]:
    """The sweep's runs, and one side's work. It needs a process in which JAX has not been imported."""
    stand_in(gpu := AbsentGPU(device))
    sweep = sweep_of(case, seeds)
    return sweep.runs, peers(sweep, case.peer, gpu) if of_peer else ours(sweep, gpu)


def print_row(title: str, side: str, census: Census) -> None:
    work = f"{census.flops / 1e6:,.2f} | {census.traffic / 1e6:,.2f}"
    print(f"| {title} | {side} | {census.launches:,.1f} | {census.waits:.3f} | {work} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=15)
    parser.add_argument("--device", default="h100")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)!r}; choose from {', '.join(CASES)}")

    print("| sweep | program | kernels | waits for the host | million operations | MB read and written |")
    print("|---|---|---:|---:|---:|---:|")
    found = {}
    with ProcessPoolExecutor(
        usable_cores(), multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        counts = {
            name: [
                pool.submit(count, CASES[name], options.seeds, options.device, side) for side in (False, True)
            ]
            for name in options.cases
        }
        for name, (own, peer) in counts.items():
            runs, found[name] = own.result()
            print_row(f"{CASES[name].title}, {runs:,} runs", "dd-rl", found[name])
            print_row("", "plain JAX" if CASES[name].peer == "baseline" else "rejax", peer.result()[1])
    if "main" in found:
        met = {}
        for name, (kernels, waits) in TARGETS.items():
            met[name] = found["main"].launches <= kernels, found["main"].waits <= waits
            first, second = ("met" if each else "missed" for each in met[name])
            print(f"\nThe main sweep's {name}: {kernels} kernels, {first}; {waits} waits, {second}", end="")
        print()
        sys.exit(not all(met["reach"]))


if __name__ == "__main__":
    main()
