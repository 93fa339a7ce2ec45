"""What a run is: the one identity that caching, grouping, labels, growing and resuming all use.

`values` identifies settings. `fingerprints` identifies the user's code and objects across processes,
by a `walk` over all that they reach.
"""

from dd_rl.identity.values import identity, plain

__all__ = ["identity", "plain"]
