"""The one style of all figures."""

from typing import Any

import matplotlib
import numpy as np
import xarray

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.6,
    "axes.axisbelow": True,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,  # journals refuse the default Type 3 fonts
    "text.parse_math": False,  # a `$` in a user's label is a dollar sign
}
_OKABE_ITO = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]


def colours(results: xarray.Dataset, dimension: str) -> dict[int, Any]:
    """A colour-blind-safe colour for each position on an axis, in the order for a legend.

    Capacity and numbers get an ordered scale, on which more is darker.
    """
    labels = results[dimension].values
    if dimension == "hidden":
        size = results.parameters.mean([each for each in results.parameters.dims if each != dimension]).values
    elif labels.dtype.kind in "if":
        size = labels
    elif len(labels) <= len(_OKABE_ITO):
        return dict(enumerate(_OKABE_ITO[: len(labels)]))
    else:
        size = np.arange(len(labels))
    scale = matplotlib.colormaps["viridis"](np.linspace(0, 0.93, len(labels))[::-1])
    return dict(zip(np.argsort(size, kind="stable").tolist(), scale, strict=True))
