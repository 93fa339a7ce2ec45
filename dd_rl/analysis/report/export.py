"""Results as one file, of the kind that its name ends in."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import xarray

from dd_rl.analysis.dataset import tidy
from dd_rl.analysis.dataset.output import replacing
from dd_rl.analysis.report.tables import latex_table, markdown_table
from dd_rl.errors import InputError

_WRITERS: dict[str, Callable[[xarray.Dataset, Path], object]] = {
    ".csv": tidy.write_csv,
    ".parquet": tidy.write_parquet,
    ".nc": tidy.write_netcdf,
    ".tex": lambda results, path: path.write_text(latex_table(results), encoding="utf-8"),
    ".md": lambda results, path: path.write_text(markdown_table(results), encoding="utf-8"),
}


def export(results: xarray.Dataset, file: str | PathLike[str]) -> None:
    """Write all of the results, or their summary table.

    `.csv` and `.parquet` have a column for each axis and variable. They have a row for each run, then for
    each episode, step and lag at which a run measured anything. xarray opens `.nc` as the same dataset.
    `.tex` and `.md` hold the summary, as `latex_table` and `markdown_table` give it.

    Args:
        results: A sweep's results, or any selection of them.
        file: Its ending chooses the format. An existing one is replaced once the new one is whole.
    """
    path = Path(file).expanduser()
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(
            f"{path}: the name should end in .csv, .parquet or .nc, or for the summary table in .tex or .md"
        )
    with replacing(path) as partial:
        write(results, partial)
