"""Whether a sweep is a stored one with more seeds, axis values or budget, and where the old runs go."""

from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dd_rl.errors import InputError
from dd_rl.store.manifest import Manifest

_BUDGETS = ("episodes", "steps", "updates")
_AXES = ("agent", "env", "variant", "grid", "seeds")
_NOT_IN_RESULTS = ("checkpoint_seconds",)


def refusal(root: Path, reason: str) -> InputError:
    return InputError(
        f"{root} holds a different sweep: {reason}. "
        "Choose another folder with --out, or use --fresh to move these results aside"
    )


def new_numbers(
    root: Path, stored: Manifest, sweep: Mapping[str, Any], sources: Mapping[str, str]
) -> np.ndarray:
    """Each stored run's number in `sweep`, which is refused if it changes or drops any of them."""
    changes = list(_other_changes(stored.sweep, sweep))
    old, new = _axes(stored.sweep), _axes(sweep)
    places = []
    for key in {**old, **new}:
        if key not in old or key not in new:
            changes.append(f"{key} was {_brief(old.get(key))} and is now {_brief(new.get(key))}")
            continue
        place = {_identity(entry): index for index, entry in enumerate(new[key])}
        places.append([place.get(_identity(entry), -1) for entry in old[key]])
        changes += _lost_entries(key, old[key], new[key], places[-1])
    if not changes and list(old) != list(new):
        changes = ["the order of the keys under [grid] has changed"]
    changes = changes or [
        f"the source of {name} has changed"
        for name, digest in stored.sources.items()
        if sources.get(name) != digest
    ]
    if changes:
        raise refusal(root, "; ".join(changes[:5]))
    return np.ravel_multi_index(np.ix_(*places), [len(entries) for entries in new.values()]).ravel()


def _axes(sweep: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The entries along each axis, in the order that numbers the runs."""
    envs = sweep["env"] if isinstance(sweep["env"], list) else [sweep["env"]]
    variants = {"variant": sweep["variant"]} if sweep["variant"] else {}
    grid = {f"grid.{key}": values for key, values in sweep["grid"].items()}
    return {"agent": sweep["agent"], "env": envs, **variants, **grid, "seeds": sweep["seeds"]}


def _identity(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _identity(each)) for key, each in value.items() if each is not None)
    return tuple(map(_identity, value)) if isinstance(value, list) else value


def _other_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**old, **new}:
        raised = key in _BUDGETS and (old.get(key) or np.inf) < (new.get(key) or 0)
        if not raised and key not in (*_AXES, *_NOT_IN_RESULTS):
            yield from _differences(key, old.get(key), new.get(key))


def _lost_entries(key: str, old: list[Any], new: list[Any], places: list[int]) -> Iterator[str]:
    """A lost table is compared with an unmatched new one, since it has probably been edited."""
    taken = set(places)
    unmatched = (entry for index, entry in enumerate(new) if index not in taken)
    lost = [index for index, place in enumerate(places) if place < 0]
    if lost and not isinstance(old[lost[0]], dict):
        yield f"{key} no longer has {_brief([old[index] for index in lost])}"
        return
    for index in lost:
        name = key if key == "env" and len(old) == 1 else f"{key}[{index + 1}]"
        if (edited := next(unmatched, None)) is None:
            yield f"{name} ({old[index].get('label') or old[index].get('name')}) is gone"
        else:
            yield from _differences(name, old[index], edited)


def _differences(key: str, old: Any, new: Any) -> Iterator[str]:
    if (
        isinstance(old, list)
        and isinstance(new, list)
        and len(old) == len(new)
        and all(isinstance(each, dict) for each in old)
    ):
        for number, pair in enumerate(zip(old, new, strict=True), 1):
            yield from _differences(f"{key}[{number}]", *pair)
    elif isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _differences(f"{key}.{name}", old.get(name), new.get(name))
    elif old != new:
        yield f"{key} was {_brief(old)} and is now {_brief(new)}"


def _brief(value: Any) -> str:
    if isinstance(value, list) and len(repr(value)) > 40:
        return f"a list of {len(value)}"
    return "unset" if value is None else f"{value!r:.60}"
