"""Bringing a folder into line with a sweep, before anything trains."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from dd_rl.planning.growth import new_numbers
from dd_rl.planning.plan import Plan, Stored
from dd_rl.planning.planner import Batching
from dd_rl.planning.resources import Worker
from dd_rl.runtime.states import refuse_misfits
from dd_rl.store import commits, division, folder, migrations
from dd_rl.store.manifest import Manifest
from dd_rl.store.status import Status, marker_of
from dd_rl.sweep import Sweep
from dd_rl.terminal import counted


def prepare(
    sweep: Sweep,
    root: Path,
    batching: Batching,
    memory: int | None,
    worker: Worker,
    fresh: bool,
    say: Callable[[str], None],
) -> Plan:
    """Plan a sweep, and write the plan to its folder.

    Workers may all do this at once: the first to change the manifest wins, and the others follow it.

    Args:
        sweep: What is to be trained.
        root: The results folder.
        batching: As for `run`.
        memory: The bytes in which a wave must fit, or None for most of what is free.
        worker: This process's place among the workers.
        fresh: Whether to move old results aside.
        say: Tells the user a line.
    """
    while True:
        old = folder.stored_manifest(root)
        try:
            stored = None if old is None or fresh else _checked(sweep, root, old, worker, say)
            plan = Plan.of(sweep, batching, memory, worker, stored)
            changed = stored is None or stored.changed
            if changed:
                plan.refuse_if_disk_is_short(root, counting_stored=not fresh)
            if changed and stored is not None and migrations.is_outdated(stored.manifest):
                blocks = [*plan.manifest.blocks, *(source for source, _ in plan.divisions)]
                refuse_misfits(root, plan, (each for each in blocks if stored.done.get(each.name, 1) < 1))
            if old is not None and fresh:
                say(f"Moved the old results to {folder.move_aside(root, old)}")
                old = None
            if changed or plan.divisions:
                _apply(plan, root, old, changed, say)
            elif old and old.metrics not in (None, plan.manifest.metrics):
                with folder.changing(root, old, []):  # only the titles and the like, so training may go on
                    old.model_copy(update={"metrics": plan.manifest.metrics}).write(root)
            return plan
        except folder.Replanned:
            fresh = False


def _checked(sweep: Sweep, root: Path, old: Manifest, worker: Worker, say: Callable[[str], None]) -> Stored:
    """What the folder holds of `sweep`, after putting any damaged save right."""
    numbers = new_numbers(root, old, sweep)
    raised = old.model_copy(update={"sweep": sweep.resolved()})  # with today's budget
    same_runs = old.axes == sweep.axes and np.array_equal(numbers, np.arange(sweep.runs))
    grown = not same_runs or old.budget != raised.budget
    regrouped = old.workers != worker.count
    # A plan that stands is this worker's business only in its own blocks.
    blocks = [block for block in old.blocks if grown or regrouped or block.worker == worker.index]
    done = {}
    for block in blocks:
        path = block.folder(root)
        if commits.is_damaged(path, going_on=raised.budget != old.budget):
            with folder.changing(root, old, [block]):
                has_intact_save = commits.roll_back(path)
            outcome = "going on from the last intact one" if has_intact_save else "starting its runs again"
            say(f"The newest save in {path} was damaged; {outcome}.")
        status = Status.of([marker_of(root, raised, block)], *raised.budget)
        done[block.name] = 1 if status.complete else min(status.fraction, 0.999)
    unfinished, outdated = min(done.values(), default=1) < 1, migrations.is_outdated(old)
    return Stored(old, numbers, done, changed=grown or (unfinished and (regrouped or outdated)))


def _apply(plan: Plan, root: Path, old: Manifest | None, changed: bool, say: Callable[[str], None]) -> None:
    """Replacing the manifest is the one step that counts, so a crash before it changes nothing."""
    affected = old.blocks if old and changed else [source for source, _ in plan.divisions]
    with folder.changing(root, old, affected):
        revisions = migrations.revisions_since(root, old, plan.sweep) if old else []
        plan.manifest.revisions = [*(old.revisions if old else []), *revisions]
        for source, parts in plan.divisions:
            division.divide(root, source, parts)
        plan.manifest.write(root)
    if old is None:
        return
    for each in revisions:
        least, greatest = each.steps
        reached = f"{least:,}" if least == greatest else f"{least:,} to {greatest:,}"
        say(f"Note: {each.what} The stored runs were at step {reached}, which the results record.")
    if added := plan.sweep.runs - sum(len(block.runs) for block in old.blocks):
        say(f"Adding {counted(added, 'run')}")
    if old.budget != plan.manifest.budget:
        say(f"Raising the budget from {old.length:,} to {plan.manifest.length:,}")
    if plan.divisions:
        say("Divided the stored runs anew, for these workers and this memory")
