"""Agents: each supplies its settings, its policy and its loss, and the engine does the rest."""

from dd_rl.agents.a2c import A2C
from dd_rl.agents.base import Agent, Networks
from dd_rl.agents.dqn import DQN, DoubleDQN

BUILT_IN: dict[str, type[Agent]] = {"a2c": A2C, "dqn": DQN, "double_dqn": DoubleDQN}

__all__ = ["A2C", "BUILT_IN", "DQN", "Agent", "DoubleDQN", "Networks"]
