"""Turning tables, such as `[agent]` and `[env]`, into the objects that their names pick."""

from collections.abc import Mapping
from typing import Any, TypeVar

from dd_rl import agents, envs
from dd_rl.agents import Agent
from dd_rl.envs import DMControl, Environment, Gymnasium, Gymnax
from dd_rl.envs.dm_control import TASKS
from dd_rl.envs.gymnasium.registry import is_only_gymnasiums, is_registered
from dd_rl.envs.gymnax_like import gymnax_ids
from dd_rl.errors import InputError, suggestion
from dd_rl.plugins import import_class
from dd_rl.settings import Named, mistake, spelled

T = TypeVar("T", bound=Named)


def split_name(table: Mapping[str, Any], example: str) -> tuple[Any, dict[str, Any]]:
    """A table's `name`, and its other settings.

    Args:
        table: As it was written.
        example: A name to suggest if it has none.
    """
    settings = dict(table)
    key = spelled("name", settings)
    if key is None:
        raise mistake("name", f'is missing; add one, such as name = "{example}"')
    return settings.pop(key), settings


def agent_from(entry: Any) -> Agent:
    """The agent for an `entry` of `agent`: a table, or an agent already."""
    if isinstance(entry, Agent):
        return entry
    if not isinstance(entry, Mapping):
        raise ValueError(f'should be a table, such as [agent] with name = "dqn", not {entry!r:.60}')
    name, settings = split_name(entry, "dqn")
    return class_named(name, Agent, agents.BUILT_IN).model_validate(settings)  # type: ignore[type-abstract]


def class_named(name: Any, base: type[T], built_in: Mapping[str, type[T]]) -> type[T]:
    """The class that a table's name picks.

    Args:
        name: A built-in's, "module:Class", or a class.
        base: What it must be a subclass of.
        built_in: The classes that have a name of ours.
    """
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
    """The environment for an `entry` of `env`: a table, a gymnax environment, or one of ours already."""
    if isinstance(entry, Environment):
        return entry
    if hasattr(entry, "step_env"):
        return Gymnax(name=entry)
    if not isinstance(entry, str) and is_only_gymnasiums(entry):
        return Gymnasium(name=entry)
    if not isinstance(entry, Mapping):
        raise ValueError(f'should be a table, such as [env] with name = "FrozenLake", not {entry!r:.60}')
    name, settings = split_name(entry, "FrozenLake")
    if (key := spelled("suite", settings)) and spelled(settings[key], ["gymnasium"]):
        return Gymnasium.model_validate({**settings, "name": name})
    if known := spelled(name, envs.BUILT_IN):
        return envs.BUILT_IN[known].model_validate(settings)
    if isinstance(name, type) and issubclass(name, Environment):
        return name.model_validate(settings)
    if spelled(name, TASKS):
        return DMControl.model_validate({**settings, "name": name})
    if isinstance(name, str) and ":" in name and not is_only_gymnasiums(name):
        name = import_class(name)
    is_id = isinstance(name, str)
    if is_only_gymnasiums(name) or (is_id and not spelled(name, gymnax_ids()) and is_registered(name)):
        return Gymnasium.model_validate({**settings, "name": name}, context={"found_by_name": True})
    return Gymnax.model_validate({**settings, "name": name})
