"""The host's memory that saving and resuming hold, beside the state itself. It should be 1.3 states at most.

    python benchmarks/saving_memory.py

On a CPU the devices' arrays are in the host's memory too, so the state that resuming puts there is not
counted. The accelerator's way of fetching is also run there, with each fetch made a real copy.
"""

import ctypes
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil

import dd_rl
from dd_rl.backends import Accelerator, Backend, backend, stand_in
from dd_rl.planning.footprint import state_bytes
from dd_rl.planning.planner import plan_groups
from dd_rl.program.program import Program
from dd_rl.runtime import states
from dd_rl.store import checkpoint

MOST = 1.3
SWEEP = {"agent": {"name": "sac", "buffer_size": 2_000_000}, "env": {"name": "Pendulum-v1"}, "seeds": 8}


class Copying(Accelerator):
    """A CPU that hands over its arrays as a GPU would: by a copy, which lasts as long as the array."""

    def __init__(self) -> None:
        super().__init__("cpu")
        self.copies: dict[int, np.ndarray] = {}

    def fetch(self, array: jax.Array, key: tuple[slice, ...]) -> np.ndarray:
        part = super().fetch(array, key)
        if np.shares_memory(part, whole := np.asarray(array)):
            return self.copies.setdefault(array.unsafe_buffer_pointer(), whole.copy())[key]
        return part.copy()


@contextmanager
def growth() -> Iterator[list[int]]:
    """The most by which the process's resident memory has grown, as the list's only item."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would hide some
    process, done, most = psutil.Process(), threading.Event(), [0]
    before = process.memory_info().rss

    def watch() -> None:
        while not done.wait(0.001):
            most[0] = max(most[0], process.memory_info().rss - before)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield most
    finally:
        done.set()
        watcher.join()


def _filled(state: Any, _: Any) -> Any:
    """Untouched zeros would take no memory."""
    memory = jax.tree.map(lambda leaf: leaf + 1, state.actor.memory)
    return state._replace(actor=state.actor._replace(memory=jax.block_until_ready(memory)))


def shares(device: Backend, folder: Path) -> dict[str, float]:
    stand_in(device)
    sweep = dd_rl.Sweep(**SWEEP, network={"hidden": [8]}, steps=10**7)
    groups = plan_groups(sweep, "auto", len(device.devices()), device)
    program = Program(sweep, groups).compile()
    program.edit(_filled)
    program.wait()
    size = state_bytes(program.blueprints, groups)
    with growth() as saving:
        states.save(program, folder / "1")
    program.close()

    program = Program(sweep, groups).after(program)
    with growth() as resuming:
        program.compile(states._restore(program, folder / "1", [True])[0])
        program.edit(lambda state, _: jax.block_until_ready(state))
    program.close()
    on_host = size if device.platform == "cpu" else 0
    return {"saving": saving[0] / size, "resuming": max(0, resuming[0] - on_host) / size}


def main() -> None:
    checkpoint.import_orbax()
    devices, missed = {backend().platform: backend()}, False
    if backend().platform == "cpu":
        devices["cpu, as an accelerator"] = Copying()
    for name, device in devices.items():
        with tempfile.TemporaryDirectory() as folder:
            for what, share in shares(device, Path(folder)).items():
                print(f"| {what}, {name} | {share:.2f} states | {'met' if share <= MOST else 'missed'} |")
                missed |= share > MOST
    sys.exit(missed)


if __name__ == "__main__":
    main()
