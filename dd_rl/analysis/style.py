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


def colours(results: xarray.Dataset, dimension: str) -> list[Any]:
    """A colour for each label, safe for colour-blind readers: an ordered scale for capacity and numbers."""
    labels = results[dimension].values
    if dimension == "hidden":
        order = results.parameters.mean(
            [each for each in results.parameters.dims if each != dimension]
        ).values
    elif labels.dtype.kind in "if":
        order = labels
    elif len(labels) <= len(_OKABE_ITO):
        return _OKABE_ITO[: len(labels)]
    else:
        order = np.arange(len(labels))
    rank = np.argsort(np.argsort(order, kind="stable"))
    return list(
        matplotlib.colormaps["plasma"](0.85 * (1 - rank / (len(labels) - 1)) if len(labels) > 1 else [0.0])
    )
