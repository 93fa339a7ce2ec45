"""What `dd-rl list` prints."""

import inspect
import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from dd_rl import agents, envs, interventions, probes
from dd_rl.envs.base import WRAPPERS
from dd_rl.envs.dm_control import TASKS
from dd_rl.envs.gymnax_like import gymnax_ids
from dd_rl.envs.wrappers import Wrappers
from dd_rl.errors import InputError, suggestion
from dd_rl.experience import Data
from dd_rl.networks import Network
from dd_rl.optimizers import Optimizer
from dd_rl.settings import Settings, squash
from dd_rl.sweep.tables import dotted

_WIDTH = 100


class Entry(NamedTuple):
    """One class's paragraph."""

    section: str
    names: list[str]
    summary: str
    defaults: Mapping[str, Any]


def _entry(section: str, names: list[str], cls: type[Settings]) -> Entry:
    defaults = {
        name: field.default
        for name, field in cls.model_fields.items()
        if name not in ("label", "network", "optimizer", "interventions") and not field.is_required()
    }
    if issubclass(cls, envs.Environment):  # they have an entry of their own
        defaults = {
            name: value for name, value in defaults.items() if name not in WRAPPERS or value is not None
        }
    if issubclass(cls, agents.Agent) and cls.is_neural:
        defaults |= dotted(cls.table_defaults)
    return Entry(section, names, _summary(cls), defaults)


def _summary(cls: type) -> str:
    return (inspect.getdoc(cls) or "").partition("\n")[0]


def _entries() -> Iterator[Entry]:
    for name, agent in agents.BUILT_IN.items():
        yield _entry("Agents", [name], agent)
    yield _entry("Tables", ["network"], Network)
    yield _entry("Tables", ["optimizer"], Optimizer)
    yield _entry("Tables", ["data"], Data)
    for name, intervention in interventions.BUILT_IN.items():
        yield _entry("Interventions", [name], intervention)
    for name, probe in probes.BUILT_IN.items():
        yield _entry("Probes", [name], probe)
    yield _entry("Environments", ["any environment"], Wrappers)
    for name, env in envs.BUILT_IN.items():
        yield _entry("Environments", [name], env)
    yield _entry("DM Control environments (the `mujoco` extra)", TASKS, envs.DMControl)
    yield _entry("Gymnasium environments", ["Gymnasium"], envs.Gymnasium)
    for name in gymnax_ids():
        made = envs.Gymnax(name=name)
        yield Entry("gymnax environments", [name], _summary(made.source()), made.defaults())


def _value(value: Any) -> str:
    if value is None:
        return "unset"
    if np.size(value) > 8:
        return "[...]"
    # Through `str`, so that a float32 shows the digits that were typed.
    return json.dumps(
        value,
        separators=(",", ":"),
        default=lambda array: np.asarray(array).astype(str).astype(float).tolist(),
    )


def _text(entry: Entry) -> str:
    settings = ", ".join(f"{name}={_value(value)}" for name, value in entry.defaults.items())
    lines = textwrap.wrap(", ".join(entry.names), _WIDTH, initial_indent="  ", subsequent_indent="  ")
    for paragraph in (entry.summary, settings):
        lines += textwrap.wrap(paragraph, _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def catalogue(name: str | None) -> Iterator[str]:
    """Everything, or the one entry called `name`. gymnax is imported only if the search gets that far."""
    section, seen = None, []
    for entry in _entries():
        seen += entry.names
        if name is None:
            heading = "" if entry.section == section else f"\n{entry.section}\n"
            section = entry.section
            yield heading + _text(entry)
        elif squash(name) in map(squash, entry.names):
            yield _text(entry)
            return
    if name is not None:
        raise InputError(f"{name!r} is unknown; {suggestion(name, seen)}")
