"""The tables that `run` and `plan` print."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from rich import box
from rich.table import Table

from dd_rl.analysis.statistics import mean_interval, summary
from dd_rl.engine.plan import Plan, describe_bytes
from dd_rl.networks.shapes import Network, architecture_label
from dd_rl.terminal import describe_seconds, plain_console

if TYPE_CHECKING:
    import xarray

_MAX_ROWS = 100


def _print_table(
    labels: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]], count: int
) -> None:
    table = Table(*labels, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in numbers:
        table.add_column(heading, justify="right")
    for _, row in zip(range(_MAX_ROWS), rows, strict=False):
        table.add_row(*row)
    console = plain_console()
    console.width = 10_000  # a narrow terminal may wrap the lines, but must not cut digits off
    console.print(table)
    if count > _MAX_ROWS:
        console.print(f"and {count - _MAX_ROWS:,} more rows")


def _estimate(mean: Any, high: Any) -> str:
    if math.isnan(mean):
        return "-"
    digits = 3 if abs(mean) < 10 else 1
    return f"{mean:.{digits}f}" + ("" if math.isnan(high) else f" ± {high - mean:.{digits}f}")


def print_summary(results: xarray.Dataset) -> None:
    axes = [str(each) for each in results.diverged.dims[:-1]]
    intervals = {
        str(name).replace("_", " "): mean_interval(values)
        for name, values in summary(results).items()
        if values.notnull().any()
    }
    parameters, diverged = results.parameters.values[..., 0], results.diverged.values.sum(-1)
    steps = results.total_steps.values.mean(-1)
    rows = (
        [
            *(str(results[axis].values[index]) for axis, index in zip(axes, place, strict=True)),
            f"{parameters[place]:,}",
            f"{steps[place]:,.0f}",
            *(
                _estimate(each["mean"].values[place], each["high"].values[place])
                for each in intervals.values()
            ),
            str(diverged[place]),
        ]
        for place in np.ndindex(steps.shape)
    )
    _print_table(axes, ["parameters", "steps", *intervals, "diverged"], rows, steps.size)
    console, total = plain_console(), int(results.total_steps.sum())
    console.print("Means over seeds ± 95% intervals. Return and entropy cover the last tenth of each run.")
    if diverged.any():
        console.print("A row with a diverged seed has no mean, since the others would be only the survivors.")
    console.print(
        f"{total:,} steps in {describe_seconds(results.run_seconds)} "
        f"({total / results.run_seconds:,.0f} a second) on {results.attrs['device']}, "
        f"after {describe_seconds(results.compile_seconds)} of compiling."
    )


def _listed(labels: Sequence[Any]) -> str:
    shown = labels if len(labels) <= 8 else [*labels[:3], "...", labels[-1]]
    return ", ".join(map(str, shown))


def _shape(network: Network) -> str:
    return (
        f"conv {architecture_label(network.channels)} + " if network.channels else ""
    ) + architecture_label(network.hidden)


def print_plan(plan: Plan) -> None:
    sweep, console = plan.sweep, plain_console()
    budget = f"{sweep.episodes:,} episodes" if sweep.episodes else f"{sweep.steps:,} steps"
    console.print(f"{sweep.runs:,} runs of {budget}, on {plan.manifest.device}")
    for axis, labels in sweep.axes.items():
        console.print(f"  {axis} ({len(labels):,}): {_listed(labels)}")
    batches = [batch for program in plan.programs for batch in program.batches]
    rows = (
        [
            _listed(list({setup.agent.title(): None for setup in batch.setups})),
            batch.template.env.title(),
            _listed(list(map(_shape, {setup.network: None for setup in batch.setups}))),
            f"padded to {_shape(batch.template.network)}" if batch.padded else "exact",
            f"{len(batch.runs):,}",
            f"{batch.lanes.count:,}",
        ]
        for batch in batches
    )
    _print_table(["agent", "env", "networks", "shape"], ["runs", "at once on a device"], rows, len(batches))
    console.print(f"Memory: about {describe_bytes(plan.memory_bytes)}")
    console.print(f"Disk:   at most {describe_bytes(plan.disk_bytes)}")
