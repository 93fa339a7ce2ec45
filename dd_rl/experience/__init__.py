"""How transitions become the batches that an agent learns from."""

from dd_rl.experience.base import Experience, Transition
from dd_rl.experience.on_policy import OnPolicy
from dd_rl.experience.replay import Replay

__all__ = ["Experience", "OnPolicy", "Replay", "Transition"]
