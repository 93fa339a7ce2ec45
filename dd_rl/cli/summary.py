"""What `dd-rl run` prints and draws when training has ended. It imports no JAX."""

from pathlib import Path

import typer

from dd_rl.analysis.dataset.axes import counts_updates
from dd_rl.analysis.figures.gallery import save_figures
from dd_rl.analysis.stats.table import summary_table
from dd_rl.store.dataset import load
from dd_rl.terminal import describe_seconds, plain_console, print_table


def summarise(folder: Path) -> None:
    """Print the final scores of the results in `folder` and how long they took, and write their figures."""
    results = load(folder)
    table = summary_table(results)
    print_table(table.labels, table.numbers, table.rows, table.length)
    console, total = plain_console(), int(results.total_steps.sum())
    unit = "updates" if counts_updates(results) else "steps"
    for note in table.notes:
        console.print(note)
    console.print(
        f"{total:,} {unit} in {describe_seconds(results.run_seconds)} "
        f"({total / results.run_seconds:,.0f} a second) on {results.attrs['device']}, "
        f"after {describe_seconds(results.compile_seconds)} of compiling."
    )
    figures, left_out = save_figures(results, folder / "figures")
    typer.echo(f"Results: {folder}")
    for figure in figures:
        typer.echo(f"Figure:  {figure}")
    if left_out:
        typer.echo(f"{left_out:,} more figures were left out; dd_rl.analysis draws any selection.")
