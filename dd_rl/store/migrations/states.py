"""The training state of format versions 1 and 2, brought up to today's."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]  # by their paths in the state, with the runs on the first axis

_NEW_OR_REDRAWN = (".held_out.", ".extra.", ".actor.progress.rounds_left", ".actor.progress.fault")
_TARGET_PARAMS = re.compile(r"\.copied_target\['(.+?)'\]\['params'\]\['(.+?)'\]\['(.+?)'\]")


def _renamed(path: str) -> str:
    path = re.sub(r"^\.actor\.memory$", ".actor.memory['buffer']", path)
    return path.replace(".actor.memory.", ".actor.memory['data'].").replace(".optimizer", ".optimizer['all']")


def upgraded(old: Arrays, first: Arrays, params: Mapping[str, Any]) -> Arrays:
    """
    Args:
        old: The stored state, without its networks.
        first: The state that the same runs would start with today.
        params: The stored networks' parameters.
    """
    old = {_renamed(path): array for path, array in old.items()}
    new = old | {path: array for path, array in first.items() if path.startswith(_NEW_OR_REDRAWN)}
    # The rewards since the last measurement were not summed, so the next one has no mean.
    for path in (".actor.interval.value", ".actor.interval.error"):
        new[path] = np.pad(old[path], ((0, 0), (0, 1)), constant_values=np.nan)
    lengths = old[".actor.episode"][..., 1].astype(np.int32)
    for path in first.keys() - new.keys():
        if path.startswith(".actor.env_state"):  # our own count of the episode's steps
            new[path] = lengths
        elif path == ".actor.episode_numbers":
            places = np.argsort(np.argsort(-lengths, kind="stable"))
            new[path] = (old[".actor.progress.episodes"][:, None] + places).astype(np.int32)
        elif match := _TARGET_PARAMS.fullmatch(path):
            # Only the target's table was kept. Until the next copy, a partial reset makes do with these.
            new[path] = params[match[1]][match[2]][match[3]]
    return new
