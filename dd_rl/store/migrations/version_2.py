"""Format 2: its checkpoints, the fixes made since, and how it told one sweep from another."""

import dataclasses
import dis
import hashlib
import inspect
import json
import math
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Zstd
from pydantic import TypeAdapter

from dd_rl.identity import identity
from dd_rl.identity.origins import is_library
from dd_rl.identity.values import name_of
from dd_rl.plugins import file_digest
from dd_rl.settings import Named, squash
from dd_rl.store.arrays import BUFFER, Arrays, Name
from dd_rl.store.comparison import Description, axis_entries, brief, differences, refusal
from dd_rl.store.manifest import Identities, Manifest, Revision
from dd_rl.store.status import marker_of

# Checkpoints

# In a group that awaits `completed`. As an array, it stays with the runs if their block is divided first.
INCOMPLETE = ("from_version_2",)
_KEY = re.compile(r"\.(\w+)|\['(.*?)'\]|\[(?:<flat index )?(\d+)>?\]")
# How each path in that version's state began, and how its name begins today.
_NAMES = {
    ".actor.env_state": "environment/state",
    ".actor.observation": "environment/observation",
    ".actor.planned": "environment/planned_action",
    ".actor.memory": "experience/data",
    ".actor.progress": "progress",
    ".actor.episode": "sums/episode",
    ".actor.interval": "sums/interval",
    ".learner.optimizer": "optimizer/all",
    ".learner.averaged_target": "target/averaged",
    ".learner.loss": "sums/loss",
    ".learner.previous": "interventions/previous",
    ".learner.memories": "interventions/memories",
    ".copied_target": "target/copied",
    ".measured": "progress/measurements",
    ".history": "probes/history",
}


class Group(NamedTuple):
    """Each array has the group's runs on its first axis."""

    networks: Arrays
    state: np.ndarray  # all else, as a row of bytes for each run
    layout: list[str]  # the path, type and shape of each array in such a row


def holds(checkpoint: Path) -> bool:
    """Whether the checkpoint in this folder is of format 2."""
    return any(checkpoint.glob("*.npz"))


