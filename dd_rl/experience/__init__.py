"""How transitions become the batches that an agent learns from."""

from dd_rl.experience.base import Experience, Transition
from dd_rl.experience.each_step import EachStep
from dd_rl.experience.fixed_data import Data, FixedData
from dd_rl.experience.on_policy import Minibatches, OnPolicy
from dd_rl.experience.prioritized import PrioritizedReplay
from dd_rl.experience.replay import Replay

__all__ = [
    "Data",
    "EachStep",
    "Experience",
    "FixedData",
    "Minibatches",
    "OnPolicy",
    "PrioritizedReplay",
    "Replay",
    "Transition",
]
