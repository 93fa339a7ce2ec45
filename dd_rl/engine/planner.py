"""Which runs share a compiled loop, and in what shape."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import jax

from dd_rl.engine import costs
from dd_rl.networks.shapes import envelope
from dd_rl.store.manifest import Group
from dd_rl.sweep import Setup, Sweep

Batching = Literal["auto", "padded", "exact"]

_TYPICAL_EPISODE = 50  # steps: a guess, which affects only speed
_CACHE_BYTES = 1 << 20
_MANY_LANES, _MANY_STEPS = 128, 10_000_000
_MAX_CANDIDATES = 64  # architectures in one padded group, which keeps planning linear


def hardware() -> costs.Hardware:
    return costs.CPU if jax.default_backend() == "cpu" else costs.ACCELERATOR


def setup_of(sweep: Sweep, run: int) -> Setup:
    return sweep.setups[run // len(sweep.seeds)]


def template(setups: Sequence[Setup]) -> Setup:
    """The setup that is compiled for all of `setups`."""
    return replace(setups[0], network=envelope({setup.network: None for setup in setups}))


def typical_steps(sweep: Sweep, setup: Setup) -> int:
    return sweep.last_step or (sweep.episodes or 0) * min(_TYPICAL_EPISODE, setup.env.time_limit())


def plan_groups(sweep: Sweep, batching: Batching, devices: int, machine: costs.Hardware) -> list[Group]:
    """Group the runs by structure, and within that by architecture, padding where it pays."""
    families: dict[tuple, dict[tuple, list[int]]] = defaultdict(lambda: defaultdict(list))
    for cell, setup in enumerate(sweep.setups):
        families[setup.structure()][setup.network.structure()].append(cell)
    seeds = len(sweep.seeds)
    groups = []
    for family in families.values():
        architectures = sorted(family.values(), key=lambda cells: sweep.setups[cells[0]].parameters())
        if batching == "auto":
            parts = _cheapest_parts(sweep, architectures, devices, machine)
        else:
            parts = (
                architectures
                if batching == "exact"
                else [[cell for cells in architectures for cell in cells]]
            )
        for cells in parts:
            runs = [cell * seeds + seed for cell in cells for seed in range(seeds)]
            padded = template([sweep.setups[cell] for cell in cells])
            groups.append(Group(runs=runs, lanes=_lanes(padded, len(runs), devices, machine)))
    return groups


def _lanes(setup: Setup, runs: int, devices: int, machine: costs.Hardware) -> int:
    """How many runs a device trains at once: all of its share, or on a CPU as many as fit in its cache."""
    share = math.ceil(runs / devices)
    if machine is not costs.CPU:
        return share
    most = _CACHE_BYTES // costs.working_bytes(setup)
    # A lone run's loop is quicker to compile, and only very many small runs beat it.
    if most < _MANY_LANES or share * setup.most_steps < _MANY_STEPS:
        return 1
    return math.ceil(share / math.ceil(share / most))


def _cheapest_parts(
    sweep: Sweep, architectures: list[list[int]], devices: int, machine: costs.Hardware
) -> list[list[int]]:
    """Cut the architectures, ordered by size, into the consecutive parts of least total time."""
    steps = typical_steps(sweep, sweep.setups[architectures[0][0]])
    best: list[tuple[float, list[list[int]]]] = [(0.0, [])]
    for stop in range(1, len(architectures) + 1):
        options = []
        cells: list[int] = []
        padded = sweep.setups[architectures[stop - 1][0]]
        for start in reversed(range(max(0, stop - _MAX_CANDIDATES), stop)):
            cells = architectures[start] + cells
            padded = template([padded, sweep.setups[cells[0]]])
            runs = len(cells) * len(sweep.seeds)
            lanes = _lanes(padded, runs, devices, machine)
            tiles = max(1.0, runs / lanes / devices)
            training = steps * tiles * costs.step_seconds(padded, machine, lanes)
            seconds = costs.compile_seconds(padded, machine) + training
            options.append((best[start][0] + seconds, [*best[start][1], cells]))
        best.append(min(options, key=lambda option: option[0]))
    return best[-1][1]
