"""Learning curves, with 95% intervals over seeds."""

import itertools
import math
import re
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from dd_rl.analysis.statistics import mean_interval, series_of, time_axis, windowed
from dd_rl.analysis.style import STYLE, colours

MAX_FIGURES = 12
_POINTS, _MAX_COLUMNS = 100, 4
_LABELS = {
    "entropy": "Policy entropy (nats)",
    "softmax_entropy": "Entropy of softmax(Q / τ) (nats)",
    "return": "Return",
}
_AGENTS = {"a2c": "A2C", "dqn": "DQN", "double_dqn": "Double DQN"}


def _varying(results: xarray.Dataset) -> list[str]:
    return [str(each) for each in results.diverged.dims if each != "seed" and results.sizes[each] > 1]


def _roles(results: xarray.Dataset) -> tuple[str, str | None]:
    """The axes shown by colour and by column. Capacity gets the colours if it varies."""
    varying = _varying(results)
    candidates = [each for each in varying if each != "env"]
    colour = "hidden" if "hidden" in varying else (candidates or ["agent"])[-1]
    columns = [each for each in varying if each != colour and results.sizes[each] <= _MAX_COLUMNS]
    return colour, next(iter(columns), None)


def _name(dimension: str, label: Any) -> str:
    if dimension == "agent":
        return _AGENTS.get(str(label), str(label))
    if dimension == "hidden":
        return str(label).replace("x", "×")
    return str(label)


def learning_curves(results: xarray.Dataset, window: int | None = None) -> Figure:
    """Entropy and return against time. At most two axes besides `seed` may vary: select from the rest.

    Each run is first averaged over windows of `window` points; by default, a hundredth of the run.
    """
    if "agent" not in results.dims:
        results = results.expand_dims("agent")
    colour, column = _roles(results)
    if others := [each for each in _varying(results) if each not in (colour, column)]:
        raise ValueError(f"select one value of {', '.join(others)} first, with results.sel(...)")
    time = time_axis(results)
    window = window or math.ceil(results.sizes[time] / _POINTS)
    panels = (
        [results.isel({column: [index]}) for index in range(results.sizes[column])] if column else [results]
    )
    palette = colours(results, colour)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(max(6.0, 3.4 * len(panels)), 6.0), layout="constrained")
        grid = figure.subplots(
            2, len(panels), sharex=True, sharey=False if column == "env" else "row", squeeze=False
        )
        for panel, (top, bottom) in zip(panels, grid.T, strict=True):
            # An ε-greedy policy's entropy only follows ε, so value agents show their softmax's.
            by_softmax = bool(
                panel.final_softmax_entropy.notnull()
                .any([each for each in panel.diverged.dims if each != "agent"])
                .all()
            )
            for axes, quantity in ((top, "softmax_entropy" if by_softmax else "entropy"), (bottom, "return")):
                _draw(axes, windowed(series_of(panel, quantity), window), colour, palette)
                axes.set_ylabel(_LABELS[quantity])
                axes.tick_params(labelleft=True)
            top.set_title(_title(panel, colour))
            bottom.set_xlabel("Episode" if time == "episode" else "Environment step")
        for top in grid[0]:
            top.set_ylim(bottom=max(0, top.get_ylim()[0]) if top.dataLim.y1 > 0 else None)
        grid[0, 0].set_xlim(0, results[time].values[-1])
        grid[0, 0].xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        if results[time].values[-1] >= 10_000:
            grid[0, 0].xaxis.set_major_formatter(EngFormatter(sep=""))
        handles = [Line2D([], [], color=each, linewidth=2.5) for each in palette.values()]
        names = [_name(colour, label) for label in results[colour].values[list(palette)]]
        title = {"hidden": "Hidden layers", "agent": None}.get(colour, colour)
        figure.legend(
            handles, names, title=title, loc="outside upper center", ncols=min(len(names), 2 + len(panels))
        )
        figure.supxlabel(_caption(results, time, window), fontsize=8, color="#555555")
    return figure


def _draw(axes: Axes, series: xarray.DataArray, colour: str, palette: dict[int, Any]) -> None:
    time = series.dims[-1]
    interval = mean_interval(series)
    for index, each in palette.items():
        mean, low, high = (
            interval[name].isel({colour: index}).values.ravel() for name in ("mean", "low", "high")
        )
        known = ~np.isnan(mean)
        points = series[time].values[known]
        axes.fill_between(points, low[known], high[known], color=each, alpha=0.14, linewidth=0)
        axes.plot(points, mean[known], color=each, marker="o" if known.sum() < 3 else None)


def _title(panel: xarray.Dataset, colour: str) -> str:
    fixed = {
        str(name): coordinate.item()
        for name, coordinate in panel.coords.items()
        if coordinate.size == 1 and name not in (colour, "seed", "step", "episode")
    }
    parts = [
        _name(name, label) if name in ("agent", "env", "variant", "hidden") else f"{name} = {label}"
        for name, label in fixed.items()
    ]
    return "\n".join(", ".join(parts[start : start + 2]) for start in range(0, len(parts), 2))


def _caption(results: xarray.Dataset, time: str, window: int) -> str:
    seeds = results.sizes["seed"]
    text = f"Mean of {seeds:,} seeds with its 95% interval" if seeds > 1 else "One seed"
    if window > 1:
        text += f", in windows of {window:,} {'episodes' if time == 'episode' else 'measurements'}"
    if diverged := int(results.diverged.sum()):
        text += f".\n{diverged:,} of {results.diverged.size:,} runs diverged; "
        text += "a curve stops where its first seed does"
    return f"{text}."


def save_figures(results: xarray.Dataset, folder: Path) -> tuple[list[Path], int]:
    """Write the learning curves as PNG and PDF: one figure for each value of any further axes.

    Returns the PNG files, and how many figures past `MAX_FIGURES` were left out.
    """
    folder.mkdir(exist_ok=True)
    others = [each for each in _varying(results) if each not in _roles(results)]
    places = itertools.product(*(range(results.sizes[each]) for each in others))
    written: list[Path] = []
    for number, place in enumerate(itertools.islice(places, MAX_FIGURES), 1):
        part = results.isel(dict(zip(others, place, strict=True)))
        labels = re.sub(r"[^\w.+-]+", "_", "-".join(str(part[each].item()) for each in others))[:80]
        name = f"learning_curves-{number}-{labels}" if others else "learning_curves"
        figure = learning_curves(part)
        with matplotlib.rc_context(STYLE):
            figure.savefig(folder / f"{name}.png", dpi=200)
            figure.set_layout_engine("none")  # it is laid out, and doing so again is half the cost
            figure.savefig(folder / f"{name}.pdf")
        written.append(folder / f"{name}.png")
    return written, math.prod(results.sizes[each] for each in others) - len(written)
