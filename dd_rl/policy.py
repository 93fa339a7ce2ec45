"""Loading one run's networks."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.typing import ArrayLike

from dd_rl.errors import InputError, suggestion
from dd_rl.identity import fingerprints, identity
from dd_rl.networks import Network, Table
from dd_rl.networks.model import Model, Params
from dd_rl.networks.normalizer import Normalizer
from dd_rl.spaces import Discrete
from dd_rl.store import checkpoint, commits
from dd_rl.store.arrays import NETWORKS
from dd_rl.store.manifest import Block, Cell, Manifest
from dd_rl.store.status import marker_of
from dd_rl.sweep import Sweep
from dd_rl.sweep.description import network_roots
from dd_rl.sweep.tables import assigned, dotted


@dataclass(frozen=True)
class Policy:
    """A run's networks. `params` is nested by network, layer and array, without padding."""

    params: Params
    model: Model
    precision: str

    def __call__(self, observations: ArrayLike) -> jax.Array:
        """The acting network's outputs, for observations with any leading axes.

        Discrete observations are integers, or one-hot rows of floats. Several tables give their mean.
        """
        inputs, space = np.asarray(observations), self.model.spaces.observation
        if not isinstance(space, Discrete):
            if inputs.shape[-len(space.shape) :] != space.shape:
                raise InputError(f"observations should end in the shape {space.shape}, not {inputs.shape}")
        elif inputs.dtype.kind not in "iu":
            if not (
                inputs.shape[-1:] == (space.size,)
                and np.array_equal(inputs, np.eye(space.size)[inputs.argmax(-1)])
            ):
                raise InputError(
                    f"observations should be integer states, or one-hot rows of length {space.size}"
                )
            inputs = inputs.argmax(-1)
        elif ((inputs < 0) | (inputs >= space.size)).any():
            raise InputError(f"observations should be states from 0 to {space.size - 1}")
        with jax.default_matmul_precision(self.precision):
            name, head = next(iter(self.model.heads.items()))
            outputs = self.model.functions(jax.tree.map(jnp.asarray, self.params))[name](jnp.asarray(inputs))
        return outputs.mean(-2) if isinstance(head, Table) else outputs


def load_policy(
    path: str | PathLike[str], *, sweep: Sweep | str | PathLike[str] | None = None, **labels: Any
) -> Policy:
    """The latest networks of one run.

    Args:
        path: The results folder.
        sweep: The sweep or its file, if the network is your own module. Results never import what they
            name, so without it such a policy has its `params` but cannot be called.
        **labels: The run's label along each axis. An axis with one value needs none.
    """
    root = Path(path).expanduser().resolve()
    manifest = Manifest.read(root)
    run = _run_number(manifest.axes, labels)
    block, group, row = next(
        (block, index, group.runs.index(run))
        for block in manifest.blocks
        for index, group in enumerate(block.groups)
        if run in group.runs
    )
    number = run // len(manifest.axes["seed"])
    cell, stored = manifest.cells[number], _latest_networks(root, manifest, block, run, group)
    network = Network.stored(cell.network).fitted(cell.spaces.observation)
    if network.modules() and sweep is not None:
        network = _users_network(
            manifest, number, sweep if isinstance(sweep, Sweep) else Sweep.from_file(sweep)
        )
    normalizer = (
        Normalizer(**{name: each[row] for name, each in stored["normalizer"].items()})
        if "normalizer" in stored
        else None
    )
    model = Model(network, cell.heads, cell.spaces, normalizer=normalizer, roles=cell.roles)
    return Policy(_unpadded(model, stored["params"], row), model, manifest.sweep["precision"])


def _unpadded(model: Model, params: Params, row: int) -> Params:
    """One run's own parameters, from those of its group."""
    arrays = {path: np.asarray(array[row]) for path, array in flatten_dict(params).items()}
    own: dict[tuple[str, ...], np.ndarray] = {}
    for name in model.heads:
        if model.settings(name).module is None:
            own |= {
                path: arrays[path][tuple(map(slice, shape))] for path, shape in model.shapes(name).items()
            }
        else:  # it is never padded, and its shapes are unknown without its code
            own |= {path: array for path, array in arrays.items() if path[0] == name}
    return unflatten_dict({path: array.copy() for path, array in own.items()})


def _users_network(manifest: Manifest, number: int, sweep: Sweep) -> Network:
    """The network of the stored cell `number`, with the sweep's code for it."""
    cell, code, changes = manifest.cells[number], _stored_code(manifest, number), []
    for candidate in {id(setup.network): setup.network for setup in sweep.setups}.values():
        network = _with_stored_settings(candidate, cell)
        if network is not None:
            changes = fingerprints.changes(code, fingerprints.fingerprint(network_roots(network)).entries)
            if not changes:
                return network
    if changes:
        raise InputError(f"sweep: its network has changed since the training: {', '.join(changes[:5])}")
    raise InputError(f"sweep: has no network like {cell.network!r:.200}; give the sweep that was trained")


def _with_stored_settings(network: Network, cell: Cell) -> Network | None:
    """They may have come from `--set`. None if the stored ones name other code, or do not suit this."""
    table, today = network.given(), dotted(network.resolved())
    for key, value in dotted(cell.network).items():
        if identity(today.get(key)) != identity(value):
            if isinstance(value, str) and ":" in value:
                return None
            table = assigned(table, key, value)
    try:
        network = Network.model_validate(table).fitted(cell.spaces.observation)
    except ValueError:
        return None
    return network if identity(network.resolved()) == identity(cell.network) else None


def _stored_code(manifest: Manifest, cell: int) -> dict[str, str]:
    """The fingerprint of the cell's network."""
    if manifest.identities is not None:
        for table in (manifest.identities.tables[place] for place in manifest.identities.cells[cell]):
            if table.key == "network" and table.fingerprint is not None:
                return manifest.identities.fingerprints[table.fingerprint]
    return {}


def _run_number(axes: dict[str, list[Any]], labels: dict[str, Any]) -> int:
    for name in labels.keys() - axes.keys():
        raise InputError(f"the results have no axis {name!r}; {suggestion(name, axes)}")
    place = []
    for name, values in axes.items():
        if name not in labels and len(values) > 1:
            raise InputError(f"say which {name}: one of {values!r:.200}")
        if (label := labels.get(name, values[0])) not in values:
            raise InputError(f"{name}={label!r} is not in the results, which have {values!r:.200}")
        place.append(values.index(label))
    return int(np.ravel_multi_index(place, tuple(map(len, axes.values()))))


def _latest_networks(root: Path, manifest: Manifest, block: Block, run: int, group: int) -> Params:
    def latest() -> int:
        marker, row = marker_of(root, manifest, block), block.runs.index(run)
        return marker.notes.checkpoint if marker.steps[row] or marker.diverged[row] else 0

    while number := latest():
        try:
            path = commits.checkpoint_path(block.folder(root), number)
            return unflatten_dict(checkpoint.Checkpoint(path).group(group, only=NETWORKS))
        except InputError:
            if latest() == number:  # otherwise a writer replaced it while we read
                raise
    raise InputError(f"{root} has no checkpoint of this run yet")
