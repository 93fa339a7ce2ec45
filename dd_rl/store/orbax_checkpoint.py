"""Reading the Orbax checkpoints of format version 1."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp


def read(path: Path, group: int) -> tuple[Any, np.ndarray, list[str]]:
    """A group's networks, state and layout."""
    # Under `jax.distributed`, Orbax would wait for the other processes, which read other blocks.
    context, me = ocp.Context(), jax.process_index()
    context.multiprocessing.primary_host, context.multiprocessing.active_processes = me, {me}
    context.multiprocessing.barrier_sync_key_prefix = f"dd_rl_{me}"
    with context:
        layouts = ocp.checkpointables_metadata(path).custom_metadata["layouts"]
        stored = ocp.load_checkpointables(path)
    name = f"group_{group}"
    return stored["networks"][name], np.asarray(stored["state"][name]), layouts[group]
