"""Turning tables, such as `[agent]` and `[env]`, into the objects that their names pick."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import PlainValidator, TypeAdapter

from dd_rl import agents, envs, interventions, probes
from dd_rl.agents import Agent
from dd_rl.envs import DMControl, Environment, Gymnax
from dd_rl.envs.dm_control import TASKS
from dd_rl.errors import InputError, suggestion
from dd_rl.interventions import Intervention
from dd_rl.plugins import import_class
from dd_rl.probes import Probe
from dd_rl.settings import Named, mistake, spelled

T = TypeVar("T", bound=Named)


def _split_name(table: Mapping[str, Any], example: str) -> tuple[Any, dict[str, Any]]:
    settings = dict(table)
    key = spelled("name", settings)
    if key is None:
        raise mistake("name", f'is missing; add one, such as name = "{example}"')
    return settings.pop(key), settings


def agent_from(entry: Any) -> Agent:
    if isinstance(entry, Agent):
        return entry
    if not isinstance(entry, Mapping):
        raise ValueError(f'should be a table, such as [agent] with name = "dqn", not {entry!r:.60}')
    name, settings = _split_name(entry, "dqn")
    return _class_named(name, Agent, agents.BUILT_IN).model_validate(settings)  # type: ignore[type-abstract]


def probe_from(entry: Any) -> Probe:
    return _named(entry, Probe, probes.BUILT_IN)  # type: ignore[type-abstract]


def interventions_from(entries: Any) -> tuple[Intervention, ...]:
    """A list, in which a name alone stands for its table. So does one entry without the list."""
    if not isinstance(entries, list | tuple):
        entries = [] if spelled(entries, ["none"]) else [entries]
    return _INTERVENTIONS.validate_python(entries)


def _named(entry: Any, base: type[T], built_in: Mapping[str, type[T]]) -> T:
    if isinstance(entry, base):
        return entry
    name, settings = _split_name(entry, next(iter(built_in))) if isinstance(entry, Mapping) else (entry, {})
    return _class_named(name, base, built_in).model_validate(settings)


_INTERVENTIONS: TypeAdapter[tuple[Intervention, ...]] = TypeAdapter(
    tuple[
        Annotated[Any, PlainValidator(lambda entry: _named(entry, Intervention, interventions.BUILT_IN))], ...
    ]
)


def _class_named(name: Any, base: type[T], built_in: Mapping[str, type[T]]) -> type[T]:
    if known := spelled(name, built_in):
        return built_in[known]
    if not (isinstance(name, type) or (isinstance(name, str) and ":" in name)):
        raise mistake("name", f"{name!r} is unknown; {suggestion(str(name), [*built_in, 'module:Class'])}")
    cls = name if isinstance(name, type) else import_class(name)
    if not issubclass(cls, base):
        raise mistake("name", f"{name!r} is not a subclass of dd_rl.{base.__name__}")
    if cls.__abstractmethods__:
        raise InputError(f"{cls.__name__} lacks the methods {', '.join(sorted(cls.__abstractmethods__))}")
    return cls


def env_from(entry: Any) -> Environment:
    if isinstance(entry, Environment):
        return entry
    if hasattr(entry, "step_env"):
        return Gymnax(name=entry)
    if not isinstance(entry, Mapping):
        raise ValueError(f'should be a table, such as [env] with name = "FrozenLake", not {entry!r:.60}')
    name, settings = _split_name(entry, "FrozenLake")
    if known := spelled(name, envs.BUILT_IN):
        return envs.BUILT_IN[known].model_validate(settings)
    if isinstance(name, type) and issubclass(name, Environment):
        return name.model_validate(settings)
    if spelled(name, TASKS):
        return DMControl.model_validate({**settings, "name": name})
    return Gymnax.model_validate({**settings, "name": name})
