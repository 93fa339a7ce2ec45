"""Measurements of a run's state, which never feed back into training."""

from dd_rl.probes.base import Probe, Snapshot

__all__ = ["Probe", "Snapshot"]
