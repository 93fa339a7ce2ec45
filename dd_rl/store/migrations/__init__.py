"""Bringing what earlier format versions stored up to today's."""

from pathlib import Path

from dd_rl.store.comparison import Description
from dd_rl.store.manifest import Identities, Manifest
from dd_rl.store.migrations import version_2


def stored_identities(root: Path, stored: Manifest, today: Description) -> Identities:
    """What each of the stored runs is, whichever version stored it.

    Args:
        root: The results folder, for messages.
        stored: Its manifest.
        today: The sweep that is to go on in it.
    """
    return stored.identities or version_2.identities(root, stored, today)
