"""Statistics and figures from a results dataset. Nothing here imports JAX."""

from dd_rl.analysis.figures import curves, learning_curves, overestimation
from dd_rl.analysis.gallery import save_figures
from dd_rl.analysis.statistics import mean_interval, summary, windowed

__all__ = [
    "curves",
    "learning_curves",
    "mean_interval",
    "overestimation",
    "save_figures",
    "summary",
    "windowed",
]