def read(checkpoint: Path, index: int, with_state: bool) -> Group:
    with np.load(checkpoint / f"{index}.npz", allow_pickle=False) as stored:
        contents = json.loads(stored["contents"].tobytes())
        networks = {tuple(name): stored[f"arr_{place}"] for place, name in enumerate(contents["networks"])}
        state = np.frombuffer(Zstd().decode(stored["state"]) if with_state else b"", np.uint8)
    runs = len(next(iter(networks.values())))
    return Group(networks, state.reshape(runs, state.size // runs), contents["layout"])


def renamed(group: Group) -> Arrays:
    """The group's arrays under today's names."""
    arrays, start = {**group.networks, INCOMPLETE: np.ones(len(group.state), bool)}, 0
    for line in group.layout:
        described, _, sizes = line.rpartition(" [")
        path, _, dtype = described.rpartition(" ")
        shape = json.loads(f"[{sizes}")
        stop = start + np.dtype(dtype).itemsize * math.prod(shape)
        array, start = group.state[:, start:stop].copy().view(dtype).reshape(len(group.state), *shape), stop
        if path.startswith(".actor.interval."):
            # The rewards since the last measurement were not summed, so the next one has no mean.
            array = np.pad(array, ((0, 0), (0, 1)), constant_values=np.nan)
        if not path.startswith(".held_out."):  # they are drawn differently now
            arrays[_name(path)] = array
    return arrays


def _name(path: str) -> Name:
    if path == ".actor.memory":
        return BUFFER
    old = next(old for old in _NAMES if path == old or path.startswith((f"{old}.", f"{old}[")))
    return *_NAMES[old].split("/"), *map("".join, _KEY.findall(path.removeprefix(old)))


def completed(old: Arrays, first: Arrays) -> Arrays:
    """What `old` lacks is as in `first`, the state that its runs would start with, unless it must be more."""
    new = {name: array for name, array in old.items() if name != INCOMPLETE}
    lengths = old["sums", "episode"][..., 1].astype(np.int32)
    for name in first.keys() - old.keys():
        if name[:2] == ("environment", "state"):  # our own count of the episode's steps
            new[name] = lengths
        elif name == ("progress", "episode_numbers"):
            places = np.argsort(np.argsort(-lengths, kind="stable"))
            new[name] = (old["progress", "episodes"][:, None] + places).astype(np.int32)
        elif name[:2] == ("target", "copied") and name[3] == "params":
            # Only the target's table was kept. Until the next copy, a partial reset makes do with these.
            new[name] = old["params", name[2], *name[4:]]
        else:
            new[name] = first[name]
    return new


# Fixes that changed what results mean


def revisions(root: Path, stored: Manifest, sweep: Any) -> list[Revision]:
    steps = np.concatenate([marker_of(root, stored, block).steps for block in stored.blocks])
    if not steps.any():
        return []
    fixes = dict.fromkeys(fix for setup in sweep.setups for fix in _fixes(sweep, setup))
    return [Revision(what=fix, steps=(int(steps.min()), int(steps.max()))) for fix in fixes]


def _fixes(sweep: Any, setup: Any) -> Iterator[str]:
    env, spaces = setup.env, setup.env.spaces()
    if env.all_observations() is None:
        yield "Held-out states are now an even sample, which shifts mean_value, true_value and the probes."
    if env.is_adapted():
        yield f"The time limit, numbers or own `step` of {env.title()} are now read as it means them."
    if sweep.episodes and setup.experience.num_envs > 1:
        yield "Episodes are now numbered as they start, not as they end."
    if setup.data and spaces.allowed:
        yield "Fixed data now holds only the actions that a state has."
    for each in setup.interventions:
        redraws_all = each.kind() in ("reset", "handover") and getattr(each, "layers", None) is None
        if each.period() and not redraws_all:
            yield f"After {each.title()}, a target network now follows only in the layers that it asks for."


# What each run is. The manifest kept only the sweep as it was written, and a digest of each user's class.
# So the runs take today's identities, if the sweep as written is today's and the old digests hold.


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


# The digests of users' classes. Any change here would orphan the stores that have them.


def class_digest(cls: type) -> str:
    """Of its module's file, or for a class in a script or notebook, of what it uses there."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if file and cls.__module__ != "__main__":
        return file_digest(file)
    return hashlib.sha256(repr(list(_behaviour(cls, cls.__module__, set()))).encode()).hexdigest()


def _behaviour(item: Any, module: str, seen: set[int]) -> Iterator[Any]:
    """The bytecode and constants of `item`, and of what it refers to in its own module."""
    parts: list[Any] = []
    if isinstance(item, bool | int | float | str | bytes | None):
        yield item
    elif isinstance(item, tuple | list):
        parts = list(item)
    elif isinstance(item, dict):
        parts = list(item.items())
    elif isinstance(item, set | frozenset):
        yield sorted(map(repr, item))
    elif isinstance(item, CodeType):
        yield item.co_code, item.co_names
        parts = list(item.co_consts)
    elif isinstance(item, property):
        parts = [item.fget]
    elif hasattr(item, "__array__") and not isinstance(item, type):
        yield np.asarray(item).tobytes()
    elif getattr(item, "__module__", None) == module and id(item) not in seen:
        seen.add(id(item))
        function = inspect.unwrap(item)
        if isinstance(item, type):
            members = vars(item).items()
            parts = [
                value for name, value in members if name == "__init__" or not name.startswith(("__", "_abc"))
            ]
        elif isinstance(function, FunctionType):
            used = [function.__globals__.get(name) for name in _names(function.__code__)]
            enclosed = list(inspect.getclosurevars(function).nonlocals.values())
            parts = [function.__code__, function.__defaults__, *used, *enclosed]
        else:
            parts = [type(item), getattr(item, "__dict__", None)]
    elif isinstance(item, SimpleNamespace) or (dataclasses.is_dataclass(item) and not isinstance(item, type)):
        parts = [getattr(item, "__dict__", None)]
    for part in parts:
        yield from _behaviour(part, module, seen)


def _names(code: CodeType) -> list[str]:
    """The global names that the code reads, also in its inner functions."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return own + [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)]
