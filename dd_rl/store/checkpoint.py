"""Training state in Orbax checkpoints. No other module uses Orbax.

For each group, `networks` holds the parameters by name and `state` holds all else as one row of bytes
for each run. Orbax spends about 2 ms on every array, and a state has dozens.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp

from dd_rl.errors import InputError


def _layout(tree: Any, leading_axes: int) -> list[str]:
    leaves = jax.tree.leaves_with_path(tree)
    return [
        f"{jax.tree_util.keystr(path)} {leaf.dtype} {list(leaf.shape[leading_axes:])}"
        for path, leaf in leaves
    ]


def save(path: Path, groups: Iterable[tuple[Any, Any]]) -> None:
    """Save each group's (networks, other state), whose arrays have the runs on their first axis."""
    params, state, layouts = {}, {}, []
    for index, (own_params, rest) in enumerate(groups):
        rows = [
            np.ascontiguousarray(leaf).reshape(len(leaf), -1).view(np.uint8) for leaf in jax.tree.leaves(rest)
        ]
        params[f"group_{index}"], state[f"group_{index}"] = own_params, np.concatenate(rows, axis=1)
        layouts.append(_layout(rest, 1))
    ocp.save_checkpointables(path, {"networks": params, "state": state}, custom_metadata={"layouts": layouts})


def restore(path: Path, shapes: Sequence[Any]) -> list[tuple[Any, Any]]:
    """What `save` was given. `shapes` describes one run's other state in each group."""
    with _reading(path):
        layouts = ocp.checkpointables_metadata(path).custom_metadata["layouts"]
        stored = ocp.load_checkpointables(path)
    if layouts != [_layout(each, 0) for each in shapes]:
        raise InputError(
            f"the checkpoint {path} does not fit this version's training state; "
            "resume with the dd-rl that wrote it, or use --fresh"
        )
    groups = []
    for index, shape in enumerate(shapes):
        leaves, structure = jax.tree.flatten(shape)
        sizes = [math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves]
        parts = np.split(np.asarray(stored["state"][f"group_{index}"]), np.cumsum(sizes)[:-1], axis=1)
        arrays = [
            part.copy().view(leaf.dtype).reshape(len(part), *leaf.shape)
            for part, leaf in zip(parts, leaves, strict=True)
        ]
        groups.append((stored["networks"][f"group_{index}"], jax.tree.unflatten(structure, arrays)))
    return groups


def restore_networks(path: Path, group: int) -> Any:
    with _reading(path):
        return ocp.load(path, checkpointable_name="networks")[f"group_{group}"]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise InputError(f"the checkpoint {path} is damaged or missing") from error
