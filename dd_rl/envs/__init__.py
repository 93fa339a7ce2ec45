"""Environments, as pure functions of a state, an action and random words."""

from dd_rl.envs.base import Environment, Outcome
from dd_rl.envs.finite import FiniteEnvironment
from dd_rl.envs.frozen_lake import FrozenLake
from dd_rl.envs.gymnax_adapter import Gymnax

BUILT_IN: dict[str, type[Environment]] = {"FrozenLake": FrozenLake}

__all__ = ["BUILT_IN", "Environment", "FiniteEnvironment", "FrozenLake", "Gymnax", "Outcome"]
