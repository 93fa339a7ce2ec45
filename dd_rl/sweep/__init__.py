"""Sweeps: their schema, their files, and their expansion into runs."""

from dd_rl.sweep.product import Setup
from dd_rl.sweep.schema import Sweep, Variant

__all__ = ["Setup", "Sweep", "Variant"]
