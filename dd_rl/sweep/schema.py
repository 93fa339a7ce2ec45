"""The sweep: one schema for its file and for Python objects."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from dd_rl import probes
from dd_rl.agents import Agent
from dd_rl.envs import Environment
from dd_rl.errors import InputError
from dd_rl.experience import Data
from dd_rl.identity import plain
from dd_rl.identity.values import placeholder
from dd_rl.networks import Network
from dd_rl.optimizers import Optimizer
from dd_rl.plugins import importing_from
from dd_rl.settings import (
    Count,
    Flag,
    Label,
    NonNegative,
    Settings,
    Whole,
    explain,
    mistake,
    one_of,
    spelled,
    whole_number,
)
from dd_rl.store.comparison import Description
from dd_rl.sweep import effects, file
from dd_rl.sweep.description import Describer
from dd_rl.sweep.entries import agent_from, env_from
from dd_rl.sweep.lists import INTERVENTIONS, PROBES
from dd_rl.sweep.optimizer_table import resolved_for_any_name, with_names
from dd_rl.sweep.product import checked_keys, expand, interventions_of, merged_table, overlaps
from dd_rl.sweep.setup import Setup

MAX_RUNS, MAX_SETUPS = 1_000_000, 50_000
_SEED_COUNT: TypeAdapter[int] = TypeAdapter(Annotated[int, whole_number(1, MAX_RUNS), Whole])
_SEED_LIST: TypeAdapter[tuple[int, ...]] = TypeAdapter(
    tuple[Annotated[int, whole_number(0, 2**32 - 1), Whole], ...]
)
_TABLES: dict[str, type[Settings]] = {"network": Network, "optimizer": Optimizer}
_LISTS = (list, tuple, range, np.ndarray)


def _seeds(value: Any) -> tuple[int, ...]:
    if not isinstance(value, _LISTS):
        return tuple(range(_SEED_COUNT.validate_python(value)))
    if not 0 < len(value) <= MAX_RUNS:
        raise ValueError(f"should list from 1 to {MAX_RUNS:,} seeds")
    seeds = _SEED_LIST.validate_python(list(value))
    if len(set(seeds)) < len(seeds):
        raise ValueError(f"{Counter(seeds).most_common(1)[0][0]} appears twice; keep one")
    return seeds


def _one_or_more(build: Callable[[Any], Any]) -> PlainValidator:
    entries: TypeAdapter[tuple[Any, ...]] = TypeAdapter(tuple[Annotated[Any, PlainValidator(build)], ...])

    def check(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return build(value)
        if not value:
            raise ValueError("is empty; add an entry")
        return entries.validate_python(value)

    return PlainValidator(check)


def _check_size(lengths: Mapping[str, int], limit: int, what: str) -> None:
    """Refuse a product of axes that is past the limit, in the name of the longest."""
    if math.prod(lengths.values()) > limit:
        factors = " × ".join(f"{length:,}" for length in lengths.values() if length > 1)
        message = f"{factors} {what} is past the limit of {limit:,}; split the sweep"
        raise mistake(max(lengths, key=lambda key: lengths[key]), message)


def _variants(value: Any) -> Any:
    return value if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _grid(table: Any) -> dict[str, list[Any]]:
    if not isinstance(table, Mapping):
        raise ValueError(f"should be a table of lists, not {table!r:.60}")
    grid: dict[str, list[Any]] = {}
    for key, values in checked_keys(table).items():
        if not isinstance(values, _LISTS) or len(values) == 0:
            raise mistake(key, f"should be a list of at least one value, not {values!r:.60}")
        _check_size({key: len(values)}, MAX_SETUPS, "settings")  # before a range is written out
        grid[key] = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if "interventions" in grid:
        grid["interventions"] = [_list_of_interventions(each) for each in grid["interventions"]]
    return grid


def _list_of_interventions(entries: Any) -> Any:
    try:
        return INTERVENTIONS.built(entries)
    except ValidationError as error:
        key, _, message = str(explain(error, "interventions")).partition(": ")
        raise mistake(key, message) from None


def _written(env: Environment, is_replaced: bool) -> dict[str, Any]:
    # Where an axis replaces the environment, its defaults would be forced on the others.
    table = {**env.given(), "name": env.kind()} if is_replaced else env.resolved()
    # Its class alone would build another environment than the user's object.
    return table if isinstance(env.source(), type) else {**table, "instance": placeholder(env.source())}


class Variant(Settings):
    """Settings that move together: `Variant(label="wide", network={"hidden": [256]})`."""

    model_config = ConfigDict(extra="allow")

    label: Label

    @model_validator(mode="before")
    @classmethod
    def _any_spelling_of_label(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and (typed := spelled("label", table)):
            return {"label" if key == typed else key: value for key, value in table.items()}
        return table

    def changes(self) -> dict[str, Any]:
        changes = checked_keys(self.model_extra or {})
        if "interventions" in changes:
            changes["interventions"] = _list_of_interventions(changes["interventions"])
        return changes

    def resolved(self) -> dict[str, Any]:
        return {"label": self.label, **{key: with_names(key, each) for key, each in self.changes().items()}}


class Sweep(Settings):
    """The runs to train: the product of the agents, environments, variants, grid and seeds."""

    agent: Annotated[Agent | Sequence[Agent], _one_or_more(agent_from)]
    env: Annotated[Any, _one_or_more(env_from)]
    seeds: Annotated[Any, PlainValidator(_seeds)] = (0,)
    episodes: Count | None = None
    steps: Count | None = None
    updates: Count | None = None
    data: Data | None = None
    probe_every: Count = 1000
    probes: Annotated[Any, PlainValidator(PROBES.built)] = ()
    interventions: Annotated[Any, PlainValidator(INTERVENTIONS.built)] = ()
    evaluate: Flag = False
    checkpoint_seconds: NonNegative = 30.0
    precision: Annotated[str, one_of("highest", "high", "default")] = "highest"
    network: Network = Network()
    optimizer: Optimizer = Optimizer()
    variant: Annotated[Sequence[Variant], BeforeValidator(_variants)] = ()
    grid: Annotated[Mapping[str, Sequence[Any]], PlainValidator(_grid)] = Field(default_factory=dict)

    _axes: dict[str, list[Any]] = PrivateAttr()
    _setups: list[Setup] = PrivateAttr()
    _describer: Describer = PrivateAttr()
    _name: str = PrivateAttr("sweep")

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise explain(error) from None

    @classmethod
    def from_file(cls, path: str | PathLike[str], overrides: Mapping[str, Any] | None = None) -> Sweep:
        """Read a TOML file. `overrides` maps dotted keys to values, as `--set` does."""
        path = Path(path)
        try:
            with importing_from(path.resolve().parent):
                sweep = cls(**file.overridden(file.read(path), overrides or {}))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error.__cause__
        sweep._name = path.stem
        return sweep

    @model_validator(mode="after")
    def _expand(self) -> Sweep:
        if [self.episodes, self.steps, self.updates].count(None) != 2:
            raise ValueError("set exactly one of `episodes`, `steps` and `updates`: the length of each run")
        lengths = {"agent": len(self.agents), "env": len(self.envs), "variant": max(1, len(self.variant))}
        lengths |= {f"grid.{key}": len(values) for key, values in self.grid.items()}
        _check_size(lengths, MAX_SETUPS, "settings")
        _check_size({**lengths, "seeds": len(self.seeds)}, MAX_RUNS, "runs")
        for variant in self.variant:
            if shared := [key for key in variant.changes() if overlaps(key, self.grid)]:
                raise mistake(shared[0], f"is set by both [grid] and the variant {variant.label!r}; keep one")
        if len({tuple(probe.update_lags()) for probe in self.probes} - {()}) > 1:
            raise mistake("probes", "results have one `lag` dimension; give these probes the same lags")
        kinds = Counter(probe.kind() for probe in self.probes)
        if twice := [kind for kind in probes.BUILT_IN if kinds[kind] > 1]:
            raise mistake("probes", f"{twice[0]!r} appears twice; keep one")
        self._axes, self._setups = expand(self)
        effects.refuse_idle_axes(self)
        self._describer = Describer(self)
        return self

    @property
    def last_step(self) -> int | None:
        """Where each run's clock stops, unless the budget is `episodes`. On fixed data it counts updates."""
        return self.steps or self.updates

    @property
    def agents(self) -> Sequence[Agent]:
        return [self.agent] if isinstance(self.agent, Agent) else self.agent

    @property
    def envs(self) -> Sequence[Environment]:
        return [self.env] if isinstance(self.env, Environment) else self.env

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The labels along each dimension of the results. Runs are numbered in row-major order."""
        return self._axes

    @property
    def setups(self) -> list[Setup]:
        """Run *r* has setup *r* // len(seeds), and seed *r* % len(seeds)."""
        return self._setups

    @property
    def runs(self) -> int:
        return len(self._setups) * len(self.seeds)

    @property
    def sources(self) -> dict[str, str]:
        """A digest for each class in the sweep that is neither ours nor gymnax's."""
        return self._describer.sources

    def described(self) -> Description:
        """What each run is, for storing it and for comparing it with stored runs."""
        return self._describer.description(self)

    def remarks(self) -> list[str]:
        """What the user should know before training: the settings that will have no effect."""
        return [*effects.remarks(self), *self.idle_interventions()]

    def idle_interventions(self) -> list[str]:
        """A remark on each intervention that the budget is too short to reach."""
        remarks = (
            f"Note: {each.title()} first acts at step {each.first_step():,}, and no run goes on from there."
            for setup in self._setups
            for each in setup.interventions
            if each.first_step() >= setup.most_steps
        )
        return list(dict.fromkeys(remarks))

    @property
    def default_folder(self) -> Path:
        return Path("results") / self._name

    def resolved(self) -> dict[str, Any]:
        """Every setting, as JSON data from which `Sweep(**data)` builds this sweep again.

        Agents differ in their default `network` and `optimizer`, so each holds its own, in full,
        and its own `interventions`. An object that is not data, such as a ready-made environment, is
        a placeholder, from which nothing can be built.
        """
        changed = [*self.grid, *(key for variant in self.variant for key in variant.changes())]
        all_basic = all(setup.optimizer.is_basic for setup in self._setups)

        def complete(agent: Agent) -> Agent:
            tables: dict[str, Any] = {
                name: cls(**merged_table(self, agent, name)) for name, cls in _TABLES.items()
            }
            if spelled("optimizer.name", changed) and not (all_basic and tables["optimizer"].is_basic):
                tables["optimizer"] = resolved_for_any_name(self.optimizer, agent)
            own = {"interventions": plain(interventions_of(self, agent)) or None}
            return agent.model_copy(update=tables | own) if agent.is_neural else agent

        shared = {key: value for key, value in self if key not in (*_TABLES, "interventions")}
        shared["grid"] = {key: with_names(key, values) for key, values in self.grid.items()}
        if self.updates:
            shared["data"] = self.data or Data()
        envs = [_written(env, is_replaced=bool(spelled("env.name", changed))) for env in self.envs]
        shared["env"] = envs[0] if isinstance(self.env, Environment) else envs
        return plain({**shared, "agent": [complete(agent) for agent in self.agents]})
