"""How to make one simulator. A family that the field runs in its own way has a subclass."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dd_rl.deferred import gymnasium
from dd_rl.envs.dm_control import log_mujocos_warnings
from dd_rl.identity.origins import package_of


@dataclass(frozen=True)
class Recipe:
    """It is sent to each worker.

    Args:
        maker: An entry of Gymnasium's registry, a class or a function.
        arguments: Those of the constructor.
        settings: The family's own, with their defaults filled in.
    """

    maker: Any
    arguments: Mapping[str, Any]
    settings: Mapping[str, Any]

    defaults: ClassVar[Mapping[str, Any]] = {"action_repeat": 1, "max_steps_in_episode": None}
    wrappers: ClassVar[Mapping[str, Any]] = {}  # those that it has unless the sweep says otherwise
    network: ClassVar[Mapping[str, Any]] = {}
    replaced: ClassVar[Mapping[str, str]] = {}  # arguments that follow from a setting of ours, with its name
    is_reusable: ClassVar[bool] = True  # whether a seeded reset leaves no trace of earlier episodes

    def build(self) -> Any:
        """A new environment, without the time limit of its id."""
        if "mujoco" in sys.modules:  # loading a model may already warn
            log_mujocos_warnings()
        return self._made(self.arguments)

    def _made(self, arguments: Mapping[str, Any]) -> Any:
        if not isinstance(self.maker, gymnasium.envs.registration.EnvSpec):
            return self.maker(**arguments)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return gymnasium.make(self.maker, max_episode_steps=-1, disable_env_checker=True, **arguments)

    def observation_space(self, env: Any) -> Any:
        """That of `env`, which was built, as agents are to see it."""
        return env.observation_space

    def observe(self, env: Any, observation: Any) -> Any:
        """What agents see of `env`, which has just given `observation`."""
        return observation

    @property
    def repeats(self) -> int:
        """Steps of what `build` makes, in one of an agent's."""
        return self.settings["action_repeat"]

    @property
    def counts_lives(self) -> bool:
        """Whether a fall in `info["lives"]` is an end to learn from."""
        return False

    @property
    def renders(self) -> bool:
        """Whether it needs OpenGL."""
        return False

    def limit(self) -> int | None:
        """The most steps that an agent takes in an episode, if we are to count them."""
        limit = self.settings["max_steps_in_episode"] or getattr(self.maker, "max_episode_steps", None)
        return limit and math.ceil(limit / self.settings["action_repeat"])


class _Box2D(Recipe):
    is_reusable = False  # the world outlives a reset, and its past changes the order of the contacts


class _Atari(Recipe):
    defaults: ClassVar[Mapping[str, Any]] = {
        "action_repeat": 4,
        "max_steps_in_episode": 108_000,
        "sticky_actions": None,  # the id's
        "terminal_on_life_loss": False,
        "noop_max": 30,
        "eval_epsilon": 0.001,
        "pixels": 84,
    }
    wrappers: ClassVar[Mapping[str, Any]] = {"frame_stack": 4, "clip_rewards": True}
    network: ClassVar[Mapping[str, Any]] = {
        "channels": (32, 64, 64),
        "kernel_size": (8, 4, 3),
        "stride": (4, 2, 1),
        "hidden": (512,),
        "activation": "relu",
    }
    replaced: ClassVar[Mapping[str, str]] = {
        "frameskip": "action_repeat",
        "repeat_action_probability": "sticky_actions",
        "max_num_frames_per_episode": "max_steps_in_episode",
        "obs_type": "pixels",
    }

    def build(self) -> Any:
        import ale_py

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # or each copy prints a banner
        own = {"frameskip": 1, "max_num_frames_per_episode": None, "obs_type": "grayscale"}
        if self.settings["sticky_actions"] is not None:
            own["repeat_action_probability"] = self.settings["sticky_actions"]
        return gymnasium.wrappers.AtariPreprocessing(
            self._made({**self.arguments, **own}),
            noop_max=self.settings["noop_max"],
            frame_skip=self.settings["action_repeat"],
            screen_size=self.settings["pixels"],
        )

    @property
    def repeats(self) -> int:
        return 1

    @property
    def counts_lives(self) -> bool:
        return self.settings["terminal_on_life_loss"]


class _MiniGrid(Recipe):
    """Agents get the view alone. Its numbers are codes, and so are not scaled as pixels are."""

    def observation_space(self, env: Any) -> Any:
        return gymnasium.spaces.Box(0, 255, env.observation_space["image"].shape, np.float32)

    def observe(self, env: Any, observation: Any) -> Any:
        return observation["image"]


class _MuJoCo(Recipe):
    defaults: ClassVar[Mapping[str, Any]] = {**Recipe.defaults, "pixels": None}

    def _made(self, arguments: Mapping[str, Any]) -> Any:
        if side := self.settings["pixels"]:
            arguments = {**arguments, "render_mode": "rgb_array", **self._camera(side, arguments)}
        return super()._made(arguments)

    @property
    def renders(self) -> bool:
        return bool(self.settings["pixels"])

    def _camera(self, side: int, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {"width": side, "height": side}

    def observation_space(self, env: Any) -> Any:
        side = self.settings["pixels"]
        return gymnasium.spaces.Box(0, 255, (side, side, 3), np.uint8) if side else env.observation_space

    def observe(self, env: Any, observation: Any) -> Any:
        return self._rendered(env) if self.settings["pixels"] else observation

    def _rendered(self, env: Any) -> np.ndarray:
        # Each copy has a context of its own, and Gymnasium draws in whichever was made last.
        if (viewer := env.unwrapped.mujoco_renderer.viewer) is not None:
            viewer.make_context_current()
        return env.render()


class _ControlSuite(_MuJoCo):
    defaults: ClassVar[Mapping[str, Any]] = {**_MuJoCo.defaults, "max_steps_in_episode": 1000}

    def _made(self, arguments: Mapping[str, Any]) -> Any:
        log_mujocos_warnings(replacing=True)  # dm_control's handler prints some for each copy that is made
        # At its own limit a task resets itself, and a value could not be measured past that.
        task = {**arguments.get("task_kwargs", {}), "time_limit": math.inf}
        return super()._made({**arguments, "task_kwargs": task})

    def _camera(self, side: int, arguments: Mapping[str, Any]) -> dict[str, Any]:
        usual = 2 if self.maker.entry_point.keywords["domain_name"] == "quadruped" else 0  # as in DrQ
        own = {"camera_id": usual, **arguments.get("render_kwargs", {})}
        return {"render_kwargs": {**own, "width": side, "height": side}}

    def _rendered(self, env: Any) -> np.ndarray:
        return env.render()


def family_of(origin: Any, creator: Any) -> type[Recipe]:
    """The recipe for the id, class or function `origin`, which the class or function `creator` makes."""
    modules = [cls.__module__ for cls in getattr(creator, "__mro__", ())]
    if isinstance(origin, str) and package_of(creator.__module__) == "ale_py":
        return _Atari
    if isinstance(origin, str) and "domain_name" in getattr(creator, "keywords", ()):
        return _ControlSuite
    starts = {"gymnasium.envs.box2d": _Box2D, "gymnasium.envs.mujoco": _MuJoCo, "minigrid.": _MiniGrid}
    found = (family for start, family in starts.items() if any(each.startswith(start) for each in modules))
    return next(found, Recipe)
