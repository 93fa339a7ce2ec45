"""Statistics and figures from a results dataset. Nothing here imports JAX."""

from dd_rl.analysis.figures import learning_curves, save_figures
from dd_rl.analysis.statistics import mean_interval, summary, windowed

__all__ = ["learning_curves", "mean_interval", "save_figures", "summary", "windowed"]
