"""The figures that a sweep ends with."""

import itertools
import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib
import xarray
from matplotlib.figure import Figure

from dd_rl.analysis.figures import curves, learning_curves, overestimation
from dd_rl.analysis.layout import Layout
from dd_rl.analysis.style import STYLE

MAX_FIGURES = 12  # of each kind
_USUAL = {"mean_return", "entropy", "softmax_entropy", "loss", "mean_value", "eval_return", "true_value"}


def _kinds(results: xarray.Dataset) -> dict[str, Callable[[xarray.Dataset], Figure]]:
    """Learning curves; overestimation, if evaluated; and whatever an environment, agent or probe added."""
    kinds: dict[str, Callable[[xarray.Dataset], Figure]] = {"learning_curves": learning_curves}
    if "true_value" in results:
        kinds["overestimation"] = overestimation
    for name in map(str, results.data_vars):
        if "step" in results[name].dims and name not in _USUAL:
            kinds[name] = partial(
                curves, variable=f"episode_{name}" if f"episode_{name}" in results else name
            )
    return kinds


def save_figures(results: xarray.Dataset, folder: Path) -> tuple[list[Path], int]:
    """Write each kind of figure as PNG and PDF, once for each value of the axes that it cannot show.

    Returns the PNG files, and how many past `MAX_FIGURES` of a kind were left out.
    """
    folder.mkdir(exist_ok=True)
    written: list[Path] = []
    wanted = 0
    for kind, draw in _kinds(results).items():
        others = Layout.of(results, by_capacity=draw is learning_curves).others
        wanted += math.prod(results.sizes[each] for each in others)
        places = itertools.product(*(range(results.sizes[each]) for each in others))
        for number, place in enumerate(itertools.islice(places, MAX_FIGURES), 1):
            part = results.isel({axis: [index] for axis, index in zip(others, place, strict=True)})
            labels = "-".join(str(part[each].item()) for each in others)
            name = re.sub(r"[^\w.+-]+", "_", f"{kind}-{number}-{labels}" if others else kind)[:100]
            figure = draw(part)
            with matplotlib.rc_context(STYLE):
                figure.savefig(folder / f"{name}.png", dpi=200)
                figure.set_layout_engine("none")  # it is laid out, and doing so again is half the cost
                figure.savefig(folder / f"{name}.pdf")
            written.append(folder / f"{name}.png")
    return written, wanted - len(written)
