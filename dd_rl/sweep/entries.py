"""Turning `[agent]` and `[env]` tables into the objects that their names pick."""

from collections.abc import Mapping
from typing import Any

from dd_rl import agents, envs
from dd_rl.agents import Agent
from dd_rl.envs import Environment, Gymnax
from dd_rl.errors import InputError, suggestion
from dd_rl.plugins import import_class
from dd_rl.settings import mistake, spelled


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
    if known := spelled(name, agents.BUILT_IN):
        return agents.BUILT_IN[known].model_validate(settings)
    if not isinstance(name, type) and ":" not in str(name):
        raise mistake("name", f"{name!r} is unknown; {suggestion(str(name), agents.BUILT_IN)}")
    cls = name if isinstance(name, type) else import_class(name)
    if not issubclass(cls, Agent):
        raise mistake("name", f"{name!r} is not a subclass of dd_rl.Agent")
    if cls.__abstractmethods__:
        raise InputError(f"{cls.__name__} lacks the methods {', '.join(sorted(cls.__abstractmethods__))}")
    return cls.model_validate(settings)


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
    return Gymnax.model_validate({**settings, "name": name})
