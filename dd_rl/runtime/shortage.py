"""A wave that turns out too large for the memory: noticing it, splitting it, and carrying on.

The planner's estimate comes from shapes alone. The compiler knows better, and the device has the last word.
"""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from dd_rl.backends import backend
from dd_rl.errors import InputError
from dd_rl.planning import blocks, footprint
from dd_rl.planning.plan import Plan
from dd_rl.program.program import Program
from dd_rl.runtime.hosting import hosting
from dd_rl.store import division, folder
from dd_rl.store.manifest import Block, Group, Manifest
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

    def refuse_if_alone(self, plan: Plan) -> None:
        """Raise an `InputError` if the wave, which is one of `plan`'s, has only one run."""
        if len(self.block.runs) == 1:
            blueprint = plan.blueprints[self.block.groups[0]]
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
    while (shortage := _shortage_in(partial(train, plan))) is not None:
        block = shortage.block
        say(f"A wave of {counted(len(block.runs), 'run')} {shortage.symptom}")
        waves = _waves_that_fit(plan, shortage)
        parts = [Block(groups=wave, worker=block.worker, device=plan.device) for wave in waves]
        plan = replace(plan, manifest=_divide(root, plan.manifest, block, parts))
        say(f"Going on with it in {len(parts)} waves")


def _shortage_in(work: Callable[[], None]) -> Shortage | None:
    try:
        work()
        return None
    except Shortage as error:
        shortage = replace(error)  # without the traceback, whose frames hold the wave's arrays
    gc.collect()
    return shortage


def _waves_that_fit(plan: Plan, shortage: Shortage) -> list[list[Group]]:
    """Each size is tried first, since dividing cannot be undone, and the shortage may pass."""
    size = partial(footprint.device_bytes, plan.blueprints)
    whole = failed = plan.groups_of(shortage.block)
    while True:
        shortage.refuse_if_alone(plan)
        waves = blocks.smaller_waves(plan.blueprints, whole, shortage.share * size(failed) / size(whole))
        largest = max(waves, key=size)
        if (again := _shortage_in(partial(_take_a_step, plan, largest))) is None:
            return waves
        shortage, failed = again, largest


def _take_a_step(plan: Plan, groups: list[Group]) -> None:
    block, program = Block(groups=groups), Program(plan.sweep, groups, plan.blueprints)
    with watching(block), hosting(plan.sweep, groups, lambda _: None), closing(program):
        check_program(plan, block, program.compile())
        program.advance(1).result()


def _divide(root: Path, planned: Manifest, source: Block, parts: list[Block]) -> Manifest:
    """Other workers may have changed their own blocks meanwhile."""
    while True:
        stored = Manifest.read(root)
        stored.refuse_if_taken_over(root, planned, source)
        with suppress(folder.Replanned), folder.changing(root, stored, [source]):
            division.divide(root, source, parts)
            divided = [part for block in stored.blocks for part in (parts if block == source else [block])]
            (manifest := stored.model_copy(update={"blocks": divided})).write(root)
            return manifest
