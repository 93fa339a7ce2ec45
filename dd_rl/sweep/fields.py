"""A sweep's settings, each checked by itself."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from dd_rl.agents import Agent
from dd_rl.envs import Environment
from dd_rl.experience import Data
from dd_rl.networks import Network
from dd_rl.optimizers import Optimizer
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
from dd_rl.sweep.entries import agent_from, env_from
from dd_rl.sweep.keys import checked_keys
from dd_rl.sweep.lists import INTERVENTIONS, PROBES
from dd_rl.sweep.network_table import with_modules_name
from dd_rl.sweep.optimizer_table import with_names

MAX_RUNS, MAX_SETUPS = 1_000_000, 50_000
_SEED_COUNT: TypeAdapter[int] = TypeAdapter(Annotated[int, whole_number(1, MAX_RUNS), Whole])
_SEED_LIST: TypeAdapter[tuple[int, ...]] = TypeAdapter(
    tuple[Annotated[int, whole_number(0, 2**32 - 1), Whole], ...]
)
_LOGGERS: TypeAdapter[list[str]] = TypeAdapter(list[Annotated[str, one_of("tensorboard", "wandb")]])
_LISTS = (list, tuple, range, np.ndarray)


def _loggers(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        value = [] if spelled(value, ["none"]) else [value]
    return tuple(dict.fromkeys(_LOGGERS.validate_python(value)))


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


def check_size(lengths: Mapping[str, int], limit: int, what: str) -> None:
    """Refuse a product of axes that is past the limit, in the name of the longest.

    Args:
        lengths: Each axis's, by its key.
        limit: The largest product that is allowed.
        what: What the product counts, for the message.
    """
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
        check_size({key: len(values)}, MAX_SETUPS, "settings")  # before a range is written out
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


class Variant(Settings):
    """Settings that move together: `Variant(label="wide", network={"hidden": [256]})`.

    Args:
        label: Its name along the `variant` axis of the results.
        **settings: What it changes: tables under `agent`, `env`, `network`, `optimizer` or `data`, and a list
            of `interventions` or a table of their settings. Dotted keys work too. The grid may not set the
            same ones.
    """

    model_config = ConfigDict(extra="allow")

    label: Label

    @model_validator(mode="before")
    @classmethod
    def _any_spelling_of_label(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and (typed := spelled("label", table)):
            return {"label" if key == typed else key: value for key, value in table.items()}
        return table

    def changes(self) -> dict[str, Any]:
        """Its settings, by dotted key."""
        changes = checked_keys(self.model_extra or {})
        if "interventions" in changes:
            changes["interventions"] = _list_of_interventions(changes["interventions"])
        return changes

    def resolved(self) -> dict[str, Any]:
        return {"label": self.label, **{key: with_names(key, each) for key, each in self.changes().items()}}


class SweepFields(Settings):
    """A sweep as it was written, before it is expanded into runs. `Sweep` documents the fields."""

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
    loggers: Annotated[Any, PlainValidator(_loggers)] = ()
    precision: Annotated[str, one_of("highest", "high", "default")] = "highest"
    network: Network = Network()
    optimizer: Optimizer = Optimizer()
    variant: Annotated[Sequence[Variant], BeforeValidator(_variants)] = ()
    grid: Annotated[Mapping[str, Sequence[Any]], PlainValidator(_grid)] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _name_the_module(cls, table: Any) -> Any:
        return with_modules_name(table) if isinstance(table, Mapping) else table

    @property
    def last_step(self) -> int | None:
        """Where each run's clock stops, unless the budget is `episodes`. On fixed data it counts updates."""
        return self.steps or self.updates

    @property
    def agents(self) -> Sequence[Agent]:
        """`agent`, as a list even if there is one."""
        return [self.agent] if isinstance(self.agent, Agent) else self.agent

    @property
    def envs(self) -> Sequence[Environment]:
        """`env`, as a list even if there is one."""
        return [self.env] if isinstance(self.env, Environment) else self.env
