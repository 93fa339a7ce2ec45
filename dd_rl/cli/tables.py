"""The tables that `run` and `plan` print."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dd_rl.analysis.dataset.axes import budget_of
from dd_rl.planning.blueprint import Blueprint
from dd_rl.planning.footprint import figure_bytes
from dd_rl.planning.plan import Plan
from dd_rl.store.manifest import Group
from dd_rl.sweep import Sweep
from dd_rl.terminal import describe_bytes, plain_console, print_table


def _listed(labels: Sequence[Any]) -> str:
    shown = labels if len(labels) <= 8 else [*labels[:3], "...", labels[-1]]
    return ", ".join(map(str, shown))


def print_plan(plan: Plan, memory: int) -> None:
    """Print a sweep's runs, their groups, and what they need.

    Args:
        plan: The sweep's.
        memory: The budget in bytes. Figures are drawn only if they fit in it.
    """
    sweep, console = plan.sweep, plain_console()
    length, unit = budget_of(plan.manifest.sweep)
    console.print(f"{sweep.runs:,} runs of {length:,} {unit}, on {plan.manifest.device}")
    for axis, labels in sweep.axes.items():
        console.print(f"  {axis} ({len(labels):,}): {_listed(labels)}")
    for remark in plan.remarks():
        console.print(remark)
    blocks = plan.manifest.blocks
    # Waves that differ only in their seeds share a row.
    kinds: dict[Blueprint, list[Group]] = defaultdict(list)
    for group in (group for block in blocks for group in block.groups):
        kinds[plan.blueprints[group]].append(group)
    rows = (_plan_row(sweep, blueprint, groups) for blueprint, groups in kinds.items())
    print_table(["agent", "env", "networks", "shape"], ["runs", "at once on a device"], rows, len(kinds))
    if len(blocks) > 1:
        console.print(f"Waves:  {len(blocks):,}, of up to {max(len(block.runs) for block in blocks):,} runs")
    drawing = figure_bytes(sweep) if figure_bytes(sweep) <= memory else 0
    console.print(f"Memory: about {describe_bytes(max(plan.memory_bytes, drawing))}")
    console.print(f"Disk:   about {describe_bytes(plan.disk_bytes)}")


def _plan_row(sweep: Sweep, blueprint: Blueprint, groups: Sequence[Group]) -> list[str]:
    runs, seeds = [run for group in groups for run in group.runs], len(sweep.seeds)
    setups = [sweep.setups[cell] for cell in dict.fromkeys(run // seeds for run in runs)]
    return [
        _listed(list({setup.agent.title(): None for setup in setups})),
        blueprint.template.env.title(),
        _listed(list({setup.network.title(): None for setup in setups})),
        f"padded to {blueprint.template.network.title()}" if blueprint.padded else "exact",
        f"{len(runs):,}",
        f"{max(group.lanes for group in groups):,}",
    ]
