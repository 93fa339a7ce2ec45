"""Putting the page together."""

import base64
import itertools
import json
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray

from dd_rl.analysis.axes import budget_of, sweep_of
from dd_rl.analysis.gallery import save_kinds
from dd_rl.analysis.output import replacing
from dd_rl.analysis.report.sections import sections
from dd_rl.analysis.report.sweep_file import sweep_file
from dd_rl.analysis.report.verdicts import groups
from dd_rl.analysis.runs import count_runs
from dd_rl.analysis.table import summary_table
from dd_rl.analysis.wording import counted, describe_labels
from dd_rl.terminal import describe_seconds

_MOST_ROWS, _MOST_DIVERGED = 1000, 200


def write_report(results: xarray.Dataset, folder: str | PathLike[str]) -> Path:
    """Write `report.html` there, which needs no other file, and its figures in `figures` as PNG and PDF."""
    folder = Path(folder).expanduser()
    with replacing(folder / "report.html") as partial:
        partial.write_text(_page(results, folder), encoding="utf-8", errors="replace")
    return folder / "report.html"


def _page(results: xarray.Dataset, folder: Path) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": counted, "seconds": describe_seconds, "embedded": _embedded}
    sweep, table, started = (
        sweep_of(results),
        summary_table(results),
        bool(results.total_steps.any() or results.diverged.any()),
    )
    figures = {
        heading: save_kinds(results, kinds, folder / "figures")
        for heading, kinds in (sections(results) if started else {}).items()
    }
    return templates.get_template("page.html").render(
        name=Path(results.encoding.get("source", folder)).resolve().name,
        runs=count_runs(results),
        seeds=results.sizes["seed"],
        budget=budget_of(sweep),
        groups=list(groups(results)) if started else [],
        table=table,
        rows=list(itertools.islice(table.rows, _MOST_ROWS)),
        diverged=_diverged(results),
        sections={heading: saved for heading, saved in figures.items() if saved.figures},
        sweep_file=sweep_file(sweep),
        sweep_json=results.attrs["sweep"],
        attributes=results.attrs,
        versions=json.loads(results.attrs["versions"]),
        own_version=metadata.version("dd-rl"),
    )


def _embedded(image: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(image.read_bytes()).decode()}"


def _diverged(results: xarray.Dataset) -> list[tuple[str, Any]]:
    """The first such runs' labels, and how far each got."""
    runs = (
        results.total_steps[tuple(each)] for each in np.argwhere(results.diverged.values)[:_MOST_DIVERGED]
    )
    return [
        (describe_labels({str(axis): run[axis].item() for axis in results.diverged.dims}), run.item())
        for run in runs
    ]
