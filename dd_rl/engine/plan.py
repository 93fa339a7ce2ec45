"""A sweep's plan: its manifest, its programs, and what they need."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import get_args

import jax
import psutil

from dd_rl.devices import free_memory, use_all_cores
from dd_rl.engine.planner import Batching, hardware, plan_groups
from dd_rl.engine.program import Program
from dd_rl.errors import InputError, suggestion
from dd_rl.store.manifest import Block, Cell, Manifest
from dd_rl.sweep import Sweep

_PACKAGES = ("dd-rl", "jax", "jaxlib", "flax", "optax", "gymnax", "orbax-checkpoint", "numpy", "zarr")
_PROCESS_BYTES = 700 << 20  # JAX and its compiler


def describe_bytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"


@dataclass(frozen=True)
class Plan:
    sweep: Sweep
    manifest: Manifest
    programs: list[Program]  # one for each block

    @staticmethod
    def of(sweep: Sweep, batching: Batching = "auto", stored: Manifest | None = None) -> "Plan":
        """A new plan, or the `stored` one."""
        use_all_cores()
        manifest = stored or _new_manifest(sweep, batching)
        return Plan(sweep, manifest, [Program(sweep, block.groups) for block in manifest.blocks])

    @property
    def memory_bytes(self) -> int:
        """The peak on the devices. On the CPU, that includes the process and a checkpoint on its way out."""
        if jax.default_backend() != "cpu":
            return max(program.device_bytes for program in self.programs)
        return _PROCESS_BYTES + max(
            program.device_bytes + 3 * program.state_bytes for program in self.programs
        )

    @property
    def disk_bytes(self) -> int:
        """Before compression, with the two checkpoints that exist during a save."""
        sweep = self.sweep
        steps = max(setup.most_steps for setup in sweep.setups)
        values = 4 * (sweep.episodes or 0) + 5 * (steps // sweep.probe_every + 1)
        return 4 * values * sweep.runs + 2 * sum(program.state_bytes for program in self.programs)

    def refuse_if_too_large(self) -> None:
        free = free_memory() + (psutil.Process().memory_info().rss if jax.default_backend() == "cpu" else 0)
        if self.memory_bytes > free:
            raise InputError(
                f"the sweep needs about {describe_bytes(self.memory_bytes)} of memory, and "
                f"{describe_bytes(free)} is free; lower seeds, agent.buffer_size or network.hidden"
            )


def _new_manifest(sweep: Sweep, batching: Batching) -> Manifest:
    if batching not in get_args(Batching):
        raise InputError(f"batching: {batching!r} is unknown; {suggestion(batching, get_args(Batching))}")
    devices = jax.local_devices()
    cells = [
        Cell(
            network=setup.network.resolved(),
            heads=dict(setup.heads()),
            spaces=setup.env.spaces(),
            parameters=setup.parameters(),
        )
        for setup in sweep.setups
    ]
    return Manifest(
        sweep=sweep.resolved(),
        sources=sweep.sources,
        axes=sweep.axes,
        cells=cells,
        blocks=[Block(groups=plan_groups(sweep, batching, len(devices), hardware()))],
        versions={package: version(package) for package in _PACKAGES},
        device=f"{len(devices)} × {devices[0].device_kind}",
    )
