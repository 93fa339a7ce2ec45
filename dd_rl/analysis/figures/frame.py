"""An empty figure: its grid of panels, with titles, key and caption.

For our own size and fonts the layout is worked out here, in inches, since matplotlib's layout engines double
the time to draw. Any other figure is left to them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dd_rl.analysis.dataset.wording import describe_labels
from dd_rl.analysis.figures.key import Key
from dd_rl.analysis.figures.lettering import (
    LETTER,
    LONGEST_NAME,
    fitted,
    height_of,
    inches_of,
    keep_literal,
    letter_of,
    wrapped,
)
from dd_rl.analysis.figures.place import Place, whole_figure
from dd_rl.analysis.figures.style import Palette, is_set, quiet_colour
from dd_rl.errors import InputError

_BOLD = 1.15  # times as wide
_HEIGHT, _Y_LABEL, _X_LABEL, _GAP = 2.0, 1.0, 0.5, 0.3
_NARROWEST = 0.8  # panel


def shared_title(results: xarray.Dataset) -> str:
    """The labels that all of these runs share."""
    return describe_labels(
        {
            str(axis): labels.item()
            for axis, labels in results.coords.items()
            if labels.size == 1 and axis not in ("seed", "step", "episode", "lag")
        }
    )


def column_titles(results: xarray.Dataset, axis: str | None) -> list[str]:
    if axis is None:
        return [""]
    return fitted([describe_labels({axis: label}) for label in results[axis].values], LONGEST_NAME)


@dataclass(frozen=True)
class Frame:
    title: str
    column_titles: Sequence[str]
    y_labels: Sequence[Sequence[str]]  # by row and column
    x_labels: Sequence[str]  # by column
    caption: str
    palette: Palette | None = None
    share_x: bool = True
    share_y: bool = True  # along each row
    extra_left: float = 0.0
    extra_right: float = 0.0
    extra_below: float = 0.0
    height: float | None = None  # of a panel, where its content decides that
    plain_titles: bool = False

    def build(self, place: Place) -> tuple[Figure, np.ndarray]:
        """The figure, and its panels by row and column."""
        grid = np.empty((len(self.y_labels), len(self.column_titles)), object)
        if place.axes:
            self._in_axes(place.axes, grid)
        elif place.is_usual and not self._takes_users_size(grid):
            self._by_rule(grid)
        else:
            self._by_engine(place, grid)
        figure = whole_figure(grid[0, 0])
        if not place.is_users:
            figure.set_label(" ".join(self.caption.split()))
        return figure, grid

    def _takes_users_size(self, grid: np.ndarray) -> bool:
        return grid.size == 1 and is_set("figure.figsize")

    def _usual_shape(self, grid: np.ndarray) -> tuple[int, float]:
        """How many panels stand side by side, and how wide each is. A long column flows into several."""
        rows, columns = grid.shape
        across = columns if columns > 1 or rows <= 3 else 2 if rows == 4 else 3
        return across, {1: 4.8, 2: 3.2, 3: 2.7}.get(across, 2.2)

    def _by_rule(self, grid: np.ndarray) -> None:
        (across, width), height = self._usual_shape(grid), self.height or _HEIGHT
        down = math.ceil(grid.size / across)
        apart = across != grid.shape[1] or not self.share_y or any(len(set(row)) > 1 for row in self.y_labels)
        gap = _Y_LABEL if apart else _GAP
        left = _Y_LABEL + self.extra_left
        total = left + across * width + (across - 1) * gap + _GAP + self.extra_right

        title, caption = self._wrapped_captions(total)
        titles_height = max(height_of(self._column_title(each, width)) for each in range(grid.shape[1]))
        x_labels_height = max(height_of(wrapped(each, width - 0.1)) for each in self.x_labels)
        key = Key(self.palette, total)
        above_key = 0.1 + 1.3 * height_of(title)
        top = above_key + key.height + titles_height + 0.15
        bottom = _X_LABEL + self.extra_below + x_labels_height + 0.85 * height_of(caption)
        tall = top + down * height + (down - 1) * _GAP + bottom
        figure = Figure(figsize=(total, tall), layout="none")  # type: ignore[arg-type]

        for index, (row, column) in enumerate(np.ndindex(grid.shape)):
            y, x = divmod(index, across)
            corner = left + x * (width + gap), bottom + (down - 1 - y) * (height + _GAP)
            axes = grid[row, column] = figure.add_axes(
                (corner[0] / total, corner[1] / tall, width / total, height / tall),
                **self._shared(grid, row),
            )
            lowest = index + across >= grid.size
            axes.tick_params(labelbottom=lowest, labelleft=apart or x == 0)
            self._label(grid, row, column, (width, height), row == 0, lowest, apart or x == 0)
            # Fixed places line the labels up, and spare matplotlib measuring every tick's text.
            axes.yaxis.set_label_coords(-(0.58 + self.extra_left) / width, 0.5)
            axes.xaxis.set_label_coords(0.5, -(0.27 + self.extra_below) / height)
        key.draw_at(figure, 1 - above_key / tall)
        self._caption(figure, title_at=1 - 0.1 / tall, caption_at=0.08 / tall)

    def _by_engine(self, place: Place, grid: np.ndarray) -> None:
        (rows, columns), scale = grid.shape, letter_of("axes.labelsize") / LETTER
        across, usual_width = self._usual_shape(grid)
        margin = scale * (0.6 + self.extra_left + self.extra_right)
        total, tall = place.width or margin + across * scale * (usual_width + 0.4), place.height
        if place.figure is not None:
            total, tall = place.figure.bbox.size / place.figure.dpi
        elif place.width is None and self._takes_users_size(grid):
            total, tall = matplotlib.rcParams["figure.figsize"]
        # Panels that do not fit side by side flow downwards, and each then has all of its labels.
        if columns == 1 or columns * _NARROWEST > total - margin:
            fitting = max(1, int(total / (margin + _NARROWEST)))
            across = min(fitting, rows if rows > 1 and columns > 1 else across)
        loose, down = across != columns, math.ceil(grid.size / across)
        width = max(0.5, total / across - margin if loose else (total - margin) / across)
        height = scale * self.height if self.height else np.clip(0.62 * width, 0.95, scale * _HEIGHT)
        key = Key(self.palette, total)
        if tall is None:
            titles = max(height_of(self._column_title(each, width)) for each in range(columns))
            labels = titles + 0.25 + self.extra_below + height_of(wrapped(self.x_labels[0], width / scale))
            captions = 0 if place.is_for_paper else sum(map(height_of, self._wrapped_captions(total)))
            rest = key.height + captions + labels * (down if loose and columns > 1 else 1)
            tall = down * (height + 0.1) + scale * rest
        else:
            height = max(0.5, (tall - scale * (key.height + 0.6)) / down)

        figure: Any = place.figure or Figure(figsize=(total, tall))
        if isinstance(figure, Figure) and figure.get_layout_engine() is None and not figure.axes:
            figure.set_layout_engine("constrained")
        cells = figure.add_gridspec(down, across)
        for row, column in np.ndindex(grid.shape):
            index = column * rows + row if loose else row * columns + column
            axes = grid[row, column] = figure.add_subplot(cells[index], **self._shared(grid, row))
            lowest = index + across >= grid.size or (loose and columns > 1)
            first = index % across == 0 or (loose and rows > 1)
            axes.tick_params(labelbottom=lowest, labelleft=first or not self.share_y)
            named = first or self._has_own_y_label(row, column)
            self._label(grid, row, column, (width, height), row == 0 or loose, lowest, named)
        figure.align_ylabels(grid.ravel().tolist())
        if place.is_for_paper:
            key.draw_beside(grid.ravel().tolist(), inside=False)
        else:
            # The engine would put a title and a legend above the panels on top of each other.
            key.draw_beside(grid.ravel().tolist(), inside=False, heading=self._wrapped_captions(total)[0])
            self._caption(figure, with_title=not key.is_legend)

    def _in_axes(self, given: Sequence[Axes], grid: np.ndarray) -> None:
        rows, columns = grid.shape
        if len(given) != grid.size:
            across = f", one for each of {'; '.join(self.column_titles)}" if columns > 1 else ""
            raise InputError(
                f"this figure has {rows} × {columns} panels{across}, and ax has {len(given)}; pass an Axes "
                "for each panel, or figure=, or select fewer with results.sel(...)"
            )
        for (row, column), axes in zip(np.ndindex(grid.shape), given, strict=True):
            grid[row, column] = axes
            named = column == 0 or self._has_own_y_label(row, column)
            self._label(grid, row, column, inches_of(axes), row == 0, row == rows - 1, named)
        Key(self.palette, inches_of(given[0])[0]).draw_beside(given, inside=True)

    def _shared(self, grid: np.ndarray, row: int) -> dict[str, Any]:
        return {
            "sharex": grid[0, 0] if self.share_x else None,
            "sharey": grid[row, 0] if self.share_y else None,
        }

    def _has_own_y_label(self, row: int, column: int) -> bool:
        return self.y_labels[row][column] != self.y_labels[row][column - 1]

    def _column_title(self, column: int, width: float) -> str:
        letter = letter_of("font.size") if self.plain_titles else _BOLD * letter_of("axes.titlesize")
        return wrapped(self.column_titles[column], width + 0.1, letter)

    def _label(
        self, grid: np.ndarray, row: int, column: int, inches: Sequence[float], top: bool, x: bool, y: bool
    ) -> None:
        """Give a panel of that size its title if it is at the `top`, and the labels `x` and `y` if wanted."""
        axes, letter = grid[row, column], letter_of("axes.labelsize")
        if top and self.column_titles[column]:
            font = {"fontsize": "medium", "fontweight": "normal"} if self.plain_titles else {}
            keep_literal(axes.set_title(self._column_title(column, inches[0]), **font))
        if x:
            keep_literal(axes.set_xlabel(wrapped(self.x_labels[column], inches[0] - 0.1, letter)))
        if y:
            keep_literal(axes.set_ylabel(wrapped(self.y_labels[row][column], inches[1] + 0.15, letter)))

    def _wrapped_captions(self, width: float) -> tuple[str, str]:
        scale = letter_of("font.size") / LETTER
        caption = " ".join(self.caption.split())
        return wrapped(self.title, width - 0.4, 0.1 * scale), wrapped(caption, width - 0.3, 0.062 * scale)

    def _caption(
        self,
        figure: Figure,
        title_at: float | None = None,
        caption_at: float | None = None,
        with_title: bool = True,
    ) -> None:
        title, caption = self._wrapped_captions(figure.get_figwidth())
        points = matplotlib.rcParams["font.size"]
        if title and with_title:
            keep_literal(figure.suptitle(title, y=title_at, fontsize=points * 11 / 9, fontweight="bold"))
        keep_literal(figure.supxlabel(caption, y=caption_at, fontsize=points * 8 / 9, color=quiet_colour()))


def note_empty(axes: Axes) -> None:
    axes.text(0.5, 0.5, "No values", transform=axes.transAxes, ha="center", va="center", color=quiet_colour())
