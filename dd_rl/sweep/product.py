"""The product of a sweep's axes: the settings of each cell, and the labels that results carry."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from dd_rl.envs import Environment
from dd_rl.errors import InputError
from dd_rl.identity import plain
from dd_rl.interventions import Intervention
from dd_rl.networks.settings import SIDES
from dd_rl.settings import Named, spelled, squash
from dd_rl.store.manifest import RESERVED_NAMES
from dd_rl.sweep.cell import build_setup, changed_interventions, interventions_of
from dd_rl.sweep.fields import SweepFields
from dd_rl.sweep.labels import distinct, intervention_labels, told_apart, value_label
from dd_rl.sweep.lists import has_setting
from dd_rl.sweep.setup import Setup

_VARIANT_AXIS = 2  # after the agents and environments, and before the grid
# An axis may not take the name of another dimension, or of a variable.
_TAKEN = {*RESERVED_NAMES, "entropy", "loss"}


def expand(sweep: SweepFields) -> tuple[dict[str, list[Any]], list[Setup]]:
    """The labels of the axes of `sweep`, with `seed` last, and a setup for each cell, in row-major order."""
    variants = [variant.changes() for variant in sweep.variant] or [{}]
    choices: list[Sequence[Any]] = [sweep.agents, sweep.envs, variants, *sweep.grid.values()]
    ranges = [range(len(each)) for each in choices]
    built: dict[Hashable, Any] = {}

    @cache
    def cell(indices: tuple[int, ...]) -> Setup:
        agent, env, variant, *point = (each[index] for each, index in zip(choices, indices, strict=True))
        return build_setup(sweep, agent, env, {**variant, **dict(zip(sweep.grid, point, strict=True))}, built)

    def cells_at(axis: int, index: int) -> Iterator[Setup]:
        return map(cell, itertools.product(*ranges[:axis], [index], *ranges[axis + 1 :]))

    for agent in sweep.agents:  # `resolved` holds an agent's own list even where an axis replaces it
        interventions_of(sweep, agent)
    # One cell for each value comes first, so that a mistake does not wait for the whole product.
    firsts = [[next(cells_at(axis, index)) for index in indices] for axis, indices in enumerate(ranges)]
    axes: dict[str, list[Any]] = {"agent": _titles("agent", sweep.agents)}
    if not isinstance(sweep.env, Environment):
        axes["env"] = _titles("env", sweep.envs)
    if sweep.variant:
        axes["variant"] = distinct("variant.label", [variant.label for variant in sweep.variant])
    endings = [squash(key.rpartition(".")[2]) for key in sweep.grid]
    taken = _TAKEN | ({"lag"} if firsts[0][0].lags else set())
    for axis, (key, values) in enumerate(sweep.grid.items(), _VARIANT_AXIS + 1):
        table, _, name = key.partition(".")
        parts = [getattr(setup, table) for setup in firsts[axis]]
        if not name:
            axes[table] = distinct(f"grid.{key}", told_apart(intervention_labels(parts), parts))
            continue
        if table == "interventions":
            parts = [_having(key, cells_at(axis, index)) for index in ranges[axis]]
        table, name, labels = _grid_labels(table, name, parts, values)
        clashes = name in taken or endings.count(squash(name)) > 1
        axes[f"{table}.{name}" if clashes else name] = distinct(f"grid.{key}", labels)
    setups = list(map(cell, itertools.product(*ranges)))
    # A variant may have no intervention to take one of its settings. Another's then checks the value.
    taker = cache(lambda key: _having(key, setups))
    for index, variant in enumerate(variants):
        for key in (key for key in variant if key.startswith("interventions.")):
            if not any(_with_setting(key, cells_at(_VARIANT_AXIS, index))):
                changed_interventions([taker(key)], {key: variant[key]})
    return {**axes, "seed": list(sweep.seeds)}, setups


def _grid_labels(
    table: str, name: str, parts: Sequence[Any], values: Sequence[Any]
) -> tuple[str, str, list[Any]]:
    """A grid axis's table and setting in their usual spelling, and a label for each of its `values`.

    `parts` holds the table as it was built for each value.
    """
    first, _, rest = name.partition(".")
    side = spelled(first, SIDES) if table == "network" and rest else None
    if side is not None:
        table, name, parts = f"{table}.{side}", rest, [getattr(part, side) for part in parts]
    resolved = [part.resolved() for part in parts]
    name = spelled(name, resolved[0]) or name
    # A default that has a name, such as "all", resolves to None.
    labels = [
        value_label(name, plain(typed) if each.get(name) is None else each[name])
        for each, typed in zip(resolved, values, strict=True)
    ]
    if table.startswith("network") and name == "name" and len(set(labels)) < len(labels):
        labels = [part.title() for part in parts]  # modules of one class, with different fields
    labels = told_apart(labels, values)
    if len({type(label) for label in labels}) > 1:
        labels = [str(label) for label in labels]
    return table, name, labels


def _with_setting(key: str, setups: Iterable[Setup]) -> Iterator[Intervention]:
    """The interventions that have the setting `interventions.NAME`."""
    name = key.partition(".")[2]
    return (each for setup in setups for each in setup.interventions if has_setting(each, name))


def _having(key: str, setups: Iterable[Setup]) -> Intervention:
    for each in _with_setting(key, setups):
        return each
    raise InputError(f"{key}: none of the interventions has this setting; the key is interventions.SETTING")


def _titles(table: str, entries: Sequence[Named]) -> list[str]:
    return distinct(table, [entry.title() for entry in entries], "give each entry its own `label`")
