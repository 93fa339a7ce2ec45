"""Sweeps: their schema, their files, and their expansion into runs."""

from dd_rl.sweep.fields import Variant
from dd_rl.sweep.schema import Sweep
from dd_rl.sweep.setup import Setup

__all__ = ["Setup", "Sweep", "Variant"]
