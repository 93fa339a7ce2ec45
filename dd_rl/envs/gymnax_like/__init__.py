"""gymnax's environments, and those of other people that have its form."""

from dd_rl.envs.gymnax_like.adapter import Gymnax
from dd_rl.envs.gymnax_like.registry import gymnax_ids

__all__ = ["Gymnax", "gymnax_ids"]
