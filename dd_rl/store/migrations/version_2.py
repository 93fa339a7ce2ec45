"""Formats 1 and 2 kept the sweep as it was written, and nothing on what each run is.

So their runs take today's identities, if the sweep as written is today's and the old digests hold.
"""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from dd_rl.identity import identity
from dd_rl.identity.origins import is_library
from dd_rl.identity.values import name_of
from dd_rl.settings import Named, squash
from dd_rl.store.comparison import Description, axis_entries, brief, differences, refusal
from dd_rl.store.manifest import Identities, Manifest
from dd_rl.store.migrations.version_2_digests import class_digest


def identities(root: Path, stored: Manifest, today: Description) -> Identities:
    before, now = (_comparable(sweep, today) for sweep in (stored.sweep, today.sweep))
    old, new = axis_entries(before), axis_entries(now)
    changes = [
        change for key in ("probes", "data") for change in differences(key, before.get(key), now.get(key))
    ]
    places = []
    for key, entries in zip(old, new.values(), strict=True):
        place = {identity(entry): index for index, entry in enumerate(entries)}
        places.append([place.get(identity(entry), -1) for entry in old[key]])
        changes += _lost_entries(key, old[key], entries, places[-1])
    changes = changes or [*_ignored_rates(before), *_changed_code(stored, today)]
    if changes:
        raise refusal(root, changes)
    cells = np.ravel_multi_index(np.ix_(*places), [len(entries) for entries in new.values()]).ravel()
    return today.identities.model_copy(update={"cells": [today.identities.cells[cell] for cell in cells]})


def _comparable(value: Any, today: Description, key: str = "") -> Any:
    """With the settings that came later at their defaults, and without what only the typing decides."""
    if isinstance(value, list):
        return [_comparable(each, today, key) for each in value]
    if isinstance(value, dict):
        if key not in ("grid", "variant"):
            filled = today.filled(key, value).items()
            value = {name: each for name, each in filled if each is not None and name != "instance"}
        if value.get("agent.replay_ratio") is not None and value.get("agent.update_every") == 4:
            value = {name: each for name, each in value.items() if name != "agent.update_every"}
        pairs = ((name, _comparable(each, today, name)) for name, each in value.items())
        return {name: each for name, each in pairs if each is not None or key == "variant"}
    if isinstance(value, float) and not math.isfinite(value):
        return None  # as those formats stored it
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _lost_entries(key: str, old: list[Any], new: list[Any], places: list[int]) -> Iterator[str]:
    """A lost table is compared with an unmatched new one, since it has probably been edited."""
    taken = set(places)
    unmatched = (entry for index, entry in enumerate(new) if index not in taken)
    lost = [index for index, place in enumerate(places) if place < 0]
    if lost and not isinstance(old[lost[0]], dict):
        yield f"{key} no longer has {brief([old[index] for index in lost])}"
        return
    for index in lost:
        name = key if key == "env" and len(old) == 1 else f"{key}[{index + 1}]"
        if (edited := next(unmatched, None)) is None:
            yield f"{name} ({old[index].get('label') or old[index].get('name')}) is gone"
        else:
            yield from differences(name, old[index], edited)


def _ignored_rates(sweep: Mapping[str, Any]) -> Iterator[str]:
    """An agent's `replay_ratio` used to win over a variant's or the grid's `update_every`."""
    for variant in sweep["variant"] or [{}]:
        keys = {squash(key) for key in (*variant, *sweep["grid"])}
        overridden = "agent.updateevery" in keys and "agent.replayratio" not in keys
        if overridden and any("replay_ratio" in agent for agent in sweep["agent"]):
            yield "its runs ignored agent.update_every and followed replay_ratio, which they no longer would"
            return


def _changed_code(stored: Manifest, today: Description) -> Iterator[str]:
    named = [part for part in today.parts if isinstance(part, Named)]
    sources = [part.source() for part in named]
    classes = {base for each in sources for base in (each if isinstance(each, type) else type(each)).__mro__}
    for cls in sorted(classes, key=name_of):
        digest = stored.sources.get(name_of(cls))
        if digest and not is_library(cls.__module__) and class_digest(cls) != digest:
            yield f"the source of {name_of(cls)} has changed"
    envs = stored.sweep["env"] if isinstance(stored.sweep["env"], list) else [stored.sweep["env"]]
    for env in (env for env in envs if "instance" in env):
        for part, source in zip(named, sources, strict=True):
            if (part.kind(), part.label) == (env["name"], env.get("label")):
                yield from _changed_attributes(env["instance"], source, today)


def _changed_attributes(stored: Mapping[str, Any], instance: Any, today: Description) -> Iterator[str]:
    if isinstance(instance, type):
        yield "env was an object, and is now a class"
        return
    # A library's upgrade may have added or removed some.
    for name in sorted(stored.keys() & vars(instance).keys()):
        try:
            now = TypeAdapter(Any).dump_python(
                vars(instance)[name], mode="json", fallback=lambda value: np.asarray(value).tolist()
            )
        except ValueError:  # so it is not what could be stored then
            now = name_of(vars(instance)[name])
        yield from differences(f"env.{name}", _comparable(stored[name], today), _comparable(now, today))
