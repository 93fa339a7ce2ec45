"""What a plan's waves would take on a GPU that is not there, found by compiling them for it."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from dd_rl.backends.absent import AbsentGPU
from dd_rl.backends.census import Census
from dd_rl.planning import footprint
from dd_rl.planning.blocks import smaller_waves
from dd_rl.planning.modes import compiler_options
from dd_rl.planning.plan import Plan
from dd_rl.program.program import Program
from dd_rl.runtime.shortage import Shortage, check
from dd_rl.store.manifest import Block, Group


class Appraisal(NamedTuple):
    """One wave, compiled.

    Args:
        groups: The wave's.
        device_bytes: Its peak on the device.
        census: Its work in one step of every run.
    """

    groups: Sequence[Group]
    device_bytes: int
    census: Census

    @property
    def runs(self) -> int:
        """How many it has."""
        return sum(len(group.runs) for group in self.groups)


def appraise(plan: Plan, gpu: AbsentGPU) -> list[Appraisal]:
    """Compile each kind of wave once, and split those that prove too large, as training would.

    Args:
        plan: Made while `gpu` stood in for the devices.
        gpu: What to compile for.
    """
    known: dict[Hashable, tuple[Any, Census]] = {}

    def fitting(groups: list[Group]) -> list[Appraisal]:
        shape = tuple((plan.blueprints[group], len(group.runs), group.lanes) for group in groups)
        if shape not in known:
            program = Program(plan.sweep, groups, plan.blueprints)
            options = compiler_options(plan.blueprints, groups)
            known[shape] = gpu.compile(
                partial(program.lowered, [gpu.device]), program.schedule.capacity, options
            )
        compiled, census = known[shape]
        try:
            check(plan, Block(groups=groups), compiled)
            return [Appraisal(groups, footprint.compiled_bytes(compiled), census)]
        except Shortage as shortage:
            shortage.refuse_if_alone(plan)
            waves = smaller_waves(plan.blueprints, groups, shortage.share)
        return [each for wave in waves for each in fitting(wave)]

    return [each for block in plan.manifest.blocks for each in fitting(block.groups)]
