"""Agents: each supplies its settings, its policy and its loss, and the engine does the rest."""

from dd_rl.agents.a2c import A2C
from dd_rl.agents.base import Agent, Networks, Objective, Target
from dd_rl.agents.dqn import DQN, DoubleDQN
from dd_rl.agents.ppo import PPO
from dd_rl.agents.sac import SAC
from dd_rl.agents.tabular import DoubleQ, DoubleSarsa, QLearning, Sarsa
from dd_rl.agents.td3 import TD3

BUILT_IN: dict[str, type[Agent]] = {
    "a2c": A2C,
    "ppo": PPO,
    "dqn": DQN,
    "double_dqn": DoubleDQN,
    "sac": SAC,
    "td3": TD3,
    "q_learning": QLearning,
    "double_q": DoubleQ,
    "sarsa": Sarsa,
    "double_sarsa": DoubleSarsa,
}

__all__ = [
    "A2C",
    "BUILT_IN",
    "DQN",
    "PPO",
    "SAC",
    "TD3",
    "Agent",
    "DoubleDQN",
    "DoubleQ",
    "DoubleSarsa",
    "Networks",
    "Objective",
    "QLearning",
    "Sarsa",
    "Target",
]
