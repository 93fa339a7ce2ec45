"""Measurements of a run's state, which never feed back into training."""

from dd_rl.probes.base import Probe, Snapshot
from dd_rl.probes.churn import Churn
from dd_rl.probes.plasticity import Dormancy, Norms, Rank
from dd_rl.probes.sharpness import Sharpness

BUILT_IN: dict[str, type[Probe]] = {
    "churn": Churn,
    "sharpness": Sharpness,
    "dormancy": Dormancy,
    "rank": Rank,
    "norms": Norms,
}

__all__ = ["BUILT_IN", "Churn", "Dormancy", "Norms", "Probe", "Rank", "Sharpness", "Snapshot"]
