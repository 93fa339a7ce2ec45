"""Where a figure is drawn: in the user's axes, in the user's figure, or in a new one of some size."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure, FigureBase

from dd_rl.analysis.figures.style import FOR_PRINT, STYLE, TRUETYPE, has_own_sizes, unless_set
from dd_rl.errors import InputError

AxesOption = Axes | Sequence[Axes] | np.ndarray | None
SizeOption = Literal["column", "page"] | float | tuple[float, float] | None

_WIDTHS = {"column": 3.25, "page": 6.75}  # inches, as in a two-column conference paper
_INCHES = 1, 100


@dataclass(frozen=True)
class Place:
    """At most one of `axes`, `figure` and `width` is set."""

    axes: Sequence[Axes] = ()
    figure: Any = None  # or a SubFigure
    width: float | None = None
    height: float | None = None
    own_sizes: bool = False  # whether the user's style says how large text is

    @property
    def is_users(self) -> bool:
        return bool(self.axes) or self.figure is not None

    @property
    def is_for_paper(self) -> bool:
        """A paper has its own captions, so these figures carry no title or caption."""
        return self.is_users or self.width is not None

    @property
    def is_usual(self) -> bool:
        """Whether the figure has our size and our sizes of text, so that its layout is known in advance."""
        return not (self.is_for_paper or self.own_sizes)

    def takes_one_row(self, columns: int) -> bool:
        """Whether the user gave one `Axes` for each column, and so wants only the main row."""
        return len(self.axes) == columns


@contextmanager
def placed(ax: AxesOption, figure: FigureBase | None, size: SizeOption) -> Iterator[Place]:
    """Check a figure's options, and apply our style wherever the user's leaves room for it."""
    given = [name for name, value in (("ax", ax), ("figure", figure), ("size", size)) if value is not None]
    if len(given) > 1:
        raise InputError(f"give only one of ax, figure and size, not {' and '.join(given)}")
    if figure is not None and not isinstance(figure, FigureBase):
        raise InputError(f"figure should be a matplotlib Figure or SubFigure, not {figure!r:.60}")
    place = Place(_as_axes(ax), figure, *_as_inches(size), has_own_sizes())
    style = {} if place.is_users else STYLE | FOR_PRINT if place.width else STYLE
    with matplotlib.rc_context(unless_set(style)):
        yield place


def _as_axes(ax: AxesOption) -> list[Axes]:
    if ax is None:
        return []
    found = list(np.asarray(ax, object).flat)
    if not found or not all(isinstance(each, Axes) for each in found):
        advice = "; pass it as figure=" if isinstance(ax, FigureBase) else ""
        raise InputError(f"ax should be a matplotlib Axes, or several, not {ax!r:.60}{advice}")
    return found


def _as_inches(size: Any) -> tuple[float | None, float | None]:
    if size is None:
        return None, None
    if isinstance(size, str) and size in _WIDTHS:
        return _WIDTHS[size], None
    sides = list(size) if isinstance(size, tuple | list) and len(size) == 2 else [size]
    least, most = _INCHES
    if not all(
        isinstance(each, Real) and math.isfinite(each) and least <= float(each) <= most for each in sides
    ):
        raise InputError(
            f'size should be "column", "page", a width, or (width, height), in inches from {least} to '
            f"{most}; it is {size!r:.60}"
        )
    return sides[0], sides[1] if len(sides) == 2 else None


def whole_figure(part: Axes | FigureBase) -> Figure:
    """The figure that holds this part. From now on it saves with TrueType fonts."""
    figure: Any = part.figure.figure  # type: ignore[union-attr]
    # matplotlib reads the type of font from its global settings when it saves, long after we have drawn.
    figure.savefig = partial(_save_with_truetype, figure)
    return figure


def _save_with_truetype(figure: Figure, fname: Any, **options: Any) -> None:
    # `PdfPages` writes its fonts when it closes, and they must be of the type that the text was written for.
    with matplotlib.rc_context({} if isinstance(fname, PdfPages) else TRUETYPE):
        type(figure).savefig(figure, fname, **options)
