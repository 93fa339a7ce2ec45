"""Whether one quantity of a run goes with another."""

import numpy as np
import xarray

from dd_rl.analysis.dataset.states import unfinished, with_states
from dd_rl.analysis.stats.resampling import bootstrap, ranks
from dd_rl.analysis.stats.runs import outcome

_FEWEST_SEEDS = 5  # with fewer, many resamples hold one seed alone


def association(
    results: xarray.Dataset, x: str, y: str, *, level: float = 0.95, resamples: int = 1000
) -> xarray.Dataset:
    """Spearman's correlation between two variables over runs: its `estimate`, from `low` to `high`.

    Along `scope`, `pooled` ranks all runs together, and `within` ranks each among its own cell's seeds,
    so that no setting can explain it. A series counts as its mean over the run's last tenth.
    The interval resamples seeds, each with all of its runs. `runs` counts those that have both values.

    Args:
        results: A sweep's results, or any selection of their runs.
        x: The name of one variable.
        y: The name of the other.
        level: The interval's confidence.
        resamples: How many times the bootstrap draws the seeds.
    """
    results = with_states(results)
    first, second = xarray.broadcast(outcome(results, x), outcome(results, y))
    seeds = results.sizes["seed"]
    pair = np.stack([each.transpose(..., "seed").values.reshape(-1, seeds) for each in (first, second)])
    known = np.isfinite(pair).all(0)
    values = np.where(known, pair, np.nan).reshape(1, -1, seeds)

    def correlations(drawn: np.ndarray) -> np.ndarray:
        cells = drawn.reshape(*drawn.shape[:-2], 2, -1, seeds)
        pooled = cells.reshape(*drawn.shape[:-2], 2, 1, -1)
        return np.stack([_correlation(pooled), _correlation(cells)], -1)

    estimate, low, high = bootstrap(values, correlations, level, resamples, stratified=False)[:, 0]
    enough = known.any(0).sum() >= _FEWEST_SEEDS
    return xarray.Dataset(
        {
            "estimate": ("scope", estimate),
            "low": ("scope", np.where(enough, low.clip(-1, 1), np.nan)),
            "high": ("scope", np.where(enough, high.clip(-1, 1), np.nan)),
            "runs": known.sum(),
            "diverged": int(results.diverged.sum()),
            "unfinished": int(unfinished(results).sum()),
        },
        {"scope": ["pooled", "within"]},
    )


def _correlation(values: np.ndarray) -> np.ndarray:
    """Of [..., (x, y), group, run], ranked within each group."""
    counts = np.isfinite(values).sum(-1, keepdims=True)
    x, y = np.moveaxis(np.nan_to_num(ranks(values) / (counts + 1) - 0.5), -3, 0)
    return (x * y).sum((-2, -1)) / np.sqrt((x * x).sum((-2, -1)) * (y * y).sum((-2, -1)))
