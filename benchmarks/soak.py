"""Kill a sweep again and again while a reader polls it, and compare it with an uninterrupted one.

    python benchmarks/soak.py [--kills 100] [--episodes 20000] [--seed 0]

The kills are SIGKILL: some while the sweep starts, some at any moment of training, and some aimed at a
save. A sweep that finishes is compared and begun again. The exit status is 1 if any bit differs.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np
import xarray

import dd_rl

# A new process has its imports ready, and finds its program in the compile cache.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["dd_rl.runtime.driver", "dd_rl.store.trees"])


def train(folder: Path, episodes: int, checkpoint_seconds: float) -> None:
    sweep = dd_rl.Sweep(
        agent=[dd_rl.A2C(), dd_rl.DoubleDQN(buffer_size=60_000)],  # large enough for saves to share chunks
        env=dd_rl.FrozenLake(),
        network={"hidden": [16]},
        seeds=3,
        episodes=episodes,
        probe_every=100,
        checkpoint_seconds=checkpoint_seconds,
    )
    dd_rl.run(sweep, folder, progress=False)


def started(folder: Path, episodes: int, checkpoint_seconds: float = 30) -> BaseProcess:
    process = PROCESSES.Process(target=train, args=(folder, episodes, checkpoint_seconds), daemon=True)
    process.start()
    return process


def finish(folder: Path, episodes: int) -> None:
    (process := started(folder, episodes)).join()
    if process.exitcode:
        raise SystemExit("the sweep failed")


class Reader(threading.Thread):
    """Checks that every value it can see is the one that the uninterrupted sweep has there."""

    def __init__(self, folder: Path, truth: xarray.Dataset) -> None:
        super().__init__(daemon=True)
        self.folder, self.truth, self.done = folder, truth, threading.Event()
        self.polls, self.faults, self.steps = 0, list[str](), 0

    def run(self) -> None:
        while not self.done.wait(0.1):
            try:
                if (self.folder / "manifest.json").exists():
                    self.poll()
            except Exception as error:
                self.faults.append(repr(error))

    def poll(self) -> None:
        seen = dd_rl.load(self.folder).load()
        assert seen.total_steps.sum() >= self.steps, "committed steps were lost"
        self.polls, self.steps = self.polls + 1, int(seen.total_steps.sum())
        for name, values in seen.items():
            if {"episode", "step"} & set(values.dims):
                true = self.truth[name].reindex_like(values).where(values.notnull())
                np.testing.assert_array_equal(values, true, err_msg=str(name))
        assert (seen.episode_length.sum("episode") <= seen.total_steps).all(), (
            "uncommitted episodes were seen"
        )


def is_saving(folder: Path) -> bool:
    """Whether there are signs of a commit that has begun and not ended."""
    names = {path.name for path in folder.glob("blocks/*/checkpoints/*")}
    stray = any(not name.endswith(".npz") and f"{name}.npz" not in names for name in names)
    # Unlike `Path.glob`, a walk passes over a folder that the sweep deletes meanwhile.
    walks = (os.walk(metrics) for metrics in folder.glob("blocks/*/metrics.zarr"))
    partial = any(name.endswith(".partial") for walk in walks for _, _, own in walk for name in own)
    return stray or len(names) > 4 or partial


def kill_once(folder: Path, episodes: int, chance: random.Random) -> str:
    """Returns when the kill came, or "finished"."""
    live, every = folder.glob("blocks/*/live.npz"), chance.uniform(0.05, 0.5)
    for path in live:  # the last victim's
        path.unlink()
    process, aim = started(folder, episodes, every), chance.choice(["start", *["any", "save"] * 4])

    def wait_until(condition: Callable[[], bool]) -> None:
        while process.is_alive() and not condition():
            time.sleep(0.002)

    if aim == "start":
        time.sleep(chance.uniform(0, 1.5))
    else:
        wait_until(lambda: any(folder.glob("blocks/*/live.npz")))
        wait_until(lambda: aim == "any" or is_saving(folder))
        time.sleep(chance.uniform(0, 0.04 if aim == "save" else 4 * every))
    process.kill()
    process.join()
    if process.exitcode not in (0, -9):
        raise SystemExit("the sweep failed")
    moment = "starting" if aim == "start" else "saving" if is_saving(folder) else "training"
    return moment if process.exitcode else "finished"


def compare(folder: Path, whole: Path) -> None:
    xarray.testing.assert_equal(dd_rl.load(folder), dd_rl.load(whole))
    import jax

    for agent in ("a2c", "double_dqn"):
        for seed in range(3):
            params = (dd_rl.load_policy(each, agent=agent, seed=seed).params for each in (folder, whole))
            jax.tree.map(np.testing.assert_array_equal, *params)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--episodes", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, moments, sweeps, polls = random.Random(options.seed), list[str](), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        finish(whole := Path(scratch, "whole"), options.episodes)
        truth = dd_rl.load(whole).load()
        while len(moments) < options.kills:
            sweeps += 1
            reader = Reader(folder := Path(scratch, str(sweeps)), truth)
            reader.start()
            while len(moments) < options.kills:
                if (moment := kill_once(folder, options.episodes, chance)) == "finished":
                    break
                moments.append(moment)
            finish(folder, options.episodes)
            reader.done.set()
            reader.join()
            if reader.faults:
                raise SystemExit(f"the reader met {len(reader.faults)} faults, first {reader.faults[0]}")
            polls += reader.polls
            compare(folder, whole)
    counts = ", ".join(f"{moments.count(each)} while {each}" for each in ("starting", "training", "saving"))
    print(f"{len(moments)} kills ({counts}) over {sweeps} sweeps: equal bit for bit.")
    print(f"The reader saw only true values in {polls} polls.")


if __name__ == "__main__":
    main()
