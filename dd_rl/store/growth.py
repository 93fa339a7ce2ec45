"""Whether a sweep is a stored one with more seeds, axis values or budget, and where the old runs go."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from dd_rl.identity import fingerprints, identity
from dd_rl.settings import squash
from dd_rl.store.comparison import Description, axis_entries, brief, differences, refusal
from dd_rl.store.manifest import Identities, Manifest, Table
from dd_rl.store.migrations import stored_identities

_BUDGETS = ("episodes", "steps", "updates")
# These say what the cells are, and are compared through them.
_IN_CELLS = ("agent", "env", "variant", "grid", "data", "probes", "network", "optimizer", "interventions")
_NOT_IN_RESULTS = ("checkpoint_seconds", "loggers")
_MAX_EXPLAINED = 20  # lost cells


def new_numbers(root: Path, stored: Manifest, today: Description) -> np.ndarray:
    """Each stored run's number in today's sweep, which is refused if it changes or drops any of them.

    Args:
        root: The results folder, for messages.
        stored: Its manifest.
        today: The sweep that is to go on in it.
    """
    if changes := list(_shared_changes(today.filled("", stored.sweep), today.sweep)):
        raise refusal(root, changes)
    old = stored_identities(root, stored, today)
    code_changes = _code_comparison(old, today.identities)
    cells = _places(old, today, code_changes)
    if lost := [cell for cell, place in enumerate(cells) if place is None]:
        raise refusal(root, list(_why_lost(stored, old, today, lost[:_MAX_EXPLAINED])))
    if changes := [change for pair in enumerate(cells) for change in code_changes(*pair)]:
        raise refusal(root, changes)
    seeds = {seed: place for place, seed in enumerate(today.sweep["seeds"])}
    return np.add.outer(np.array(cells) * len(seeds), [seeds[seed] for seed in stored.sweep["seeds"]]).ravel()


def _shared_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """In what all runs have in common, and in which axes there are."""
    for key in {**old, **new}:
        raised = key in _BUDGETS and (old.get(key) or np.inf) < (new.get(key) or 0)
        if not raised and key not in ("seeds", *_IN_CELLS, *_NOT_IN_RESULTS):
            yield from differences(key, old.get(key), new.get(key))
    if lost := sorted(set(old["seeds"]) - set(new["seeds"])):
        yield f"seeds no longer has {brief(lost)}"
    before, now = axis_entries(old), axis_entries(new)
    old_keys, new_keys = list(map(squash, before)), list(map(squash, now))
    for key in {**before, **now}:
        if (squash(key) in old_keys) != (squash(key) in new_keys):
            yield f"{key} was {brief(before.get(key))} and is now {brief(now.get(key))}"
    if old_keys != new_keys and set(old_keys) == set(new_keys):
        yield "the order of the keys under [grid] has changed"


def _places(old: Identities, today: Description, code_changes: Callable[[int, int], list[str]]) -> list[Any]:
    """For each stored cell, the place of today's with the same settings, or None."""
    numbers: dict[Hashable, int] = {}

    def keys(identities: Identities) -> Iterator[tuple[int, ...]]:
        settings = ((table.key, identity(_settings(table, today))) for table in identities.tables)
        same_as = [numbers.setdefault(each, len(numbers)) for each in settings]
        return (tuple(same_as[table] for table in cell) for cell in identities.cells)

    # Cells can be identical, as where an axis sets an intervention that they lack. Then any will do.
    free: dict[tuple[int, ...], deque[int]] = defaultdict(deque)
    for place, key in enumerate(keys(today.identities)):
        free[key].append(place)
    # Settings only name a function, so cells that differ in one are matched by its code first.
    wanted, places = list(keys(old)), {}
    for cell, key in enumerate(wanted):
        same = next((place for place in free[key] if not code_changes(cell, place)), None)
        if same is not None:
            places[cell] = same
            free[key].remove(same)
    for cell, key in enumerate(wanted):
        if cell not in places and free[key]:
            places[cell] = free[key].popleft()
    return [places.get(cell) for cell in range(len(wanted))]


