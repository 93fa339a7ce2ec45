"""Saying which colour is which."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D

from dd_rl.analysis.figures.lettering import (
    LONGEST_NAME,
    drawable,
    fitted,
    height_of,
    keep_literal,
    letter_of,
    width_of,
    wrapped,
)
from dd_rl.analysis.figures.style import LONGEST_LEGEND, Palette

_LONGEST_TICK = 24  # letters


class Key:
    """A legend, or a colour bar where that would be too long.

    Args:
        palette: The colours and their names. With fewer than two there is no key.
        width: The inches that it may take.
    """

    def __init__(self, palette: Palette | None, width: float) -> None:
        self._width, self.height, self._is_bar = width, 0.0, False
        if palette is None or len(palette.names) < 2:
            return
        self._title, self._colours = drawable(palette.title or ""), list(palette.colours.values())
        self._is_bar, self._letter = len(palette.names) > LONGEST_LEGEND, letter_of("legend.fontsize")
        if self._is_bar:
            self._names, self.height = fitted(palette.names, _LONGEST_TICK), 0.7
            return
        room = min(3.0, max(0.7, width - 0.6))
        self._names = [wrapped(name, room, self._letter) for name in fitted(palette.names, LONGEST_NAME)]
        longest = max(map(width_of, self._names))
        rows = math.ceil(len(self._names) / max(1, int((width - 0.2) / (self._letter * (7 + longest)))))
        self._across = math.ceil(len(self._names) / rows)
        self.height = 0.08 + 0.2 * bool(palette.title) + rows * (0.04 + max(map(height_of, self._names)))

    @property
    def is_legend(self) -> bool:
        return bool(self.height) and not self._is_bar

    def draw_at(self, figure: Figure, top: float) -> None:
        """Draw it below that share of the figure's height."""
        if self.height and self._is_bar:
            height = figure.get_figheight()
            self._bar(figure, cax=figure.add_axes((0.15, top - 0.36 / height, 0.7, 0.12 / height)))
        elif self.height:
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, top), "borderaxespad": 0}
            self._legend(figure, ncols=self._across, columnspacing=1.5, **place)

    def draw_beside(self, panels: Sequence[Axes], inside: bool, heading: str = "") -> None:
        """Draw it above the panels, or `inside` the first. A legend's title starts with the `heading`."""
        figure: Any = panels[0].figure
        if self.height and self._is_bar:
            self._bar(figure, ax=list(panels), location="top", aspect=40)
        elif self.height and inside:
            self._legend(panels[0])
        elif self.height:
            self._title = f"{heading}\n{self._title}".strip()
            self._legend(figure, loc="outside upper center", ncols=self._across, columnspacing=1.2)

    def _legend(self, owner: Axes | FigureBase, **options: Any) -> None:
        lines = [Line2D([], [], color=each, linewidth=2.5) for each in self._colours]
        legend = owner.legend(lines, self._names, title=self._title, **options)
        keep_literal(legend.get_title(), *legend.texts)

    def _bar(self, figure: FigureBase, **options: Any) -> None:
        names = self._names
        scale = ScalarMappable(Normalize(-0.5, len(names) - 0.5), ListedColormap(self._colours))
        if "cax" in options:
            options["orientation"] = "horizontal"
        bar = figure.colorbar(scale, **options).ax
        bar.xaxis.tick_bottom()
        room = int(0.7 * self._width / (0.15 + self._letter * max(map(width_of, names))))
        ticks = range(0, len(names), math.ceil(len(names) / max(room, 1)))
        bar.set_xticks(ticks, [names[each] for each in ticks])
        keep_literal(
            bar.set_title(self._title, fontsize="medium", fontweight="normal", pad=4), *bar.get_xticklabels()
        )
