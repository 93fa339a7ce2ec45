"""Fixes that changed what stored results mean, for a sweep that goes on across them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dd_rl.store.manifest import Manifest, Revision
from dd_rl.store.status import marker_of
from dd_rl.sweep import Setup, Sweep


def revisions_since(root: Path, stored: Manifest, sweep: Sweep) -> list[Revision]:
    """The fixes that reach `sweep`, and came after the version that trained what is `stored`."""
    steps = np.concatenate([marker_of(root, stored, block).steps for block in stored.blocks])
    if stored.format_version >= 3 or not steps.any():
        return []
    fixes = dict.fromkeys(fix for setup in sweep.setups for fix in _since_version_2(sweep, setup))
    return [Revision(what=fix, steps=(int(steps.min()), int(steps.max()))) for fix in fixes]


def _since_version_2(sweep: Sweep, setup: Setup) -> Iterator[str]:
    env, spaces = setup.env, setup.env.spaces()
    if env.all_observations() is None:
        yield "Held-out states are now an even sample, which shifts mean_value, true_value and the probes."
    if env.faults():
        yield "An environment's time limit, whole-number actions and own `step` are now read as it means."
    if sweep.episodes and setup.experience.num_envs > 1:
        yield "Episodes are now numbered as they start, not as they end."
    if setup.data and spaces.allowed:
        yield "Fixed data now holds only the actions that a state has."
    for each in setup.interventions:
        redraws_all = each.kind() in ("reset", "handover") and getattr(each, "layers", None) is None
        if each.period() and not redraws_all:
            yield f"After {each.title()}, a target network now follows only in the layers that it asks for."
