"""How well a sweep is doing so far, from its markers alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dd_rl.store.manifest import Block, Manifest
from dd_rl.store.marker import Marker

# The first that any run has measured. A task may end no episode, and fixed data has no rewards.
_TITLES = {"mean_return": "return", "mean_reward": "mean reward", "loss": "loss"}


class Latest(NamedTuple):
    """Each cell's mean of its runs' last measurements. Diverged runs are left out."""

    title: str
    means: np.ndarray  # NaN for a cell that has none
    runs: np.ndarray  # how many are in each mean

    @staticmethod
    def of(manifest: Manifest, blocks: Sequence[Block], markers: Sequence[Marker]) -> "Latest | None":
        """None until some run in these blocks has been measured."""
        for name, title in _TITLES.items():
            sums, counts = np.zeros((2, len(manifest.cells)))
            for block, marker in zip(blocks, markers, strict=True):
                if (values := marker.values.get(f"final_{name}")) is not None:
                    known = np.isfinite(values) & ~marker.diverged
                    cells = np.array(block.runs)[known] // len(manifest.axes["seed"])
                    np.add.at(sums, cells, values[known])
                    np.add.at(counts, cells, 1)
            if counts.any():
                return Latest(title, sums / np.where(counts, counts, np.nan), counts.astype(int))
        return None
