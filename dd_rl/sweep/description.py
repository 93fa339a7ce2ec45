"""What each of a sweep's runs is: its resolved tables, and a fingerprint of any code or objects in them."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from dd_rl.envs import Environment
from dd_rl.identity import identity
from dd_rl.identity.fingerprints import Fingerprint, fingerprint
from dd_rl.identity.origins import BUILT_IN, DEPENDENCIES, is_library, package_of
from dd_rl.identity.values import digest, is_array, name_of
from dd_rl.networks import Network
from dd_rl.optimizers import Optimizer
from dd_rl.settings import Named, Settings
from dd_rl.store.comparison import Description
from dd_rl.store.manifest import Identities, Table
from dd_rl.sweep.cell import interventions_of
from dd_rl.sweep.computation import computed
from dd_rl.sweep.fields import SweepFields
from dd_rl.sweep.setup import Setup


class Describer:
    """Takes the fingerprints when the sweep is made, before training can change the user's objects.

    Args:
        sweep: As it was written.
        setups: Its cells, from `expand`.
    """

    def __init__(self, sweep: SweepFields, setups: Sequence[Setup]) -> None:
        self._parts: list[tuple[str, Settings]] = []
        self._cells: list[list[int]] = []
        self._description: Description | None = None
        places: dict[tuple[str, Hashable], int] = {}
        for parts in _cells(sweep, setups):
            self._cells.append([])
            for key, part in parts:
                # Cells share their tables' objects, but each has its own network and interventions.
                known_as = key, identity(part) if key in ("network", "interventions") else id(part)
                if places.setdefault(known_as, len(self._parts)) == len(self._parts):
                    self._parts.append((key, part))
                self._cells[-1].append(places[known_as])

        self.sources: dict[str, str] = {}
        self._fingerprints: list[Fingerprint | None] = []
        taken: dict[Hashable, Fingerprint | None] = {identity({}): None}
        for key, part in self._parts:
            roots = _roots(key, part)
            if (same := identity(roots)) not in taken:
                taken[same] = found = fingerprint(roots)
                foreign = filter(_is_foreign, found.classes)
                self.sources |= dict.fromkeys(map(name_of, foreign), digest(str(found.entries)))
                if found.has_users_code and not self.sources:  # a function, given as a setting
                    self.sources[key] = digest(str(found.entries))
            self._fingerprints.append(taken[same])

    def __eq__(self, other: object) -> bool:
        """pydantic compares this too, when it compares two sweeps."""
        return isinstance(other, Describer) and self._fingerprints == other._fingerprints

    def description(self, sweep: SweepFields, axes: dict[str, list[Any]]) -> Description:
        """What each run of `sweep` is. `axes` are its labels."""
        if self._description is None:
            self._description = Description(
                sweep.resolved(),
                axes,
                self._identities(),
                [part for _, part in self._parts],
                self._defaults(sweep),
            )
        return self._description

    def _identities(self) -> Identities:
        tables: list[Table] = []
        entries: list[dict[str, str]] = []
        places: dict[Hashable, int] = {}
        for (key, part), found in zip(self._parts, self._fingerprints, strict=True):
            place = None
            if found is not None:
                is_traced = isinstance(part, Environment) and found.has_users_code
                place = places.setdefault((id(found), part.structure() if is_traced else None), len(entries))
                if place == len(entries):
                    entries.append(found.entries | (computed(part, found.packages) if is_traced else {}))
            settings = {"label": part.label} if key == "variant" else part.resolved()  # type: ignore[attr-defined]
            if isinstance(part, Optimizer):
                settings = part.without_default_arguments()
            tables.append(Table(key=key, settings=settings, fingerprint=place))
        return Identities(cells=self._cells, tables=tables, fingerprints=entries)

    def _defaults(self, sweep: SweepFields) -> dict[str, dict[str, Any]]:
        written = [*sweep.envs, *(each for agent in sweep.agents for each in interventions_of(sweep, agent))]
        by_name: dict[str, Settings] = {part.kind(): part for part in written}
        by_name |= {part.kind() if isinstance(part, Named) else key: part for key, part in self._parts}
        defaults = {name: part.resolved_defaults() for name, part in by_name.items()}
        resolved = sweep.resolved()
        defaults[""] = {key: value for key, value in sweep.resolved_defaults().items() if key in resolved}
        return defaults


def _cells(sweep: SweepFields, setups: Sequence[Setup]) -> Iterator[list[tuple[str, Settings]]]:
    """Each cell's tables, with their keys."""
    grid_size = len(setups) // (len(sweep.agents) * len(sweep.envs) * max(1, len(sweep.variant)))
    for number, setup in enumerate(setups):
        parts: list[tuple[str, Any]] = [("agent", setup.agent), ("env", setup.env.unwrapped())]
        parts += [(key, getattr(setup, key)) for key in ("network", "optimizer", "data")]
        parts += [("interventions", each) for each in setup.interventions]
        parts += [("probes", each) for each in sweep.probes]
        if sweep.variant:
            parts.append(("variant", sweep.variant[number // grid_size % len(sweep.variant)]))
        yield [(key, part) for key, part in parts if part is not None]


def _roots(key: str, part: Settings) -> dict[str, Any]:
    """What its resolved settings leave unsaid. For a built-in, that is nothing."""
    if isinstance(part, Optimizer):
        return {f"{key}.{name}": each for name, each in part.code().items()}
    if isinstance(part, Network):
        return network_roots(part)
    if not isinstance(part, Named):
        return {}
    source = part.source()
    roots = {}
    if not isinstance(source, type):
        roots[key] = source
    elif package_of(source.__module__) not in BUILT_IN:
        roots[f"{key}'s class"] = source
    if type(part) is not source and package_of(type(part).__module__) not in BUILT_IN:
        roots[f"{key}'s adapter"] = type(part)
    may_open_files = bool(roots)
    for name, value in part:
        if name not in ("name", "label") and not _says_it_all(value, may_open_files):
            roots[f"{key}.{name}"] = value
    return roots


def network_roots(network: Network) -> dict[str, Any]:
    """The user's modules, and those of their fields that are more than data."""
    roots = {}
    for key, module in network.modules().items():
        roots[f"{key}'s class"] = module.cls
        arguments = module.arguments().items()
        roots |= {f"{key}.{name}": value for name, value in arguments if not _says_it_all(value, True)}
    return roots


def _says_it_all(value: Any, may_open_files: bool) -> bool:
    """Whether its JSON data is all there is to a setting. A function is more, and so is a file's name."""
    if type(value) in (list, tuple):
        return all(_says_it_all(each, may_open_files) for each in value)
    if type(value) is dict:
        return _says_it_all(list(value.values()), may_open_files)
    if type(value) is str:
        return not (may_open_files and os.path.splitext(value)[1])  # noqa: PTH122
    return type(value) in (bool, int, float, type(None)) or is_array(value)


def _is_foreign(cls: type) -> bool:
    """Whether it is the user's, or from a library of environments, say, that we do not depend on."""
    package = package_of(cls.__module__)
    if not is_library(package):
        return True
    return package not in BUILT_IN | DEPENDENCIES and package not in sys.stdlib_module_names
