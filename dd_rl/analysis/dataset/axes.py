"""What a dataset's axes stand for."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray

from dd_rl.errors import InputError, suggestion

TIME = ("episode", "step")
_AMOUNT_OF_DATA = re.compile(r"(^|\.)(levels|transitions|buffer_size)$")
_FEWEST_FOR_A_CURVE = 3
_IN_STATISTICS = ("estimate", "mean", "low", "high", "runs", "unfinished", "value")


def sweep_of(results: xarray.Dataset) -> dict[str, Any]:
    return json.loads(results.attrs.get("sweep", "{}"))


def budget_of(sweep: Mapping[str, Any]) -> tuple[int, str]:
    """The length of each run, and its unit."""
    return next((sweep[unit], unit) for unit in ("episodes", "steps", "updates") if sweep.get(unit))


def counts_updates(results: xarray.Dataset) -> bool:
    """Whether the sweep trains on fixed data, where `step` counts updates."""
    return bool(sweep_of(results).get("updates"))


def time_axis(results: xarray.Dataset) -> str:
    """The dimension in which the sweep's budget is counted."""
    return "episode" if "episode" in results.dims else "step"


def cell_axes(results: xarray.Dataset) -> list[str]:
    """The sweep's axes but `seed`. The runs that differ only in seed make a cell."""
    return [str(each) for each in results.diverged.dims if each != "seed"]


def varying_axes(results: xarray.Dataset) -> list[str]:
    return [each for each in cell_axes(results) if results.sizes[each] > 1]


def require_axis(values: xarray.Dataset | xarray.DataArray, axis: str) -> None:
    if axis not in values.dims:
        raise InputError(f"{axis!r} is not a dimension here; {suggestion(axis, map(str, values.dims))}")


def with_free_names(results: xarray.Dataset) -> xarray.Dataset:
    """The results with any axis renamed whose name a statistic needs, such as an environment's `low`."""
    return results.rename({each: f"{each} setting" for each in _IN_STATISTICS if each in results.coords})


def is_environment(results: xarray.Dataset, axis: str | None) -> bool:
    if axis == "name":
        return "env.name" in sweep_of(results).get("grid", ())
    return axis in ("env", "env.name")


def environment_axes(results: xarray.Dataset) -> list[str]:
    return [each for each in varying_axes(results) if is_environment(results, each)]


def parts_of(results: xarray.Dataset, axes: Sequence[str]) -> Iterator[tuple[dict[str, Any], xarray.Dataset]]:
    """The results at each place on these axes, which they keep, after that place's labels."""
    for place in itertools.product(*(range(results.sizes[each]) for each in axes)):
        part = results.isel({axis: [index] for axis, index in zip(axes, place, strict=True)})
        yield {axis: part[axis].item() for axis in axes}, part


def _parameters_along(results: xarray.Dataset, axis: str) -> np.ndarray:
    return results.parameters.mean([each for each in results.parameters.dims if each != axis]).values


def lists_widths(axis: str) -> bool:
    """Whether its labels are layers' widths, such as `64x64`, for all networks or for one side."""
    return axis.rpartition(".")[2] in ("hidden", "channels")


def is_capacity(results: xarray.Dataset, axis: str) -> bool:
    """Whether it varies the network's size.

    Variants, and other settings of the network, do if each value has its own size, over a factor of two.
    """
    keys = [key for key in sweep_of(results).get("grid", {}) if key.startswith("network.")]
    may_be = lists_widths(axis) or axis == "variant" or any(f".{key}".endswith(f".{axis}") for key in keys)
    if "parameters" not in results or not may_be:
        return False
    sizes = _parameters_along(results, axis)
    return lists_widths(axis) or (len(set(sizes)) == len(sizes) and sizes.max() >= 2 * sizes.min() > 0)


def magnitudes(results: xarray.Dataset, axis: str) -> np.ndarray | None:
    """A number for each label, if they have an order: the parameters of a network, or the label itself."""
    if is_capacity(results, axis):
        return _parameters_along(results, axis)
    return results[axis].values if results[axis].dtype.kind in "iuf" else None


def order_of(results: xarray.Dataset, axis: str) -> np.ndarray:
    """The axis's positions from least to most, or as they stand if its labels have no order."""
    sizes = magnitudes(results, axis)
    return np.arange(results.sizes[axis]) if sizes is None else np.argsort(sizes, kind="stable")


def depths_of(results: xarray.Dataset, axis: str) -> np.ndarray | None:
    """Each network's number of layers, if the axis varies width and depth apart from each other.

    Where each depth has only one network, or there is only one depth, the networks are a single series.
    """
    if not lists_widths(axis):
        return None
    depths = np.array([len(str(label).split("x")) for label in results[axis].values])
    return depths if 1 < len(set(depths)) < len(depths) else None


def order_for_display(results: xarray.Dataset, axis: str) -> np.ndarray:
    """`order_of`, but with the networks of each depth together."""
    order, depths = order_of(results, axis), depths_of(results, axis)
    return order if depths is None else order[np.argsort(depths[order], kind="stable")]


class Ladder(NamedTuple):
    """Places on an axis, from least to most, that differ in one respect."""

    places: list[int]
    varies: Literal["width", "depth"] | None = None  # None if it is the whole axis
    fixed: int | str | None = None  # the depth or the width that they share


def ladders(results: xarray.Dataset, axis: str, fewest: int = _FEWEST_FOR_A_CURVE) -> list[Ladder]:
    """The whole axis; or where it mixes width and depth, the widths at each depth and the reverse."""
    order, depths = order_for_display(results, axis).tolist(), depths_of(results, axis)
    if depths is None:
        return [Ladder(order)]
    found: dict[tuple[Any, Any], list[int]] = {}
    for place in order:
        found.setdefault(("width", int(depths[place])), []).append(place)
    for place in order:
        if len(widths := set(str(results[axis].values[place]).split("x"))) == 1:
            found.setdefault(("depth", *widths), []).append(place)  # type: ignore[arg-type]
    return [Ladder(places, *key) for key, places in found.items() if len(places) >= fewest]


def in_order(results: xarray.Dataset, axis: str) -> xarray.Dataset:
    """The results with that axis running from least to most, if its labels have an order."""
    require_axis(results, axis)
    order = order_of(results, axis)
    return results if (np.diff(order) > 0).all() else results.isel({axis: order})


def size_axes(results: xarray.Dataset) -> list[str]:
    """The axes of capacity, then those of the amount of data, that are long enough for a curve."""
    long = [each for each in cell_axes(results) if results.sizes[each] >= _FEWEST_FOR_A_CURVE]
    data = [each for each in long if _AMOUNT_OF_DATA.search(each) and magnitudes(results, each) is not None]
    return [each for each in long if is_capacity(results, each)] + data
