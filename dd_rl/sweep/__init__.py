"""Sweeps: their schema, their files, and their expansion into runs."""

from dd_rl.sweep.schema import Sweep, Variant
from dd_rl.sweep.setup import Setup

__all__ = ["Setup", "Sweep", "Variant"]
