"""Putting the page together."""

import base64
import itertools
import json
import os
import tempfile
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray

from dd_rl.analysis.dataset.axes import budget_of, sweep_of, with_free_names
from dd_rl.analysis.dataset.output import WritingError, replacing
from dd_rl.analysis.dataset.states import with_states
from dd_rl.analysis.dataset.wording import counted, describe_labels, describe_seeds
from dd_rl.analysis.figures.gallery import save_kinds
from dd_rl.analysis.report.findings import comparisons
from dd_rl.analysis.report.sections import MAIN, sections
from dd_rl.analysis.report.sweep_file import sweep_file
from dd_rl.analysis.report.verdicts import groups
from dd_rl.analysis.stats.runs import count_runs
from dd_rl.analysis.stats.table import summary_table
from dd_rl.errors import InputError
from dd_rl.terminal import describe_seconds

_MOST_ROWS, _MOST_DIVERGED = 1000, 200


def write_report(
    results: xarray.Dataset, folder: str | PathLike[str], *, page: str | PathLike[str] | None = None
) -> Path:
    """Write one HTML page, which needs no other file, and return its path.

    Args:
        results: A sweep's results, finished or not.
        folder: Gets the page as `report.html`, and its figures in `figures` as PNG and PDF.
        page: A file to write the page to instead. Nothing else is then written, in `folder` or elsewhere.
    """
    results, folder = with_states(with_free_names(results)), Path(folder).expanduser()
    if page is None:
        try:
            return _write(results, folder, folder / "report.html", folder / "figures", linked=True)
        except WritingError as error:
            raise InputError(f"{error}; write the page elsewhere with --out FILE (page= in Python)") from None
    page = Path(page).expanduser()
    if os.path.exists(page) and page.suffix.lower() not in (".html", ".htm"):  # noqa: PTH110 (never raises)
        raise InputError(f"{page} exists and is not a page; name a file that ends in .html")
    with tempfile.TemporaryDirectory() as figures:
        return _write(results, folder, page, Path(figures), linked=False)


def _write(results: xarray.Dataset, folder: Path, page: Path, figures: Path, linked: bool) -> Path:
    with replacing(page) as partial:
        partial.write_text(_page(results, folder, figures, linked), encoding="utf-8", errors="replace")
    return page


def _page(results: xarray.Dataset, folder: Path, figure_folder: Path, linked: bool) -> str:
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
        heading: save_kinds(results, kinds, figure_folder)
        for heading, kinds in (sections(results) if started else {}).items()
    }
    compared, not_compared = comparisons(results) if started else ([], 0)
    return templates.get_template("page.html").render(
        name=Path(results.encoding.get("source", folder)).resolve().name,
        runs=count_runs(results),
        seeds=describe_seeds(results),
        budget=budget_of(sweep),
        groups=list(groups(results)) if started else [],
        comparisons=compared,
        not_compared=not_compared,
        main=figures.pop(MAIN, None),
        table=table,
        rows=list(itertools.islice(table.rows, _MOST_ROWS)),
        diverged=_diverged(results),
        sections={heading: saved for heading, saved in figures.items() if saved.figures},
        linked=linked,
        revisions=json.loads(results.attrs.get("revisions", "[]")),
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
        (describe_labels({str(axis): run[axis].item() for axis in results.diverged.dims}), int(run))
        for run in runs
    ]
