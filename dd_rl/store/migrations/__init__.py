"""Bringing what earlier format versions stored up to today's. The rest of dd-rl knows only this module.

Nothing is converted in place. An old checkpoint is converted as it is read, and the next commit writes
today's format beside it, so a kill at any moment leaves what it would leave of any other commit.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from dd_rl.metric import Metric
from dd_rl.store.arrays import NETWORKS, Arrays
from dd_rl.store.comparison import Description
from dd_rl.store.manifest import FORMAT_VERSION, Identities, Manifest, Revision
from dd_rl.store.migrations import version_1, version_2


def is_outdated(stored: Manifest) -> bool:
    """Whether the manifest must be written anew before its sweep goes on.

    Args:
        stored: The folder's manifest.
    """
    return stored.format_version < FORMAT_VERSION


def stored_metrics(stored: Manifest) -> Mapping[str, Metric]:
    """What the variables mean, whichever version stored them.

    Args:
        stored: The folder's manifest.
    """
    if stored.metrics is not None:
        return stored.metrics
    # Formats 1 and 2 had no declarations, and the built-in variables have kept their names since.
    from dd_rl.probes.declarations import built_in_metrics  # all the plug-ins, which newer results never need

    return built_in_metrics()


def stored_identities(root: Path, stored: Manifest, today: Description) -> Identities:
    """What each of the stored runs is, whichever version stored it.

    Args:
        root: The results folder, for messages.
        stored: Its manifest.
        today: The sweep that is to go on in it.
    """
    return stored.identities or version_2.identities(root, stored, today)


def revisions_since(root: Path, stored: Manifest, sweep: Any) -> list[Revision]:
    """The fixes that changed what the sweep's results mean, since the version that trained the stored runs.

    Args:
        root: The results folder.
        stored: Its manifest.
        sweep: The `Sweep` that is to go on in it. The store may not import that class.
    """
    return version_2.revisions(root, stored, sweep) if stored.format_version <= 2 else []


def read_group(checkpoint: Path, index: int, only: Collection[str] | None) -> Arrays | None:
    """An old checkpoint's group, under today's names; or None if the checkpoint is in today's format.

    Args:
        checkpoint: Its folder.
        index: The group's place in its block.
        only: The top-level names that are needed, or None for all.
    """
    with_state = only is None or not set(only) <= set(NETWORKS)
    if version_1.holds(checkpoint):
        group = version_1.read(checkpoint, index)
    elif version_2.holds(checkpoint):
        group = version_2.read(checkpoint, index, with_state)
    else:
        return None
    return version_2.renamed(group) if with_state else group.networks


def completed(arrays: Arrays, first: Callable[[], Arrays]) -> Arrays:
    """A group's arrays, with any that the version which trained it did not have.

    Args:
        arrays: As they were read.
        first: Gives those that the same runs would start with today. It is called only if they are needed.
    """
    return version_2.completed(arrays, first()) if version_2.INCOMPLETE in arrays else arrays
