"""Progress on the terminal: a live bar, or plain lines where the output is a file or a pipe."""

import time
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Self

import numpy as np
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Table

from dd_rl.store.status import Status

_LINE_SECONDS = 10
_MAX_ROWS = 100


def plain_console(stderr: bool = False) -> Console:
    """A console on which the user's labels and paths stay text, and lines stay whole."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_table(
    labels: Sequence[str],
    numbers: Sequence[str],
    rows: Iterable[Sequence[str]],
    count: int,
    most: int | None = _MAX_ROWS,
) -> None:
    """Print a table's first rows, and say how many more it has.

    Args:
        labels: The headings of the columns of text, which come first.
        numbers: The headings of the other columns.
        rows: The cells of each row.
        count: How many rows there are.
        most: How many to print, or None for all.
    """
    table = Table(*labels, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in numbers:
        table.add_column(heading, justify="right")
    for row in islice(rows, most):
        table.add_row(*row)
    console = plain_console()
    console.width = 10_000  # a narrow terminal may wrap the lines, but must not cut digits off
    console.print(table)
    if most is not None and count > most:
        console.print(f"and {count - most:,} more rows")


def describe_seconds(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {whole_seconds} s" if minutes else f"{whole_seconds} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_bytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"


def describe_score(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:z.3g}"


def describe_status(status: Status, unit: str) -> str:
    parts = [f"{status.fraction:4.0%}", f"{status.finished:,}/{status.runs:,} runs"]
    if status.latest is not None:
        ends = (describe_score(each(status.latest.means)) for each in (np.nanmin, np.nanmax))
        parts.append(f"{status.latest.title} {' to '.join(dict.fromkeys(ends))}")
    if status.steps_per_second is not None:
        parts.append(f"{status.steps_per_second:,.0f} {unit}/s")
    if status.seconds_left is not None and not status.complete:
        parts.append(f"about {describe_seconds(status.seconds_left)} left")
    if status.diverged:
        parts.append(f"{status.diverged:,} diverged")
    return "  ".join(parts)


class Display:
    def __init__(self, enabled: bool, unit: str = "steps") -> None:
        self._unit = unit
        self._console = plain_console()
        self._console.quiet = not enabled
        self._live = enabled and self._console.is_terminal and not self._console.is_dumb_terminal
        columns = SpinnerColumn(), BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, refresh_per_second=4, transient=True)
        self._task = self._bar.add_task("", total=None)
        self._last_line = -float("inf")

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(message)

    def begin(self, activity: str) -> None:
        """Announce work whose length is unknown."""
        if self._live:
            self._bar.update(self._task, description=f"{activity}…")
        else:
            self.say(f"{activity}...")

    def show(self, status: Status) -> None:
        if self._live:
            self._bar.update(
                self._task,
                description=describe_status(status, self._unit),
                completed=status.fraction,
                total=1,
            )
        elif time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._last_line = time.monotonic()
            self.say(describe_status(status, self._unit))