def _settings(table: Table, today: Description) -> dict[str, Any]:
    filled = today.filled(table.key, table.settings)
    if table.key == "optimizer" and (filled["name"], filled["weight_decay"]) == ("adamw", 0.01):
        filled["weight_decay"] = None  # its default, which earlier stores hold if it was written out
    return {name: value for name, value in filled.items() if value is not None}


def _code_comparison(old: Identities, new: Identities) -> Callable[[int, int], list[str]]:
    """A function from a stored cell and one of today's with the same settings, to how their code differs."""

    @cache
    def between(before: int, now: int) -> list[str]:
        return fingerprints.changes(old.fingerprints[before], new.fingerprints[now])

    def changes(cell: int, place: int) -> Iterator[str]:
        for first, second in zip(old.cells[cell], new.cells[place], strict=True):
            before, now = old.tables[first], new.tables[second]
            name = now.settings.get("name", now.key)
            if before.fingerprint is not None and now.fingerprint is not None:
                if found := between(before.fingerprint, now.fingerprint):
                    yield f"the source of {name} has changed: {', '.join(found[:5])}"
            elif before.fingerprint != now.fingerprint:
                yield f"{name} was given as an object in only one of the two"

    return lambda cell, place: list(changes(cell, place))


def _why_lost(stored: Manifest, old: Identities, today: Description, lost: list[int]) -> Iterator[str]:
    """Compare each lost cell with the one that has its labels, or that seems to be an edit of it."""
    entries = axis_entries(stored.sweep)
    before, now = _labels(stored.sweep, stored.axes), _labels(today.sweep, today.axes)
    places = [_counterparts(*each) for each in zip(entries, before, now, strict=True)]
    for cell in lost:
        indices = [int(index) for index in np.unravel_index(cell, list(map(len, before)))]
        found = [own[index] for own, index in zip(places, indices, strict=True)]
        if None in found:
            axis = found.index(None)
            key, index = list(entries)[axis], indices[axis]
            gone = [entry for entry, place in zip(entries[key], places[axis], strict=True) if place is None]
            if key.startswith("grid."):
                yield f"{key} no longer has {brief(gone)}"
            else:
                yield f"{key}[{index + 1}] ({before[axis][index]}) is gone"
            continue
        names = {"agent": f"agent[{indices[0] + 1}]"}
        if len(entries["env"]) > 1:
            names["env"] = f"env[{indices[1] + 1}]"
        then = _tables(old, cell, today)
        other = _tables(today.identities, int(np.ravel_multi_index(found, list(map(len, now)))), today)
        for key in {**then, **other}:
            yield from islice(differences(names.get(key, key), then.get(key), other.get(key)), 5)


def _labels(sweep: Mapping[str, Any], axes: Mapping[str, list[Any]]) -> list[list[Any]]:
    """Along each of `axis_entries`. Results have no dimension for a lone environment."""
    labels = [each for name, each in axes.items() if name != "seed"]
    if "env" not in axes:
        labels.insert(1, [sweep["env"].get("label") or sweep["env"]["name"].rpartition(":")[2]])
    return labels


def _counterparts(key: str, old: list[Any], new: list[Any]) -> list[Any]:
    """The place of each old label among the new. An entry that is gone has probably become a new one."""
    # Labels of mixed types are turned into text, so growth can change their type.
    place, kept = {str(label): index for index, label in enumerate(new)}, set(map(str, old))
    may_be_edited = key in ("agent", "env", "variant", "grid.interventions")
    added = (index for label, index in place.items() if may_be_edited and label not in kept)
    return [place[str(label)] if str(label) in place else next(added, None) for label in old]


def _tables(identities: Identities, cell: int, today: Description) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for table in (identities.tables[place] for place in identities.cells[cell]):
        if table.key in ("interventions", "probes"):
            tables.setdefault(table.key, []).append(_settings(table, today))
        else:
            tables[table.key] = _settings(table, today)
    return tables
