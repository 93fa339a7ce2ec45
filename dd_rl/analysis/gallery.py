"""The figures that a sweep ends with."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import xarray
from matplotlib.figure import Figure

from dd_rl.analysis import figures, variables
from dd_rl.analysis.axes import counts_updates, is_environment, size_axes, varying_axes
from dd_rl.analysis.capacity import capacity_curves
from dd_rl.analysis.correlation_figure import association_figure
from dd_rl.analysis.layout import Layout
from dd_rl.analysis.style import styled
from dd_rl.analysis.variables import along_budget, measured

MAX_FIGURES = 12  # of each kind
DOTS_PER_INCH = 200


@dataclass(frozen=True)
class Kind:
    """A figure, drawn once for each value of the axes that it cannot show."""

    name: str
    draw: Callable[[xarray.Dataset], Figure]
    apart: Sequence[str]
    needs: Sequence[str] = ()  # runs that measured none of these get no figure


def _entropy_against_probes(results: xarray.Dataset) -> Figure:
    churn = measured(results, ["policy_churn", "greedy_churn", *variables.CHURN])[:1]
    probes = measured(results, ["sharpness", "relative_sharpness", "dormant_fraction", "effective_rank"])
    return association_figure(results, probes + churn, _entropy(results))


def _held_out_against_probes(results: xarray.Dataset) -> Figure:
    entropy = [] if counts_updates(results) else [_entropy(results)]
    return association_figure(results, entropy + measured(results, _SHARPNESS), "test_return")


def _entropy(results: xarray.Dataset) -> str:
    return along_budget(results, variables.telling_entropy(results))


_SHARPNESS = ("sharpness", "relative_sharpness")


def capacity_kinds(results: xarray.Dataset) -> Iterator[Kind]:
    """The curves along each axis of capacity or of the amount of data."""
    for number, along in enumerate(size_axes(results)):
        apart = Layout.of(results, without=[along]).others
        yield Kind(
            f"capacity_{along}" if number else "capacity", partial(capacity_curves, along=along), apart
        )


def usual_kinds(results: xarray.Dataset) -> Iterator[Kind]:
    """Learning curves, and a figure for each further group of measurements."""
    by_capacity, by_agent = Layout.of(results, by_capacity=True).others, Layout.of(results).others
    # Pooling these would only show that they differ.
    unlike = [each for each in varying_axes(results) if each == "agent" or is_environment(results, each)]
    yield Kind("learning_curves", figures.learning_curves, by_capacity)
    yield Kind("overestimation", figures.overestimation, by_agent, ["true_value"])
    yield Kind("generalization", figures.generalization_curves, by_capacity, variables.GENERALIZATION)
    if measured(results, variables.GENERALIZATION):
        yield from capacity_kinds(results)
    yield Kind("probes", figures.probe_curves, by_capacity, variables.PROBES)
    yield Kind("churn", figures.churn_curves, by_capacity, variables.CHURN)
    if results.finished.any():
        explaining = [*_SHARPNESS, "dormant_fraction", "effective_rank", *variables.CHURN]
        if not counts_updates(results):
            yield Kind("entropy_association", _entropy_against_probes, unlike, explaining)
        if measured(results, ["test_return"]):
            yield Kind("held_out_association", _held_out_against_probes, unlike, _SHARPNESS)
    for name in variables.other_series(results):
        yield Kind(variables.quantity_of(name), partial(figures.curves, variable=name), by_agent, [name])


@styled
def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=DOTS_PER_INCH, pil_kwargs={"compress_level": 3})
    figure.savefig(path.with_suffix(".pdf"), dpi=DOTS_PER_INCH)


def save_kind(results: xarray.Dataset, kind: Kind, folder: Path) -> tuple[list[Path], int]:
    """Write it as PNG and PDF. Returns the PNG files, and how many past `MAX_FIGURES` were left out."""
    if kind.needs and not measured(results, kind.needs):
        return [], 0
    sizes = [results.sizes[each] for each in kind.apart]
    written: list[Path] = []
    for number, place in enumerate(itertools.product(*map(range, sizes)), 1):
        if len(written) == MAX_FIGURES:
            return written, math.prod(sizes) - number + 1
        part = results.isel({axis: [index] for axis, index in zip(kind.apart, place, strict=True)})
        if not kind.needs or measured(part, kind.needs):
            labels = "-".join(str(part[each].item()) for each in kind.apart)
            name = re.sub(r"[^\w.+-]+", "_", f"{kind.name}-{number}-{labels}" if labels else kind.name)
            written.append(folder / f"{name.encode()[:100].decode(errors='ignore')}.png")
            _save(kind.draw(part), written[-1])
    return written, 0


def save_figures(results: xarray.Dataset, folder: str | PathLike[str]) -> tuple[list[Path], int]:
    """Write each kind of figure as PNG and PDF, once for each value of the axes that it cannot show.

    Returns the PNG files, and how many past `MAX_FIGURES` of a kind were left out.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)
    saved = [save_kind(results, kind, Path(folder)) for kind in usual_kinds(results)]
    return [path for paths, _ in saved for path in paths], sum(left_out for _, left_out in saved)
