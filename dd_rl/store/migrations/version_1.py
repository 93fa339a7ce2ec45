"""Format 1 is format 2 with another container for its checkpoints: Orbax, with one item for the networks
and one for the bytes of all else. Its markers lack some notes, whose defaults stand in."""

import json
from pathlib import Path

from dd_rl.store.migrations.version_2 import Group


def holds(checkpoint: Path) -> bool:
    """Whether the checkpoint in this folder is of format 1."""
    return (checkpoint / "networks").is_dir()


def read(checkpoint: Path, index: int) -> Group:
    """The group at `index`, as format 2 has it."""
    from dd_rl.store import trees  # it imports JAX and Orbax

    key, notes = f"group_{index}", json.loads((checkpoint / "_CHECKPOINT_METADATA").read_bytes())
    networks = trees.read(checkpoint / "networks")
    return Group(
        networks={name[1:]: array[:] for name, array in networks.items() if name[0] == key},
        state=trees.read(checkpoint / "state")[(key,)][:],
        layout=notes["custom_metadata"]["layouts"][index],
    )
