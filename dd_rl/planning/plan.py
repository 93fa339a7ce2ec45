"""A sweep's plan: its manifest, and how that differs from the stored one."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import get_args

import jax
import numpy as np

from dd_rl.backends import backend
from dd_rl.backends.devices import use_all_cores
from dd_rl.errors import InputError, suggestion
from dd_rl.planning import blocks, footprint
from dd_rl.planning.blueprint import Blueprints
from dd_rl.planning.planner import Batching, lanes_for, plan_groups
from dd_rl.planning.resources import Worker, memory_budget
from dd_rl.probes.declarations import collect_metrics
from dd_rl.store import files
from dd_rl.store.manifest import Block, Cell, Group, Manifest
from dd_rl.sweep import Sweep
from dd_rl.terminal import describe_bytes

_PACKAGES = ("dd-rl", "jax", "jaxlib", "flax", "optax", "gymnax", "numpy", "zarr")


@dataclass(frozen=True)
class Stored:
    """What a folder holds of the sweep."""

    manifest: Manifest
    numbers: np.ndarray  # each of its runs' in the sweep
    done: Mapping[str, float]  # the share of each block's work, for those that may be replanned
    changed: bool  # whether the sweep or the number of workers has, so that the runs are dealt again


@dataclass(frozen=True)
class Plan:
    sweep: Sweep
    manifest: Manifest
    blueprints: Blueprints
    divisions: list[tuple[Block, list[Block]]] = field(default_factory=list)  # of stored blocks

    @staticmethod
    def of(
        sweep: Sweep,
        batching: Batching = "auto",
        memory: int | None = None,
        worker: Worker = Worker(0, 1),  # noqa: B008
        stored: Stored | None = None,
    ) -> "Plan":
        """The stored plan where it still serves, and new blocks for whatever it lacks."""
        if batching not in get_args(Batching):
            raise InputError(f"batching: {batching!r} is unknown; {suggestion(batching, get_args(Batching))}")
        use_all_cores()
        blueprints, budget = Blueprints(sweep), memory_budget(memory)
        old = [_renumbered(block, stored.numbers) for block in stored.manifest.blocks] if stored else []
        done = stored.done if stored else {}
        unfinished = [block for block in old if done.get(block.name, 1) < 1]
        missing = np.setdiff1d(np.arange(sweep.runs), stored.numbers if stored else [])
        new = plan_groups(sweep, batching, jax.local_device_count(), backend(), missing)

        left = [1 - done[block.name] for block in unfinished]
        if stored and not stored.changed:
            shares, new_shares = [{block.worker: block.groups} for block in unfinished], {}
        else:
            work = [*(block.groups for block in unfinished), new]
            *shares, new_shares = blocks.deal(blueprints, work, [*left, 1], worker.count)

        def in_waves(shares: Mapping[int, list[Group]], started: bool) -> list[Block]:
            return [
                Block(groups=wave, worker=owner, device=_device())
                for owner, groups in sorted(shares.items())
                for wave in blocks.waves(blueprints, groups, budget, started)
            ]

        parts = {
            block.name: in_waves(own, started=done[block.name] > 0)
            for block, own in zip(unfinished, shares, strict=True)
        }
        manifest, divisions = _manifest(sweep, worker.count, stored.manifest if stored else None), []
        for block in old:
            own_parts = parts.get(block.name, [block])
            if len(own_parts) > 1:
                divisions.append((block, own_parts))
                manifest.blocks += own_parts
            else:
                manifest.blocks.append(
                    block.model_copy(update={"worker": own_parts[0].worker % worker.count})
                )
        manifest.blocks += in_waves(new_shares, started=False)
        return Plan(sweep, manifest, blueprints, divisions)

    def groups_of(self, block: Block) -> list[Group]:
        """The groups of `block`, with their lanes chosen again if it was planned for other devices."""
        if (block.device or self.manifest.device) == _device():
            return block.groups
        return [self._for_these_devices(group) for group in block.groups]

    def _for_these_devices(self, group: Group) -> Group:
        shared, devices = self.blueprints[group].template, jax.local_device_count()
        return group.model_copy(update={"lanes": lanes_for(shared, len(group.runs), devices, backend())})

    @property
    def device(self) -> str:
        return _device()

    @property
    def memory_bytes(self) -> int:
        return max(footprint.memory_bytes(self.blueprints, block.groups) for block in self.manifest.blocks)

    @property
    def disk_bytes(self) -> int:
        return footprint.disk_bytes(self.blueprints, [block.groups for block in self.manifest.blocks])

    def remarks(self) -> list[str]:
        """What the user should know of settings that do nothing, and of what cannot be measured."""
        caveats = {setup.env.evaluation_caveat(): None for setup in self.sweep.setups if setup.evaluate}
        return [*self.sweep.remarks(), *(f"Note: {each}." for each in caveats if each is not None)]

    def refuse_if_disk_is_short(self, root: Path, counting_stored: bool = False) -> None:
        held = counting_stored and files.size(root / "blocks")
        free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
        if (needed := self.disk_bytes - held) > free:
            raise InputError(
                f"the results need about {describe_bytes(needed)} of disk, and {root} has "
                f"{describe_bytes(free)} free; choose another folder with --out, lower seeds, "
                f"{'episodes, ' * bool(self.sweep.episodes)}agent.buffer_size or network.hidden, "
                "or raise probe_every"
            )


def _device() -> str:
    return f"{jax.local_device_count()} × {jax.local_devices()[0].device_kind}"


def _renumbered(block: Block, numbers: np.ndarray) -> Block:
    moved = [group.model_copy(update={"runs": numbers[group.runs].tolist()}) for group in block.groups]
    return block.model_copy(update={"groups": moved})


def _manifest(sweep: Sweep, workers: int, stored: Manifest | None) -> Manifest:
    """As yet without blocks."""
    cells = [
        Cell(
            network=setup.network.resolved(),
            heads=dict(setup.heads()),
            roles=dict(setup.architecture().roles) if setup.network.sides() else {},
            spaces=setup.env.spaces(),
            parameters=setup.parameters(),
        )
        for setup in sweep.setups
    ]
    return Manifest(
        sweep=sweep.resolved(),
        sources=sweep.sources,
        identities=sweep.described().identities,
        metrics=collect_metrics(
            (part for setup in sweep.setups for part in (setup.agent, setup.env)),
            (probe for setup in sweep.setups for probe in setup.probes),
            fixed_data=any(setup.data for setup in sweep.setups),
        ),
        axes=sweep.axes,
        cells=cells,
        blocks=[],
        workers=workers,
        versions=stored.versions if stored else {package: version(package) for package in _PACKAGES},
        device=stored.device if stored else _device(),
    )
