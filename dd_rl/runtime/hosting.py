"""Running the worker processes of environments that step on the host."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from dd_rl.envs.gymnasium.pool import Pool, serving
from dd_rl.store.manifest import Group
from dd_rl.sweep import Sweep


@contextmanager
def hosting(sweep: Sweep, groups: Sequence[Group], say: Callable[[str], None]) -> Iterator[None]:
    """While a wave's programs run. With no such environment in it, this does nothing.

    Args:
        sweep: The one that the wave belongs to.
        groups: The wave's.
        say: Shows a note to the user.
    """
    tiles = [
        [group.runs[start : start + group.lanes] for start in range(0, len(group.runs), group.lanes)]
        for group in groups
        if sweep.setups[group.runs[0] // len(sweep.seeds)].env.on_host
    ]
    if not tiles:
        yield
        return
    with serving(Pool(tiles, partial(_labels, sweep), say)):
        yield


def _labels(sweep: Sweep, run: int) -> str:
    place = np.unravel_index(run, tuple(map(len, sweep.axes.values())))
    return ", ".join(
        f"{axis}={labels[at]}" for (axis, labels), at in zip(sweep.axes.items(), place, strict=True)
    )
