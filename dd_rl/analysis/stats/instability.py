"""Telling an interpolation peak, where the training data are fitted, from a failure to fit them."""

import numpy as np
import xarray

from dd_rl.analysis.dataset.axes import counts_updates
from dd_rl.analysis.dataset.meanings import metric_of, quantities
from dd_rl.analysis.dataset.variables import (
    measured,
)
from dd_rl.analysis.stats.interpolation import FIT_SHARE
from dd_rl.metric import quantity_of


def training_error_for(results: xarray.Dataset, variable: str) -> str | None:
    """The variable that best says how well these runs fit what they train on, if they have one.

    Args:
        results: Runs of one agent.
        variable: The error, return or loss under test. The answer is a last value if this is one.
    """
    if metric_of(results, variable).kind is None:
        return None
    candidates = quantities(results, lambda metric: metric.kind == "residual")
    # On fixed data most of the training levels' states are unseen, so their error is a held-out one.
    if not counts_updates(results):
        # Only a value agent's loss is a squared error. An actor's has either sign.
        if "softmax_entropy" not in results or measured(results, ["softmax_entropy"]):
            candidates.append("loss")
        candidates += _errors_on_training_data(results, quantity_of(variable))
    prefix = "final_" if variable.startswith("final_") else ""
    for name in (prefix + each for each in candidates):
        if name == variable:
            return None
        if name in results and results[name].notnull().any() and not (results[name] < 0).any():
            return name
    return None


def _errors_on_training_data(results: xarray.Dataset, quantity: str) -> list[str]:
    """A held-out error's own counterpart, which is measured against the same truth; or else any."""
    metrics = {quantity_of(str(name)): metric_of(results, str(name)) for name in results}
    pairs = {name: each.training for name, each in metrics.items() if each.kind == "error" and each.training}
    if quantity in pairs:
        return [pairs[quantity]]
    if quantity in pairs.values():
        return [quantity]
    # The later ones are the more specific, as a critic's own error is.
    return [pairs[name] for name in sorted(pairs, key=lambda name: -metrics[name].order)]


def is_fitted(errors: np.ndarray, point: int) -> bool:
    """Whether the training error at a point is negligible, so that a wobble in it is no failure to fit.

    Args:
        errors: The training error as `[point, seed]`. Fitting is hardest at one of its two ends.
        point: Where to look.
    """
    medians = np.median(errors, -1)
    ends = medians[[0, -1]]
    return bool(medians[point] <= FIT_SHARE * ends.max(initial=0, where=np.isfinite(ends)))
