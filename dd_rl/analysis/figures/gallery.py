"""The figures that a sweep ends with."""

import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xarray
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave

from dd_rl.analysis.dataset.axes import counts_updates, environment_axes, parts_of, size_axes, with_free_names
from dd_rl.analysis.dataset.meanings import metric_of, quantities
from dd_rl.analysis.dataset.output import replacing
from dd_rl.analysis.dataset.states import with_states
from dd_rl.analysis.dataset.variables import (
    along_budget,
    entropy_series,
    headlines,
    lagged_series,
    measured,
    series_in,
)
from dd_rl.analysis.dataset.wording import axis_noun, describe_labels, quantity_name
from dd_rl.analysis.figures import curves
from dd_rl.analysis.figures.capacity import capacity_curves
from dd_rl.analysis.figures.correlation import association_figure
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.figures.style import styled

MAX_FIGURES = 12  # of each kind
_DOTS_PER_INCH = 200
# These have functions of their own, below.
_OUR_FIGURES = ("training", "values", "generalization", "probes")
_OUR_NAMES = re.compile(
    r"(learning_curves|overestimation|generalization|probes|churn|aggregates|improvement|profiles"
    r"|\w+_association|capacity.*|heat_map.*)"
)


@dataclass(frozen=True)
class Kind:
    """A figure, drawn once for each value of the axes that it cannot show."""

    name: str
    title: str
    draw: Callable[[xarray.Dataset], Figure]
    apart: Sequence[str]
    needs: Sequence[str] | None = None  # runs that measured none of these get no figure


class SavedFigure(NamedTuple):
    path: Path  # of the PNG
    title: str
    caption: str
    inches: float  # across


class Saved(NamedTuple):
    figures: list[SavedFigure]
    left_out: int  # past `MAX_FIGURES` of a kind


def curve_kinds(results: xarray.Dataset) -> Iterator[Kind]:
    """Learning curves, and a figure for each further group of measurements."""
    by_capacity, by_agent = Layout.of(results, by_capacity=True).others, Layout.of(results).others
    yield Kind("learning_curves", "Training", curves.learning_curves, by_capacity)
    yield Kind("overestimation", "Estimated and true values", curves.overestimation, by_agent, ["true_value"])
    draw, needs = curves.generalization_curves, series_in(results, "generalization")
    yield Kind("generalization", "Held-out and training levels", draw, by_capacity, needs)
    for name in series_in(results, None):
        series = along_budget(results, name)
        draw_one = partial(curves.curves, variable=series)
        yield Kind(_free_name(name), quantity_name(results, name), draw_one, by_agent, [series])
    declared = {metric_of(results, str(name)).figure: None for name in results}
    for figure in (each for each in declared if each is not None and each not in _OUR_FIGURES):
        name = f"{figure}_together" if figure in results else _free_name(figure)
        draw_all = partial(curves.shared_curves, figure=figure)
        yield Kind(name, figure, draw_all, by_capacity, series_in(results, figure))


def _free_name(name: str) -> str:
    return f"own_{name}_curves" if _OUR_NAMES.fullmatch(name) else name


def capacity_kinds(results: xarray.Dataset) -> Iterator[Kind]:
    """The curves along each axis of capacity or of the amount of data."""
    for number, along in enumerate(size_axes(results)):
        name, draw = f"capacity_{along}" if number else "capacity", partial(capacity_curves, along=along)
        yield Kind(
            name,
            f"How runs end, by {axis_noun(results, along)}",
            draw,
            Layout.of(results, without=[along]).others,
        )


def _compared_with(results: xarray.Dataset, target: str) -> list[str]:
    """The measured variables to draw against `target`. Kinds of churn go together, so the last will do."""
    names = measured(results, quantities(results, lambda metric: target in metric.compared_with))
    lagged = lagged_series(results)
    return [name for name in names if name not in lagged] + [name for name in names if name in lagged][-1:]


def _against_probes(results: xarray.Dataset, target: str) -> Figure:
    names = _compared_with(results, target)
    if target == "entropy":
        return association_figure(results, names, entropy_series(results))
    entropy = [] if counts_updates(results) else [entropy_series(results)]
    return association_figure(results, entropy + names, target)


