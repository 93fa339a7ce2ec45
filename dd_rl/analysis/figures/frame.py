"""An empty figure: its grid of panels, with titles, key and caption.

Sizes are worked out here, in inches, since matplotlib's layout engines double the time to draw.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dd_rl.analysis.dataset.wording import describe_labels
from dd_rl.analysis.figures.lettering import LETTER, drawable, fitted, width_of, wrapped
from dd_rl.analysis.figures.style import GREY, Palette

_BOLD_LETTER, _LINE = 0.092, 0.17
_HEIGHT, _Y_LABEL, _X_LABEL, _GAP = 2.0, 1.0, 0.5, 0.3
_LONGEST_LEGEND = 12
_LONGEST_NAME, _LONGEST_TICK = 100, 24  # letters


def _height_of(text: str) -> float:
    return _LINE * len(text.splitlines())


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
    return fitted([describe_labels({axis: label}) for label in results[axis].values], _LONGEST_NAME)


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
    height: float = _HEIGHT
    plain_titles: bool = False

    def build(self) -> tuple[Figure, np.ndarray]:
        """The figure, and its panels by row and column. A long single column flows into several."""
        rows, columns = len(self.y_labels), len(self.column_titles)
        across = columns if columns > 1 or rows <= 3 else 2 if rows == 4 else 3
        down = math.ceil(rows * columns / across)
        apart = across != columns or not self.share_y or any(len(set(row)) > 1 for row in self.y_labels)
        gap = _Y_LABEL if apart else _GAP
        width = {1: 4.8, 2: 3.2, 3: 2.7}.get(across, 2.2)
        left = _Y_LABEL + self.extra_left
        total = left + across * width + (across - 1) * gap + _GAP + self.extra_right

        figure = Figure(figsize=(total, 1))
        title, caption = (
            wrapped(self.title, total - 0.4, 0.1),
            wrapped(" ".join(self.caption.split()), total - 0.3, 0.062),
        )
        titles = [
            wrapped(each, width + 0.1, LETTER if self.plain_titles else _BOLD_LETTER)
            for each in self.column_titles
        ]
        x_labels = [wrapped(each, width) for each in self.x_labels]
        key = _Key(self.palette, total)
        above_key = 0.1 + 1.3 * _height_of(title)
        top = above_key + key.height + max(map(_height_of, titles)) + 0.15
        bottom = _X_LABEL + self.extra_below + max(map(_height_of, x_labels)) + 0.85 * _height_of(caption)
        tall = top + down * self.height + (down - 1) * _GAP + bottom
        figure.set_figheight(tall)

        grid = np.empty((rows, columns), object)
        for index, (row, column) in enumerate(np.ndindex(grid.shape)):
            y, x = divmod(index, across)
            corner = left + x * (width + gap), bottom + (down - 1 - y) * (self.height + _GAP)
            axes = grid[row, column] = figure.add_axes(
                (corner[0] / total, corner[1] / tall, width / total, self.height / tall),
                sharex=grid[0, 0] if self.share_x else None,
                sharey=grid[row, 0] if self.share_y else None,
            )
            lowest = index + across >= grid.size
            axes.tick_params(labelbottom=lowest, labelleft=apart or x == 0)
            if lowest:
                axes.set_xlabel(x_labels[column])
            if apart or x == 0:
                axes.set_ylabel(wrapped(self.y_labels[row][column], self.height + 0.15))
            # Fixed places line the labels up, and spare matplotlib measuring every tick's text.
            axes.yaxis.set_label_coords(-(0.58 + self.extra_left) / width, 0.5)
            axes.xaxis.set_label_coords(0.5, -(0.27 + self.extra_below) / self.height)
            if row == 0:
                axes.set_title(
                    titles[column], {"fontsize": 9, "fontweight": "normal"} if self.plain_titles else {}
                )
        if title:
            figure.suptitle(title, y=1 - 0.1 / tall, fontsize=11, fontweight="bold")
        key.draw(figure, 1 - above_key / tall)
        figure.supxlabel(caption, y=0.08 / tall, fontsize=8, color=GREY)
        return figure, grid


class _Key:
    """A legend, or a colour bar where that would be too long."""

    def __init__(self, palette: Palette | None, width: float) -> None:
        self._palette, self.height = palette, 0.0
        if palette is None:
            return
        self._title = drawable(palette.title or "")
        if len(palette.names) > _LONGEST_LEGEND:
            self._names, self.height = fitted(palette.names, _LONGEST_TICK), 0.7
        elif len(palette.names) > 1:
            self._names = [wrapped(name, 3.0) for name in fitted(palette.names, _LONGEST_NAME)]
            longest = max(map(width_of, self._names))
            rows = math.ceil(len(self._names) / max(1, int((width - 0.2) / (0.6 + LETTER * longest))))
            self._across = math.ceil(len(self._names) / rows)
            row_height = 0.04 + max(map(_height_of, self._names))
            self.height = 0.08 + 0.2 * bool(palette.title) + rows * row_height

    def draw(self, figure: Figure, top: float) -> None:
        if not (self._palette and self.height):
            return
        colours = list(self._palette.colours.values())
        if len(colours) <= _LONGEST_LEGEND:
            figure.legend(
                [Line2D([], [], color=each, linewidth=2.5) for each in colours],
                self._names,
                title=self._title,
                loc="upper center",
                bbox_to_anchor=(0.5, top),
                borderaxespad=0,
                columnspacing=1.5,
                ncols=self._across,
            )
            return
        width, height = figure.get_size_inches()
        bar = figure.add_axes((0.15, top - 0.36 / height, 0.7, 0.12 / height))
        scale = ScalarMappable(Normalize(-0.5, len(colours) - 0.5), ListedColormap(colours))
        figure.colorbar(scale, cax=bar, orientation="horizontal")
        names = self._names
        room = int(0.7 * width / (0.15 + LETTER * max(map(width_of, names))))
        ticks = range(0, len(names), math.ceil(len(names) / max(room, 1)))
        bar.set_xticks(ticks, [names[each] for each in ticks])
        bar.set_title(self._title, fontsize=9, fontweight="normal", pad=4)


def note_empty(axes: Axes) -> None:
    axes.text(0.5, 0.5, "No values", transform=axes.transAxes, ha="center", va="center", color=GREY)
