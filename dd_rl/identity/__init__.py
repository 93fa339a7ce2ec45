"""What a run is: the one identity that caching, grouping, labels, growing and resuming all use."""

from dd_rl.identity.values import identity, plain

__all__ = ["identity", "plain"]
