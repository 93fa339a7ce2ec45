"""Finding the Gymnasium environment that a name stands for, and the packages that register it."""

from __future__ import annotations

import importlib
import inspect
import re
import sys
import warnings
from typing import Any

from dd_rl.deferred import gymnasium
from dd_rl.errors import suggestion
from dd_rl.plugins import import_object
from dd_rl.settings import mistake, spelled

_ATARI, _MUJOCO = "install dd-rl with its `atari` extra", "install dd-rl with its `mujoco` extra"
# For ids of each form: the modules that register them or that they need, and where to get those.
_FAMILIES = {
    r"ALE/|\w+NoFrameskip-v[04]$": (("ale_py", "cv2"), _ATARI),
    r"dm_control/": (("dm_control", "shimmy"), _MUJOCO),
    r"(MiniGrid|BabyAI)-": (("minigrid",), "install the package minigrid"),
}
# The same, by the start of the entry point, for ids that Gymnasium has whether or not they can be made.
_ENTRY_POINTS = {
    "gymnasium.envs.mujoco": (("mujoco", "imageio"), _MUJOCO),
    "gymnasium.envs.box2d": (("Box2D", "pygame"), "install dd-rl with its `box2d` extra"),
}
_OTHER_PACKAGES_ID = r"[\w.]+:.+-v\d+$"  # Gymnasium's own "module:Name-v0"


def is_only_gymnasiums(name: Any) -> bool:
    """Whether `name` can be seen to be Gymnasium's without looking in any registry."""
    if isinstance(name, str):
        return any(re.match(form, name) for form in (*_FAMILIES, _OTHER_PACKAGES_ID))
    cls = name if isinstance(name, type) else type(name)
    return "gymnasium" in sys.modules and issubclass(cls, gymnasium.Env)


def is_registered(name: Any) -> bool:
    """Whether Gymnasium has the id `name` now."""
    return isinstance(name, str) and spelled(name, gymnasium.registry) is not None


def origin_of(name: Any) -> Any:
    """The id in its usual spelling, or the class or function, that `name` stands for."""
    if isinstance(name, gymnasium.Env):
        raise mistake(
            "name",
            "each run needs copies of its own, which cannot be made from one instance; "
            "give the id, the class, or a function that makes the environment",
        )
    if not isinstance(name, str):
        if not callable(name):
            raise mistake("name", f"{name!r:.60} is no Gymnasium id, class or function")
        return name
    if ":" in name and not re.match(_OTHER_PACKAGES_ID, name):
        return origin_of(import_object(name))
    module, colon, _ = name.rpartition(":")
    return module + colon + spec_of(name).id


def spec_of(name: str) -> Any:
    """The registry's entry for the id `name`, once all that it needs has been imported."""
    module, _, name = name.rpartition(":")
    if module:
        import_object(f"{module}:__name__")
    for form, (modules, advice) in _FAMILIES.items():
        if re.match(form, name):
            _require(name, modules, advice)
    known = spelled(name, gymnasium.registry)
    if known is None:
        raise mistake("name", f"{name!r} is unknown to Gymnasium; {suggestion(name, gymnasium.registry)}")
    spec = gymnasium.registry[known]
    for start, (modules, advice) in _ENTRY_POINTS.items():
        if str(spec.entry_point).startswith(start):
            _require(known, modules, advice)
    return spec


def _require(name: str, modules: tuple[str, ...], advice: str) -> None:
    for module in modules:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # such as of a missing display, which only workers might use
                importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise mistake("name", f"{name} needs {error.name}; {advice}") from None


def creator_of(origin: Any) -> Any:
    """The class or function that makes the environment `origin`."""
    entry_point = spec_of(origin).entry_point if isinstance(origin, str) else origin
    return import_object(entry_point) if isinstance(entry_point, str) else entry_point


def argument_names(creator: Any) -> tuple[list[str], bool]:
    """The names of the `creator`'s arguments, and whether it takes others too."""
    parameters = inspect.signature(creator).parameters.values()
    names = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return names, any(each.kind == each.VAR_KEYWORD for each in parameters)