def _association_kinds(results: xarray.Dataset) -> Iterator[Kind]:
    # Pooling agents or environments would only show that they differ.
    apart = ["agent"] * (results.sizes.get("agent", 1) > 1) + environment_axes(results)
    targets = {target for name in results for target in metric_of(results, str(name)).compared_with}
    for target in measured(results, sorted(targets)):
        metric, name = metric_of(results, target), target
        title = "late entropy" if target == "entropy" else metric.title[:1].lower() + metric.title[1:]
        if metric.figure == "generalization" and metric.headline and metric.kind == "return":
            name = "held_out"
        needs = quantities(results, lambda each: target in each.compared_with)  # noqa: B023 (called at once)
        draw = partial(_against_probes, target=target)
        yield Kind(f"{name}_association", f"What {title} goes with", draw, apart, needs)


def probe_kinds(results: xarray.Dataset) -> Iterator[Kind]:
    """The probes over training, and what goes with them."""
    apart = Layout.of(results, by_capacity=True).others
    yield Kind("probes", "Probes over training", curves.probe_curves, apart, series_in(results, "probes"))
    yield Kind("churn", "Churn against lag", curves.churn_curves, apart, lagged_series(results))
    if results.finished.any():
        yield from _association_kinds(results)


def usual_kinds(results: xarray.Dataset) -> list[Kind]:
    held_out = measured(results, [*series_in(results, "generalization"), *headlines(results)])
    along_size = capacity_kinds(results) if held_out else ()
    return [*curve_kinds(results), *probe_kinds(results), *along_size]


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as picture, replacing(path.with_suffix(".pdf")) as document:
        _write(figure, picture, document)


def _write(figure: Figure, picture: Path | BinaryIO, document: Path | BinaryIO) -> None:
    figure.set_dpi(_DOTS_PER_INCH)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.array(canvas.buffer_rgba())
    # Compressing frees the interpreter, so it costs no time beside the PDF.
    with ThreadPoolExecutor(1) as pool:
        options: dict[str, Any] = {"format": "png", "dpi": _DOTS_PER_INCH}
        compressed = pool.submit(imsave, picture, pixels, pil_kwargs={"compress_level": 3}, **options)
        figure.savefig(document, format="pdf", dpi=_DOTS_PER_INCH)
        compressed.result()


@styled
def rehearse() -> None:
    """Draw a small figure into memory, so that the first real one waits for no import, font or cache."""
    figure = Figure(figsize=(1, 1))
    figure.add_subplot(title="0").fill_between([0, 1], [0, 1])
    _write(figure, io.BytesIO(), io.BytesIO())


def save_kinds(results: xarray.Dataset, kinds: Iterable[Kind], folder: Path) -> Saved:
    saved: list[SavedFigure] = []
    left_out = 0
    for kind in kinds:
        if kind.needs is not None and not measured(results, kind.needs):
            continue
        limit = len(saved) + MAX_FIGURES
        for number, (labels, part) in enumerate(parts_of(results, kind.apart), 1):
            if len(saved) == limit:
                left_out += math.prod(results.sizes[each] for each in kind.apart) - number + 1
                break
            if kind.needs is None or measured(part, kind.needs):
                name = "-".join([kind.name, *map(str, [number, *labels.values()] if labels else [])])
                name = re.sub(r"[^\w.+-]+", "_", name).encode()[:100].decode(errors="ignore")
                figure, path = kind.draw(part), folder / f"{name}.png"
                _save(figure, path)
                title = f"{kind.title}: {describe_labels(labels)}" if labels else kind.title
                saved.append(SavedFigure(path, title, figure.get_supxlabel(), figure.get_figwidth()))
    return Saved(saved, left_out)


def save_figures(results: xarray.Dataset, folder: str | PathLike[str]) -> tuple[list[Path], int]:
    """Write each kind of figure as PNG and PDF, once for each value of the axes that it cannot show.

    Returns the PNG files, and how many past `MAX_FIGURES` of a kind were left out.

    Args:
        results: A sweep's results, or any selection of their runs.
        folder: Where the files go. It is made if need be.
    """
    results = with_states(with_free_names(results))
    saved = save_kinds(results, usual_kinds(results), Path(folder))
    return [figure.path for figure in saved.figures], saved.left_out
