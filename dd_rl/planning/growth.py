"""Whether a sweep can grow out of a stored one."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from dd_rl.store import growth
from dd_rl.store.comparison import refusal
from dd_rl.store.manifest import Manifest
from dd_rl.sweep import Sweep

_SHARES = np.linspace(0, 1, 21, dtype=np.float32)


def new_numbers(root: Path, stored: Manifest, sweep: Sweep) -> np.ndarray:
    """Each stored run's number in `sweep`. Refuses what would not give the results of a fresh start.

    Args:
        root: The results folder.
        stored: Its manifest.
        sweep: What is now to be trained there.
    """
    numbers = growth.new_numbers(root, stored, sweep.described())
    cells = numbers[:: len(stored.axes["seed"])] // len(sweep.seeds)
    for cell, setup in zip(stored.cells, (sweep.setups[each] for each in cells), strict=True):
        for side in ("observation", "action"):
            before, after = getattr(cell.spaces, side), getattr(setup.env.spaces(), side)
            if before != after:
                raise refusal(root, [f"the {side}s of {setup.env.title()} were {before} and are now {after}"])
    if stored.budget != (sweep.episodes, sweep.last_step):
        setups = (sweep.setups[cell] for cell in np.unique(numbers // len(sweep.seeds)))
        for setup in {(id(setup.agent), id(setup.optimizer)): setup for setup in setups}.values():
            agent, shares = setup.agent, cast(Any, _SHARES)
            is_annealed = len({float(agent.step_size(share)) for share in shares}) > 1
            if is_annealed or setup.optimizer.schedule is not None:
                how = "is annealed" if is_annealed else "follows optimizer.schedule"
                before, after = stored.length, sweep.episodes or sweep.last_step
                reason = (
                    f"the budget was {before:,} and is now {after:,}, and the learning rate of "
                    f"{agent.title()} {how} over the budget, so its runs cannot simply go on"
                )
                raise refusal(root, [reason])
    return numbers
