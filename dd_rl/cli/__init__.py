"""The `dd-rl` command. Each command imports only what it needs, so that the quick ones stay quick."""

import atexit
import gc
import signal
import sys
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dd_rl.backends import cuda_plugin
from dd_rl.errors import InputError, SavingError
from dd_rl.runtime import interpreter
from dd_rl.runtime.stopping import stopping_the_process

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


Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where to save. [default: results/<file stem>]")
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Move old results aside and start again.")]
Memory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="What does not fit in this, such as 4GiB, trains in waves. [default: what is free]",
    ),
]


def _overrides(texts: list[str] | None) -> dict[str, Any]:
    from dd_rl.sweep.file import parse_override

    return dict(map(parse_override, texts or []))


def _read(file: Path, overrides: list[str] | None) -> "Sweep":
    from dd_rl.sweep import Sweep

    return Sweep.from_file(file, _overrides(overrides))


@app.command()
def run(
    file: File,
    out: Out = None,
    overrides: Overrides = None,
    batching: BatchingOption = Batching.auto,
    fresh: Fresh = False,
    memory: Memory = None,
    worker: Annotated[
        str | None, typer.Option(metavar="I/N", help="Train only share I of N, counting from 0.")
    ] = None,
) -> None:
    """Train a sweep, or resume or extend it, then print its summary and draw its figures."""
    from dd_rl.cli.closing import Closing

    with stopping_the_process() as stop, nullcontext() if worker else Closing() as closing:
        gc.disable()  # what importing makes all stays
        try:
            sweep = _read(file, overrides)
            from dd_rl.runtime.driver import run_until
        finally:
            gc.freeze()
            gc.enable()
        folder = (out or sweep.default_folder).expanduser()
        root = run_until(
            stop,
            sweep,
            folder,
            batching=batching.value,
            fresh=fresh,
            progress=True,
            memory=memory,
            worker=worker,
        )
        if closing is None:
            typer.echo(
                f"Worker {worker} is done. `dd-rl status` shows the others, and `dd-rl report` the results."
            )
        elif not _can_be_drawn(sweep, memory):
            typer.echo(
                f"Results: {folder}\nThey are too large to summarise in this memory; select from dd_rl.load."
            )
        elif exit_status := closing.summarise(root):
            sys.exit(exit_status)


def _can_be_drawn(sweep: "Sweep", memory: str | None) -> bool:
    from dd_rl.backends.devices import free_host_memory
    from dd_rl.planning.footprint import figure_bytes
    from dd_rl.planning.resources import parse_memory

    return figure_bytes(sweep) <= (parse_memory(memory) or free_host_memory())


@app.command()
def submit(
    file: File,
    workers: Annotated[int, typer.Option(metavar="N", help="Jobs in the array.")],
    out: Out = None,
    overrides: Overrides = None,
    batching: BatchingOption = Batching.auto,
    fresh: Fresh = False,
    time: Annotated[
        str, typer.Option(help="For each job, as SLURM takes it: 90, 4:00:00 or 2-00. It is then requeued.")
    ] = "4:00:00",
    cpus: Annotated[int, typer.Option("--cpus", "--cpus-per-task", min=1, help="For each job.")] = 4,
    gpus: Annotated[int, typer.Option(min=0, help="For each job.")] = 0,
    memory: Annotated[
        str | None,
        typer.Option(
            "--memory", "--mem", metavar="SIZE", help="For each job. [default: as needed, from 8GiB]"
        ),
    ] = None,
    partition: str | None = None,
    account: str | None = None,
    qos: str | None = None,
    constraint: str | None = None,
    sbatch: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Any other sbatch option: --sbatch gres=gpu:a100:1"),
    ] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Run the jobs on this machine, without SLURM.")
    ] = False,
) -> None:
    """Train a sweep as a SLURM job array, whose workers share one folder of results."""
    from dd_rl.runtime import cluster

    named = {"partition": partition, "account": account, "qos": qos, "constraint": constraint}
    request = cluster.Request.of(time, cpus, gpus, memory, named, sbatch or [])
    work = cluster.Work.of(file, _overrides(overrides), out, batching.value, workers, request)
    for line in cluster.submit(work, fresh, local):
        typer.echo(line)


@app.command()
def plan(
    file: File,
    overrides: Overrides = None,
    batching: BatchingOption = Batching.auto,
    memory: Memory = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="GPU", help="Compile for an a100, h100 or h200, which need not be present."),
    ] = None,
    kernels: Annotated[
        bool, typer.Option("--kernels", help="With --device, list the kernels that run most often.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Show a sweep's runs, their batching, and the memory and disk they need. Trains nothing."""
    from dd_rl.backends import stand_in
    from dd_rl.backends.absent import AbsentGPU

    if kernels and device is None:
        raise InputError("--kernels lists a GPU's kernels; name one, as in --device h100")
    # First, since reading the sweep may start JAX.
    if (gpu := None if device is None else AbsentGPU(device)) is not None:
        stand_in(gpu)
    sweep = _read(file, overrides)
    from dd_rl.cli.plan import show_plan

    show_plan(sweep, batching.value, memory, gpu, kernels, as_json)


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
    from dd_rl.cli.status import status_lines

    for line in status_lines(folder):
        typer.echo(line)


@app.command()
def report(
    folder: Folder,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write only the page, to this file. DIR may be read-only."),
    ] = None,
) -> None:
    """Write DIR/report.html, with its figures also as PNG and PDF. The sweep need not have finished."""
    from dd_rl.store.dataset import load

    results = load(folder)
    from dd_rl.analysis import write_report

    typer.echo(f"Report: {write_report(results, folder, page=out)}")


@app.command()
def export(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write or replace.")],
) -> None:
    """Write a sweep's results as .csv, .parquet or .nc, or its summary table as .tex or .md."""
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
    atexit.register(gc.freeze)
    cuda_plugin.hide_if_unusable()
    try:
        with interpreter.tuned():
            app(prog_name="dd-rl")
    except (InputError, SavingError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        # Or a Ctrl-C during the libraries' own exit handlers, which run after this one, prints a traceback.
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)
