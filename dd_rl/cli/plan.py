"""`dd-rl plan`: a sweep's runs and groups, and what they need here or on a GPU."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import typer

from dd_rl.analysis.dataset.axes import budget_of
from dd_rl.backends.absent import AbsentGPU
from dd_rl.backends.census import Kernel
from dd_rl.planning.blueprint import Blueprint
from dd_rl.planning.footprint import figure_bytes
from dd_rl.planning.plan import Plan
from dd_rl.planning.planner import Batching
from dd_rl.planning.resources import parse_memory
from dd_rl.runtime.appraisal import Appraisal, appraise
from dd_rl.store.manifest import Group
from dd_rl.sweep import Sweep
from dd_rl.terminal import describe_bytes, plain_console, print_table

_RARE = 0.01  # kernels that run less often than this share of the most frequent one are not listed


def show_plan(
    sweep: Sweep,
    batching: Batching,
    memory: str | None,
    gpu: AbsentGPU | None,
    kernels: bool,
    as_json: bool,
) -> None:
    """Plan a sweep, and print the plan.

    Args:
        sweep: What would be trained.
        batching: As for `run`.
        memory: As for `run`.
        gpu: One to compile for, which stands in for the devices; or None for those that are here.
        kernels: Whether to list the GPU's most frequent kernels.
        as_json: Whether to print JSON in place of text.
    """
    plan = Plan.of(sweep, batching, parse_memory(memory))
    if gpu is None:
        appraisals, figures = [], _estimated_figures(plan)
    else:
        appraisals = appraise(plan, gpu)
        figures = _compiled_figures(plan, gpu, appraisals)
    listed = _frequent_kernels(appraisals) if kernels else []
    if as_json:
        figures |= {"kernels": [each._asdict() for each in listed]} if kernels else {}
        typer.echo(json.dumps(figures, indent=2, ensure_ascii=False))
        return
    _print_groups(plan, figures["device"], [each.groups for each in appraisals or plan.manifest.blocks])
    _print_figures(figures)
    if kernels:
        _print_kernels(listed)


def _estimated_figures(plan: Plan) -> dict[str, Any]:
    drawing = figure_bytes(plan.sweep)  # figures are drawn only if they fit
    return {
        "device": plan.device,
        "runs": plan.sweep.runs,
        "memory_bytes": max(plan.memory_bytes, drawing if drawing <= plan.memory else 0),
        "disk_bytes": plan.disk_bytes,
        "waves": [{"runs": len(block.runs), "groups": len(block.groups)} for block in plan.manifest.blocks],
    }


def _compiled_figures(plan: Plan, gpu: AbsentGPU, appraisals: Sequence[Appraisal]) -> dict[str, Any]:
    """Each is given for every wave, and at the top for the wave in which it is largest."""
    waves = [
        {
            "device_bytes": each.device_bytes,
            "kernels_per_step": round(each.census.launches, 3),
            "host_waits_per_step": round(each.census.waits, 5),
            "flops_per_step": round(each.census.flops),
            "traffic_bytes_per_step": round(each.census.traffic),
        }
        for each in appraisals
    ]
    return {
        "device": f"1 × {gpu.name}",
        "runs": plan.sweep.runs,
        **{name: max(wave[name] for wave in waves) for name in waves[0]},
        "disk_bytes": plan.disk_bytes,
        "waves": [
            {"runs": each.runs, "groups": len(each.groups), **wave}
            for each, wave in zip(appraisals, waves, strict=True)
        ],
    }


def _print_figures(figures: dict[str, Any]) -> None:
    console, waves = plain_console(), figures["waves"]
    if len(waves) > 1:
        console.print(f"Waves:  {len(waves):,}, of up to {max(wave['runs'] for wave in waves):,} runs")
    if "memory_bytes" in figures:
        console.print(f"Memory: about {describe_bytes(figures['memory_bytes'])}")
    else:
        console.print(f"Memory: {describe_bytes(figures['device_bytes'])} on the device")
    console.print(f"Disk:   about {describe_bytes(figures['disk_bytes'])}")
    if "kernels_per_step" in figures:
        where = "of every run" if len(waves) == 1 else "of every run in a wave, at most"
        console.print(f"In one step {where} (compiled, not timed):")
        console.print(f"  {figures['kernels_per_step']:,.2f} kernels, library calls and copies")
        console.print(f"  {figures['host_waits_per_step']:,.4f} waits for the host")
        console.print(f"  {figures['flops_per_step'] / 1e6:,.2f} million arithmetic operations")
        console.print(f"  {figures['traffic_bytes_per_step'] / 1e6:,.2f} MB read and written")


def _frequent_kernels(appraisals: Sequence[Appraisal]) -> list[Kernel]:
    """Of the wave that has the most."""
    kernels = max((each.census for each in appraisals), key=lambda census: census.launches).kernels
    least = _RARE * max(each.per_step for each in kernels)
    return [each for each in kernels if each.per_step >= least]


def _print_kernels(kernels: Sequence[Kernel]) -> None:
    rows = (
        [
            each.name,
            "/".join(each.origin.split("/")[-2:]),
            " × ".join(map(str, each.shape)),
            f"{each.per_step:.3g}",
            f"{each.flops:,.0f}",
            f"{each.traffic:,.0f}",
        ]
        for each in kernels
    )
    print_table(["kernel", "from", "shape"], ["a step", "operations", "bytes"], rows, len(kernels), most=None)


def _print_groups(plan: Plan, device: str, waves: Sequence[Sequence[Group]]) -> None:
    sweep, console = plan.sweep, plain_console()
    length, unit = budget_of(plan.manifest.sweep)
    console.print(f"{sweep.runs:,} runs of {length:,} {unit}, on {device}")
    for axis, labels in sweep.axes.items():
        console.print(f"  {axis} ({len(labels):,}): {_listed(labels)}")
    for remark in plan.remarks():
        console.print(remark)
    # Waves that differ only in their seeds share a row.
    kinds: dict[Blueprint, list[Group]] = defaultdict(list)
    for group in (group for wave in waves for group in wave):
        kinds[plan.blueprints[group]].append(group)
    rows = (_plan_row(sweep, blueprint, groups) for blueprint, groups in kinds.items())
    print_table(["agent", "env", "networks", "shape"], ["runs", "at once on a device"], rows, len(kinds))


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


def _listed(labels: Sequence[Any]) -> str:
    shown = labels if len(labels) <= 8 else [*labels[:3], "...", labels[-1]]
    return ", ".join(map(str, shown))
