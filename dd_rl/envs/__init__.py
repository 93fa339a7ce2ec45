"""Environments, as pure functions of a state, an action and random bits."""

from dd_rl.envs.base import Environment, Outcome
from dd_rl.envs.dm_control import DMControl
from dd_rl.envs.finite import FiniteEnvironment
from dd_rl.envs.frozen_lake import FrozenLake
from dd_rl.envs.gymnasium import Gymnasium
from dd_rl.envs.gymnax_like import Gymnax
from dd_rl.envs.overestimation import MaximizationBias, Roulette
from dd_rl.envs.procedural_lake import ProceduralLake
from dd_rl.envs.solvable import Solvable

BUILT_IN: dict[str, type[Environment]] = {
    "FrozenLake": FrozenLake,
    "ProceduralLake": ProceduralLake,
    "MaximizationBias": MaximizationBias,
    "Roulette": Roulette,
}

__all__ = [
    "BUILT_IN",
    "DMControl",
    "Environment",
    "FiniteEnvironment",
    "FrozenLake",
    "Gymnasium",
    "Gymnax",
    "MaximizationBias",
    "Outcome",
    "ProceduralLake",
    "Roulette",
    "Solvable",
]
