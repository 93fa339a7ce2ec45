"""The `dd-rl` command. Each command imports only what it needs, so that the quick ones stay quick."""

import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dd_rl.errors import InputError

if TYPE_CHECKING:
    from dd_rl.sweep import Sweep

app = typer.Typer(
    help="Run sweeps of deep RL agents as one batched JAX program.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Batching(StrEnum):
    auto = "auto"
    padded = "padded"
    exact = "exact"


File = Annotated[Path, typer.Argument(metavar="FILE", help="The sweep file.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's results.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a setting with a TOML value: --set agent.learning_rate=3e-4",
    ),
]
BatchingOption = Annotated[
    Batching, typer.Option(help="Pad architectures to one shape, keep each exact, or choose by cost.")
]


def _read(file: Path, overrides: list[str] | None) -> "Sweep":
    from dd_rl.sweep import Sweep
    from dd_rl.sweep.file import parse_override

    return Sweep.from_file(file, dict(map(parse_override, overrides or [])))


@app.command()
def run(
    file: File,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to save. [default: results/<file stem>]")
    ] = None,
    overrides: Overrides = None,
    batching: BatchingOption = Batching.auto,
    fresh: Annotated[bool, typer.Option("--fresh", help="Move old results aside and start again.")] = False,
) -> None:
    """Train a sweep, or resume it, then print its summary and draw its figures."""
    sweep = _read(file, overrides)
    from dd_rl.engine import driver

    folder = (out or sweep.default_folder).expanduser()
    try:
        results = driver.run(sweep, folder, batching=batching.value, fresh=fresh)
    except KeyboardInterrupt:
        typer.echo(
            "Interrupted. The same command, without --fresh, resumes from the last checkpoint.", err=True
        )
        raise typer.Exit(130) from None

    from dd_rl.analysis import save_figures
    from dd_rl.cli.tables import print_summary

    print_summary(results)
    figures, left_out = save_figures(results, folder / "figures")
    typer.echo(f"Results: {folder}")
    for figure in figures:
        typer.echo(f"Figure:  {figure}")
    if left_out:
        typer.echo(f"{left_out:,} more figures were left out; dd_rl.analysis draws any selection.")


@app.command()
def plan(file: File, overrides: Overrides = None, batching: BatchingOption = Batching.auto) -> None:
    """Show a sweep's runs, their batching, and the memory and disk they need. Trains nothing."""
    sweep = _read(file, overrides)
    from dd_rl.cli.tables import print_plan
    from dd_rl.engine.plan import Plan

    planned = Plan.of(sweep, batching.value)
    print_plan(planned)
    planned.refuse_if_too_large()


@app.command()
def bench(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="The sweep file. [default: a small DQN sweep]")
    ] = None,
    overrides: Overrides = None,
    batching: BatchingOption = Batching.auto,
) -> None:
    """Time a sweep briefly at several numbers of seeds, and estimate its whole time. Saves nothing."""
    sweep = _read(file, overrides) if file else None
    from dd_rl.cli.bench import built_in_sweep, print_bench

    print_bench(sweep or built_in_sweep(overrides), batching.value)


@app.command()
def status(folder: Folder) -> None:
    """Show a sweep's progress, also while it runs."""
    from dd_rl.store.manifest import Manifest
    from dd_rl.store.status import Status, diverged_runs, is_training, read_markers
    from dd_rl.terminal import describe_seconds, describe_status

    manifest = Manifest.read(folder)
    running = is_training(folder, manifest)
    markers = read_markers(folder, manifest, live=running)
    progress = Status.of(markers, manifest.sweep["episodes"], manifest.last_step)
    stopped = "finished" if progress.complete else "stopped; the same `dd-rl run` resumes it"
    state = "running" if running else stopped
    typer.echo(f"{folder}: {state}\n{describe_status(progress).strip()}")
    saved_at = max(marker.notes.saved_at for marker in markers)
    age = f"saved {describe_seconds(max(0, time.time() - saved_at))} ago" if saved_at else "no checkpoint yet"
    unit = "updates" if manifest.sweep.get("updates") else "steps"
    typer.echo(f"{progress.steps:,} {unit}, {progress.diverged:,} diverged runs, {age}")
    diverged = diverged_runs(manifest, markers)
    for labels in diverged[:20]:
        typer.echo("  diverged: " + " ".join(f"{axis}={label}" for axis, label in labels.items()))
    if len(diverged) > 20:
        typer.echo(f"  and {len(diverged) - 20:,} more: see the variable `diverged`")


@app.command()
def report(folder: Folder) -> None:
    """Write DIR/report.html, with its figures also as PNG and PDF. The sweep need not have finished."""
    from dd_rl.store.dataset import load

    results = load(folder)
    from dd_rl.analysis import write_report

    typer.echo(f"Report: {write_report(results, folder)}")


@app.command()
def export(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write or replace.")],
) -> None:
    """Write a sweep's results as a tidy .csv, .parquet or .nc file."""
    from dd_rl import analysis
    from dd_rl.store.dataset import load

    analysis.export(load(folder), file)
    typer.echo(f"Exported: {file}")


@app.command("list")
def list_(name: Annotated[str | None, typer.Argument(help="Show only this one.")] = None) -> None:
    """Show the agents and environments, with their settings and defaults."""
    from dd_rl.cli.catalogue import catalogue

    for text in catalogue(name):
        typer.echo(text)


def main() -> None:
    try:
        app(prog_name="dd-rl")
    except InputError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
