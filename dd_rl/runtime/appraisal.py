"""What a plan's waves would take on a GPU that is not there, found by compiling them for it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dd_rl.backends.absent import AbsentGPU
from dd_rl.backends.census import Census
from dd_rl.planning import footprint
from dd_rl.planning.modes import compiler_options
from dd_rl.planning.plan import Plan
from dd_rl.program.program import Program
from dd_rl.store.manifest import Group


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
    """Compile each kind of wave once.

    Args:
        plan: Made while `gpu` stood in for the devices.
        gpu: What to compile for.
    """
    known: dict[Any, Appraisal] = {}
    appraisals = []
    for groups in (block.groups for block in plan.manifest.blocks):
        shape = tuple((plan.blueprints[group], len(group.runs), group.lanes) for group in groups)
        if shape not in known:
            program = Program(plan.sweep, groups, plan.blueprints)
            options = compiler_options(plan.blueprints, groups)
            compiled, census = gpu.compile(program.lowered([gpu.device]), program.schedule.capacity, options)
            known[shape] = Appraisal(groups, footprint.compiled_bytes(compiled), census)
        appraisals.append(known[shape]._replace(groups=groups))
    return appraisals
