"""Which runs share a compiled loop, and in what shape."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from dd_rl.backends import Backend
from dd_rl.networks.padding import envelope
from dd_rl.planning import costs
from dd_rl.settings import divide_up
from dd_rl.store.manifest import Group
from dd_rl.sweep import Setup, Sweep

Batching = Literal["auto", "padded", "exact"]

_TYPICAL_EPISODE = 50  # steps: a guess, which affects only speed
_MAX_CANDIDATES = 64  # architectures in one padded group, which keeps planning linear


def template(setups: Sequence[Setup]) -> Setup:
    """The setup that is compiled for all of `setups`."""
    mixed = any(type(setup.agent) is not type(setups[0].agent) for setup in setups)
    first = setups[0].generalized if mixed else setups[0]
    return replace(first, network=envelope([setup.network for setup in setups]))


def typical_steps(sweep: Sweep, setup: Setup) -> int:
    """The length of a run of `sweep` with this `setup`. With a budget of episodes it is a guess."""
    if sweep.episodes is None:
        return setup.most_steps
    return sweep.episodes * min(_TYPICAL_EPISODE, setup.env.time_limit())


def plan_groups(
    sweep: Sweep, batching: Batching, devices: int, backend: Backend, runs: Iterable[int] | None = None
) -> list[Group]:
    """Group runs by structure, and within that by architecture, padding where it pays.

    Args:
        sweep: What is to be trained.
        batching: Whether architectures share a "padded" shape, each stay "exact", or are chosen by cost
            ("auto").
        devices: How many there are.
        backend: Their kind.
        runs: The numbers of those to group, or None for all.
    """
    by_cell, seeds = defaultdict(list), len(sweep.seeds)
    for run in range(sweep.runs) if runs is None else map(int, runs):
        by_cell[run // seeds].append(run)
    # The runs of each architecture, within each family that one padded loop could serve.
    families: dict[tuple, dict[tuple, list[int]]] = defaultdict(lambda: defaultdict(list))
    for cell, own in by_cell.items():
        setup = sweep.setups[cell]
        families[setup.generalized.structure()][setup.network.structure()] += own
    groups = []
    for family in families.values():
        architectures = sorted(family.values(), key=lambda own: _setup_of(sweep, own[0]).parameters())
        if batching == "auto":
            parts = _cheapest_parts(sweep, architectures, devices, backend)
        elif batching == "exact":
            parts = [[each] for each in architectures]
        else:
            parts = [architectures]
        for part in parts:
            padded = template([_setup_of(sweep, own[0]) for own in part])
            members = [run for own in part for run in own]
            lanes = lanes_for(padded, len(members), devices, backend)
            sizes = _quicker_sizes(padded, backend) if batching == "auto" and lanes == 1 else None
            groups.append(Group(runs=members, lanes=lanes, padded_to=sizes))
    return groups


def _quicker_sizes(setup: Setup, backend: Backend) -> dict[str, tuple[int, ...]] | None:
    """The network's `sizes`, widened to suit `backend`; or None if they are best as they are."""
    if setup.is_observed:  # a mean over the weights, say, would count the padding
        return None
    sizes, rows = setup.network.sizes(), costs.rows_in_update(setup)
    widened = sizes | {
        key: tuple(backend.quickest_width(units, rows) for units in widths)
        for key, widths in sizes.items()
        if key.endswith("hidden")
    }
    return widened if widened != sizes and setup.optimizer.allows_padding() else None


def _setup_of(sweep: Sweep, run: int) -> Setup:
    return sweep.setups[run // len(sweep.seeds)]


def group_seconds(sweep: Sweep, setup: Setup, runs: int, devices: int, backend: Backend) -> float:
    """The time to compile and train a group.

    Args:
        sweep: Gives the budget.
        setup: What its runs share.
        runs: How many it has.
        devices: How many there are.
        backend: Their kind.
    """
    lanes = lanes_for(setup, runs, devices, backend)
    tiles = max(1.0, runs / lanes / devices)
    training = typical_steps(sweep, setup) * tiles * costs.step_seconds(setup, backend, lanes)
    return costs.compile_seconds(setup, backend, devices) + training


def lanes_for(setup: Setup, runs: int, devices: int, backend: Backend) -> int:
    """How many of a group's runs each device trains at once.

    Args:
        setup: What they share.
        runs: How many the group has.
        devices: How many there are.
        backend: Their kind.
    """
    lanes = backend.hosted_lanes if setup.env.on_host else backend.lanes
    return lanes(divide_up(runs, devices), costs.working_bytes(setup), setup.most_steps)


def _cheapest_parts(
    sweep: Sweep, architectures: list[list[int]], devices: int, backend: Backend
) -> list[list[list[int]]]:
    """Cut the architectures' runs, ordered by size, into the consecutive parts of least total time."""
    # For each count of architectures from the smallest up: the least time, and the parts that take it.
    best: list[tuple[float, list[list[list[int]]]]] = [(0.0, [])]
    for stop in range(1, len(architectures) + 1):
        options, runs = [], 0
        padded = _setup_of(sweep, architectures[stop - 1][0])
        for start in reversed(range(max(0, stop - _MAX_CANDIDATES), stop)):
            runs += len(architectures[start])
            padded = template([padded, _setup_of(sweep, architectures[start][0])])
            options.append((best[start][0] + group_seconds(sweep, padded, runs, devices, backend), start))
        seconds, start = min(options, key=lambda option: option[0])
        best.append((seconds, [*best[start][1], architectures[start:stop]]))
    return best[-1][1]
