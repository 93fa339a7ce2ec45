"""A sweep's plan: its manifest, and how that differs from the stored one."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import get_args

import numpy as np

from dd_rl.backends import backend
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
    """What a folder holds of the sweep.

    Args:
        manifest: As it is stored.
        numbers: Each stored run's number in today's sweep.
        done: The share of each block's work that is done, by name, for the blocks that may be planned again.
        changed: Whether the sweep or the number of workers has changed, so that the runs are dealt again.
    """

    manifest: Manifest
    numbers: np.ndarray
    done: Mapping[str, float]
    changed: bool


@dataclass(frozen=True)
class Plan:
    """Which block trains each run of a sweep.

    Args:
        sweep: What is to be trained.
        manifest: What its folder should hold, with the blocks.
        blueprints: What tracing has told of its groups.
        memory: The bytes in which a wave must fit.
        divisions: Each stored block that must be divided, with its parts.
    """

    sweep: Sweep
    manifest: Manifest
    blueprints: Blueprints
    memory: int
    divisions: list[tuple[Block, list[Block]]] = field(default_factory=list)

    @staticmethod
    def of(
        sweep: Sweep,
        batching: Batching = "auto",
        memory: int | None = None,
        worker: Worker = Worker(0, 1),  # noqa: B008
        stored: Stored | None = None,
    ) -> "Plan":
        """The stored plan where it still serves, and new blocks for whatever it lacks.

        Args:
            sweep: What is to be trained.
            batching: Whether architectures share a "padded" shape, each stay "exact", or are chosen by cost
                ("auto").
            memory: The bytes in which a wave must fit, or None for most of what is free.
            worker: This process's place among the workers.
            stored: What the folder holds already, if anything.
        """
        if batching not in get_args(Batching):
            raise InputError(f"batching: {batching!r} is unknown; {suggestion(batching, get_args(Batching))}")
        blueprints, budget = Blueprints(sweep), memory_budget(memory)
        old: list[Block] = []
        done: Mapping[str, float] = {}
        missing = np.arange(sweep.runs)
        if stored is not None:
            old = [_renumbered(block, stored.numbers) for block in stored.manifest.blocks]
            done, missing = stored.done, np.setdiff1d(missing, stored.numbers)
        unfinished = [block for block in old if done.get(block.name, 1) < 1]
        new = plan_groups(sweep, batching, len(backend().devices()), backend(), missing)

        # A share maps each worker to its groups.
        if stored is not None and not stored.changed:
            shares, new_shares = [{block.worker: block.groups} for block in unfinished], {}
        else:
            work = [*(block.groups for block in unfinished), new]
            left = [*(1 - done[block.name] for block in unfinished), 1]
            *shares, new_shares = blocks.deal(blueprints, work, left, worker.count)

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
        manifest = _manifest(sweep, worker.count, None if stored is None else stored.manifest)
        divisions = []
        for block in old:
            own_parts = parts.get(block.name, [block])
            if len(own_parts) > 1:
                divisions.append((block, own_parts))
                manifest.blocks += own_parts
            else:  # it keeps its folder, and at most changes hands
                owner = own_parts[0].worker % worker.count
                manifest.blocks.append(block.model_copy(update={"worker": owner}))
        manifest.blocks += in_waves(new_shares, started=False)
        return Plan(sweep, manifest, blueprints, budget, divisions)

    def groups_of(self, block: Block) -> list[Group]:
        """The groups of `block`, with their lanes chosen again if it was planned for other devices."""
        if (block.device or self.manifest.device) == _device():
            return block.groups
        return [self._for_these_devices(group) for group in block.groups]

    def _for_these_devices(self, group: Group) -> Group:
        shared, devices = self.blueprints[group].template, len(backend().devices())
        return group.model_copy(update={"lanes": lanes_for(shared, len(group.runs), devices, backend())})

    @property
    def device(self) -> str:
        """This process's devices, in words."""
        return _device()

    @property
    def memory_bytes(self) -> int:
        """The peak of the largest wave."""
        return max(footprint.memory_bytes(self.blueprints, block.groups) for block in self.manifest.blocks)

    @property
    def disk_bytes(self) -> int:
        """The most that the folder will hold."""
        return footprint.disk_bytes(self.blueprints, [block.groups for block in self.manifest.blocks])

    def remarks(self) -> list[str]:
        """What the user should know of settings that do nothing, and of what cannot be measured."""
        caveats = {setup.env.evaluation_caveat(): None for setup in self.sweep.setups if setup.evaluate}
        return [*self.sweep.remarks(), *(f"Note: {each}." for each in caveats if each is not None)]

    def refuse_if_disk_is_short(self, root: Path, counting_stored: bool = False) -> None:
        """Raise an `InputError` if the results would not fit.

        Args:
            root: Their folder, which need not exist yet.
            counting_stored: Whether what it holds is a part of these results.
        """
        held = files.size(root / "blocks") if counting_stored else 0
        free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
        if (needed := self.disk_bytes - held) > free:
            episodes = "" if self.sweep.episodes is None else "episodes, "
            raise InputError(
                f"the results need about {describe_bytes(needed)} of disk, and {root} has "
                f"{describe_bytes(free)} free; choose another folder with --out, lower seeds, "
                f"{episodes}agent.buffer_size or network.hidden, "
                "or raise probe_every"
            )


def _device() -> str:
    return f"{len(backend().devices())} × {backend().devices()[0].device_kind}"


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
