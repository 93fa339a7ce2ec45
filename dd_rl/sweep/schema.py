"""The sweep: one schema for its file and for Python objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import (
    PrivateAttr,
    ValidationError,
    model_validator,
)

from dd_rl import probes
from dd_rl.agents import Agent
from dd_rl.backends import cuda_plugin
from dd_rl.envs import Environment
from dd_rl.errors import InputError
from dd_rl.experience import Data
from dd_rl.identity import plain
from dd_rl.identity.values import placeholder
from dd_rl.networks import Network
from dd_rl.networks.settings import with_modules_written
from dd_rl.optimizers import Optimizer
from dd_rl.plugins import importing_from
from dd_rl.settings import (
    explain,
    mistake,
    spelled,
)
from dd_rl.store.comparison import Description
from dd_rl.sweep import effects, file
from dd_rl.sweep.cell import interventions_of
from dd_rl.sweep.description import Describer
from dd_rl.sweep.fields import MAX_RUNS, MAX_SETUPS, SweepFields, check_size
from dd_rl.sweep.keys import overlaps
from dd_rl.sweep.network_table import given_network, network_table
from dd_rl.sweep.optimizer_table import optimizer_table, resolved_for_any_name, with_names
from dd_rl.sweep.product import expand
from dd_rl.sweep.setup import Setup

_TABLES = ("network", "optimizer")


def _written(env: Environment, is_replaced: bool) -> dict[str, Any]:
    # Where an axis replaces the environment, its defaults would be forced on the others.
    table = {**env.given(), "name": env.kind()} if is_replaced else env.resolved()
    # Its class alone would build another environment than the user's object.
    return table if isinstance(env.source(), type) else {**table, "instance": placeholder(env.source())}


class Sweep(SweepFields):
    """The runs to train: the product of the agents, environments, variants, grid and seeds.

    It takes the keys of a sweep file, and a dict wherever the file has a table. Give exactly one of
    `episodes`, `steps` and `updates`. A bad setting raises an `InputError`.

    Args:
        agent: An `Agent`, or a list of them to compare.
        env: An `Environment` or a gymnax environment, or a list of them.
        seeds: How many, counting from 0; or a list of them.
        episodes: The length of each run, in episodes.
        steps: The length of each run, in steps of all its copies of the environment together.
        updates: The length of each run, in updates on a fixed data set.
        data: That data set, if the budget is `updates`.
        probe_every: Steps between measurements.
        probes: Further measurements. Each is a `Probe`, its name, "module:Class", or a table with such a
            `name`.
        interventions: Changes to training, given as probes are. An agent's own list replaces this one.
        evaluate: Whether to measure the greedy policy's return and true value too.
        checkpoint_seconds: Time between saves. It is stretched where saving would take over 3% of it.
        loggers: Where to send live curves: "tensorboard", "wandb" or both. It may change on resuming.
        precision: JAX's precision for matrix products: "highest", "high" or "default".
        network: A `Network` or a flax module, for all neural agents. An agent's own settings come first.
        optimizer: An `Optimizer` for all neural agents. An agent's own settings come first.
        variant: A list of `Variant`s, which is one more axis.
        grid: For each dotted key, such as "network.hidden", the values along its axis.
    """

    _axes: dict[str, list[Any]] = PrivateAttr()
    _setups: list[Setup] = PrivateAttr()
    _describer: Describer = PrivateAttr()
    _name: str = PrivateAttr("sweep")

    def __init__(self, /, **settings: Any) -> None:
        cuda_plugin.hide_if_unusable()  # checking an environment may start JAX
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise explain(error) from None

    @classmethod
    def from_file(cls, path: str | PathLike[str], overrides: Mapping[str, Any] | None = None) -> Sweep:
        """Read a sweep file.

        Args:
            path: The TOML file. Classes that it names are looked for in its folder too.
            overrides: Values by dotted key, which replace the file's as `--set` does.
        """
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
        check_size(lengths, MAX_SETUPS, "settings")
        check_size({**lengths, "seeds": len(self.seeds)}, MAX_RUNS, "runs")
        for variant in self.variant:
            if shared := [key for key in variant.changes() if overlaps(key, self.grid)]:
                raise mistake(shared[0], f"is set by both [grid] and the variant {variant.label!r}; keep one")
        if len({tuple(probe.update_lags()) for probe in self.probes} - {()}) > 1:
            raise mistake("probes", "results have one `lag` dimension; give these probes the same lags")
        kinds = Counter(probe.kind() for probe in self.probes)
        if twice := [kind for kind in probes.BUILT_IN if kinds[kind] > 1]:
            raise mistake("probes", f"{twice[0]!r} appears twice; keep one")
        self._axes, self._setups = expand(self)
        effects.refuse_idle_axes(self, self._setups)
        self._describer = Describer(self, self._setups)
        return self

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
        """How many there are."""
        return len(self._setups) * len(self.seeds)

    @property
    def sources(self) -> dict[str, str]:
        """A digest for each class in the sweep that is neither ours nor gymnax's."""
        return self._describer.sources

    def described(self) -> Description:
        """What each run is, for storing it and for comparing it with stored runs."""
        return self._describer.description(self, self._axes)

    def remarks(self) -> list[str]:
        """What the user should know before training: the settings that will have no effect."""
        return [*effects.remarks(self, self._setups), *self.idle_interventions()]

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
        """Where `run` saves, unless it is told."""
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
                "network": Network(**network_table(self.network, agent, {})),
                "optimizer": Optimizer(**optimizer_table(self.optimizer, agent, {})),
            }
            if spelled("optimizer.name", changed) and not (all_basic and tables["optimizer"].is_basic):
                tables["optimizer"] = resolved_for_any_name(self.optimizer, agent)
            # One network's defaults would be forced on the others, or on an environment that has its own.
            if spelled("network.name", changed) or any(each.env.default_network() for each in self._setups):
                tables["network"] = plain(given_network(self.network, agent))
            own = {"interventions": plain(interventions_of(self, agent)) or None}
            return agent.model_copy(update=tables | own) if agent.is_neural else agent

        shared = {key: value for key, value in self if key not in (*_TABLES, "interventions")}
        shared["grid"] = {
            key: with_names(key, with_modules_written(values)) for key, values in self.grid.items()
        }
        if self.updates:
            shared["data"] = self.data or Data()
        envs = [_written(env, is_replaced=bool(spelled("env.name", changed))) for env in self.envs]
        shared["env"] = envs[0] if isinstance(self.env, Environment) else envs
        return plain({**shared, "agent": [complete(agent) for agent in self.agents]})
