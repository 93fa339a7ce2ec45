"""The summary table for a paper or a README."""

import re
from collections.abc import Sequence

import xarray
from rich.cells import cell_len

from dd_rl.analysis.report.markup import CHARACTER_MACRO, as_latex, as_markdown
from dd_rl.analysis.stats.table import NO_VALUE, summary_table

_RULES = ("toprule", "midrule", "bottomrule")


def latex_table(results: xarray.Dataset, variables: str | Sequence[str] | None = None) -> str:
    """The summary table as a `tabular`, with each cell's mean over seeds and its 95% interval.

    It needs no package, and has the rules of `booktabs` in a document that loads it.

    Args:
        results: A sweep's results, or any selection of their runs.
        variables: The columns of numbers: any variables, or columns of `summary` such as "return". By
            default they are those that `dd-rl run` prints.
    """
    table = summary_table(results, variables)
    labels = len(table.labels)
    rows = [[*map(as_latex, row[:labels]), *map(_latex_number, row[labels:])] for row in table.rows]
    headings = [as_latex(each) for each in (*table.labels, *table.numbers)]
    top, *body = (" & ".join(row) + r" \\" for row in _aligned([headings, *rows], labels))
    lines = [
        *(f"% {note.replace('±', '+/-')}" for note in table.notes),
        *(rf"\providecommand{{\{rule}}}{{\hline}}%" for rule in _RULES),
        *([f"{CHARACTER_MACRO}%"] if any(r"\ddrlchar{" in line for line in (top, *body)) else []),
        rf"\begin{{tabular}}{{{'l' * labels}{'r' * len(table.numbers)}}}",
        r"\toprule",
        top,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def markdown_table(results: xarray.Dataset, variables: str | Sequence[str] | None = None) -> str:
    """The summary table as Markdown, with each cell's mean over seeds and its 95% interval.

    Args:
        results: A sweep's results, or any selection of their runs.
        variables: The columns of numbers: any variables, or columns of `summary` such as "return". By
            default they are those that `dd-rl run` prints.
    """
    table = summary_table(results, variables)
    headings, *rows = ([*map(as_markdown, row)] for row in ([*table.labels, *table.numbers], *table.rows))
    rule = [":--"] * len(table.labels) + ["--:"] * len(table.numbers)
    lines = (f"| {' | '.join(row)} |" for row in _aligned([headings, rule, *rows], len(table.labels)))
    return "\n".join([*lines, "", " ".join(table.notes)]) + "\n"


def _latex_number(text: str) -> str:
    if text == NO_VALUE:
        return "--"
    if re.fullmatch(r"[\d,]+", text):
        return text
    powers = re.sub(r"e([+-]\d+)", lambda found: rf"{{\times}}10^{{{int(found[1])}}}", text)
    return "$" + powers.replace("±", r"\pm") + "$"


def _aligned(rows: list[list[str]], labels: int) -> list[list[str]]:
    """Padded into columns, so that the source reads as a table too. Numbers stand to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        space = " " * (widths[index] - cell_len(cell))
        return cell + space if index < labels else space + cell

    return [[padded(index, cell) for index, cell in enumerate(row)] for row in rows]
