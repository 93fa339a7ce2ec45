"""A wave that turns out too large for the memory: noticing it, splitting it, and carrying on.

The planner's estimate comes from shapes alone. The compiler knows better, and the device has the last word.
"""

import gc
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dd_rl.backends import backend
from dd_rl.errors import InputError
from dd_rl.planning import blocks, footprint
from dd_rl.planning.plan import Plan
from dd_rl.program.program import Program
from dd_rl.store import division, folder
from dd_rl.store.manifest import Block, Group, Manifest
from dd_rl.store.status import marker_of
from dd_rl.terminal import counted, describe_bytes

_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED.*|[Oo]ut of memory.*")
_AFTER_AN_ERROR = 0.6  # more than half, so that an odd number of runs also makes two waves
_MARGIN = 0.97  # not all of a program's memory shrinks with its runs


@dataclass(eq=False)
class Shortage(Exception):
    """A wave does not fit.

    Args:
        block: The wave.
        share: How much of it should fit.
        symptom: What happened, as the end of a sentence about the wave.
    """

    block: Block
    share: float
    symptom: str

    def smaller_waves(self, plan: Plan, groups: Sequence[Group]) -> list[list[Group]]:
        """Cut `groups`, a wave of `plan` that is like this one. A single run is refused."""
        if len(self.block.runs) > 1:
            return blocks.smaller_waves(plan.blueprints, groups, self.share)
        blueprint = plan.blueprints[groups[0]]
        agent, env = blueprint.template.agent.title(), blueprint.template.env.title()
        raise InputError(
            f"a single run of {agent} in {env} {self.symptom}; "
            f"lower {footprint.largest_part(blueprint)[0]}, or give it more memory"
        )


def check(plan: Plan, block: Block, chunk: Any) -> None:
    """Raise a `Shortage` if the compiled `chunk` of a `block` of `plan` takes more than a device may give."""
    needed, allowed = footprint.compiled_bytes(chunk), plan.memory // len(backend().devices())
    if needed > allowed:
        symptom = f"needs {describe_bytes(needed)} on a device that has {describe_bytes(allowed)} to give"
        raise Shortage(block, _MARGIN * allowed / needed, symptom)


def check_program(plan: Plan, block: Block, program: Program) -> None:
    """`check`, once the block's `program` has compiled, where the compiler sees all that counts."""
    if backend().has_own_memory:
        check(plan, block, program.executable)


@contextmanager
def watching(block: Block) -> Iterator[None]:
    """Turn running out of memory, while `block` compiles, starts or trains, into a `Shortage`."""
    try:
        yield
    except InputError:
        raise
    except (MemoryError, RuntimeError, ValueError) as error:  # XLA's errors come as either of the last two
        if not (said := _OUT_OF_MEMORY.search(str(error))) and not isinstance(error, MemoryError):
            raise
        symptom = f"ran out of memory ({said[0].rstrip('. ')})" if said else "ran out of memory"
        raise Shortage(block, _AFTER_AN_ERROR, symptom) from error


def splitting(train: Callable[[Plan], None], plan: Plan, root: Path, say: Callable[[str], None]) -> None:
    """Train, and after each `Shortage` go on from the last save in smaller waves.

    Args:
        train: Trains what is left of this worker's share of a plan.
        plan: The one to begin with.
        root: The results folder.
        say: Tells the user a line.
    """
    while True:
        try:
            return train(plan)
        except Shortage as error:
            shortage = replace(error)  # without the traceback, whose frames hold the wave's arrays
        gc.collect()
        parts = {block.name: _parts(plan, block, shortage) for block in _like(plan, root, shortage.block)}
        plan = replace(plan, manifest=_divide(root, plan.manifest, parts))
        runs, count = counted(len(shortage.block.runs), "run"), len(parts[shortage.block.name])
        say(f"A wave of {runs} {shortage.symptom}; going on with it in {count} waves")


def _like(plan: Plan, root: Path, failed: Block) -> list[Block]:
    """The worker's unfinished waves that would compile to the same program, and fail in the same way."""
    shape = blocks.shape_of(plan.blueprints, failed.groups)
    return [
        block
        for block in plan.manifest.blocks
        if block.worker == failed.worker
        and (block == failed or not marker_of(root, plan.manifest, block).finished.all())
        and blocks.shape_of(plan.blueprints, block.groups) == shape
    ]


def _parts(plan: Plan, block: Block, shortage: Shortage) -> list[Block]:
    waves = shortage.smaller_waves(plan, plan.groups_of(block))
    return [Block(groups=wave, worker=block.worker, device=plan.device) for wave in waves]


def _divide(root: Path, planned: Manifest, parts: dict[str, list[Block]]) -> Manifest:
    """Replace the blocks that `parts` names. Other workers may have changed their own meanwhile."""
    sources = [block for block in planned.blocks if block.name in parts]
    while True:
        stored = Manifest.read(root)
        stored.refuse_if_taken_over(root, planned, sources)
        with suppress(folder.Replanned), folder.changing(root, stored, sources):
            for source in sources:
                division.divide(root, source, parts[source.name])
            divided = [part for block in stored.blocks for part in parts.get(block.name, [block])]
            (manifest := stored.model_copy(update={"blocks": divided})).write(root)
            return manifest
