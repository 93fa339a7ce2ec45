"""Gymnasium's environments, which step in worker processes on the host."""

from dd_rl.envs.gymnasium.adapter import Gymnasium

__all__ = ["Gymnasium"]
