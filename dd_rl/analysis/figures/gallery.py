"""The figures that a sweep ends with."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import xarray
from matplotlib.figure import Figure

from dd_rl.analysis.dataset import variables
from dd_rl.analysis.dataset.axes import counts_updates, environment_axes, parts_of, size_axes, with_free_names
from dd_rl.analysis.dataset.output import replacing
from dd_rl.analysis.dataset.states import with_states
from dd_rl.analysis.dataset.variables import CHURN, entropy_series, measured
from dd_rl.analysis.dataset.wording import describe_labels
from dd_rl.analysis.figures import curves
from dd_rl.analysis.figures.capacity import capacity_curves
from dd_rl.analysis.figures.correlation import association_figure
from dd_rl.analysis.figures.layout import Layout
from dd_rl.analysis.figures.style import styled

MAX_FIGURES = 12  # of each kind
_DOTS_PER_INCH = 200
_SHARPNESS = ["sharpness", "relative_sharpness"]
_BESIDE_ENTROPY = [*_SHARPNESS, "dormant_fraction", "effective_rank"]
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
    needs: Sequence[str] = ()  # runs that measured none of these get no figure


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
    draw = curves.generalization_curves
    yield Kind("generalization", "Held-out and training levels", draw, by_capacity, variables.GENERALIZATION)
    for series in variables.other_series(results):
        title = variables.quantity_of(series)
        name = f"own_{title}_curves" if _OUR_NAMES.fullmatch(title) else title
        yield Kind(name, title, partial(curves.curves, variable=series), by_agent, [series])


def capacity_kinds(results: xarray.Dataset) -> Iterator[Kind]:
    """The curves along each axis of capacity or of the amount of data."""
    for number, along in enumerate(size_axes(results)):
        name, draw = f"capacity_{along}" if number else "capacity", partial(capacity_curves, along=along)
        yield Kind(name, f"How runs end, along {along}", draw, Layout.of(results, without=[along]).others)


def _entropy_against_probes(results: xarray.Dataset) -> Figure:
    churn = measured(results, ["policy_churn", *CHURN])[:1]
    return association_figure(results, measured(results, _BESIDE_ENTROPY) + churn, entropy_series(results))


def _held_out_against_probes(results: xarray.Dataset) -> Figure:
    entropy = [] if counts_updates(results) else [entropy_series(results)]
    return association_figure(results, entropy + measured(results, _SHARPNESS), "test_return")


def probe_kinds(results: xarray.Dataset) -> Iterator[Kind]:
    apart = Layout.of(results, by_capacity=True).others
    yield Kind("probes", "Probes over training", curves.probe_curves, apart, variables.PROBES)
    yield Kind("churn", "Churn against lag", curves.churn_curves, apart, CHURN)
    # Pooling agents or environments would only show that they differ.
    apart = ["agent"] * (results.sizes.get("agent", 1) > 1) + environment_axes(results)
    if results.finished.any() and not counts_updates(results):
        title = "What late entropy goes with"
        yield Kind("entropy_association", title, _entropy_against_probes, apart, [*_BESIDE_ENTROPY, *CHURN])
    if results.finished.any() and measured(results, ["test_return"]):
        title = "What held-out return goes with"
        yield Kind("held_out_association", title, _held_out_against_probes, apart, _SHARPNESS)


def usual_kinds(results: xarray.Dataset) -> list[Kind]:
    along_size = capacity_kinds(results) if measured(results, variables.GENERALIZATION) else ()
    return [*curve_kinds(results), *probe_kinds(results), *along_size]


@styled
def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=_DOTS_PER_INCH, pil_kwargs={"compress_level": 3})
    with replacing(path.with_suffix(".pdf")) as partial:
        figure.savefig(partial, dpi=_DOTS_PER_INCH)


def save_kinds(results: xarray.Dataset, kinds: Iterable[Kind], folder: Path) -> Saved:
    saved: list[SavedFigure] = []
    left_out = 0
    for kind in kinds:
        if kind.needs and not measured(results, kind.needs):
            continue
        limit = len(saved) + MAX_FIGURES
        for number, (labels, part) in enumerate(parts_of(results, kind.apart), 1):
            if len(saved) == limit:
                left_out += math.prod(results.sizes[each] for each in kind.apart) - number + 1
                break
            if not kind.needs or measured(part, kind.needs):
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
    """
    results = with_states(with_free_names(results))
    saved = save_kinds(results, usual_kinds(results), Path(folder))
    return [figure.path for figure in saved.figures], saved.left_out
