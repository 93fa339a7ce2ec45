"""What the host does for an accelerator, with a CPU standing in for one."""

import itertools
import threading
from concurrent.futures import Future

import jax
import numpy as np
import pytest

import dd_rl
from dd_rl import backends
from dd_rl.backends import accelerator
from dd_rl.program.gathering import InRunOrder, in_slots
from dd_rl.program.program import Program
from dd_rl.program.unit import sharding
from dd_rl.runtime.pace import Pace
from dd_rl.runtime.recorder import Recorder


@pytest.fixture(autouse=True)
def as_an_accelerator(monkeypatch):
    monkeypatch.setattr(backends, "_stand_in", backends.Accelerator(jax.default_backend()))


def test_a_chunk_is_recorded_while_the_next_one_runs(tmp_path, monkeypatch):
    """A GPU's executable does not return until it has launched nearly all of its kernels."""
    together, calls, records = threading.Barrier(2, timeout=60), itertools.count(1), itertools.count(1)
    usual, take, met = Program._executable, Recorder.take, []

    def executable(program, name, *where):
        compiled = usual(program, name, *where)

        def call(*arguments):
            if name == "chunk" and next(calls) == 4:
                met.append(together.wait())
            return compiled.result()(*arguments)

        (wrapped := Future()).set_result(call)
        return wrapped

    def recording(*arguments):
        if next(records) == 3:
            met.append(together.wait())
        take(*arguments)

    monkeypatch.setattr(backends.Accelerator, "has_own_memory", False)
    monkeypatch.setattr(Program, "_executable", executable)
    monkeypatch.setattr(Recorder, "take", recording)
    monkeypatch.setattr(Pace, "chunk_steps", property(lambda _: 100, lambda *_: None), raising=False)
    monkeypatch.setattr(Pace, "next_is_long", False)
    sweep = dd_rl.Sweep(agent=dd_rl.QLearning(), env=dd_rl.FrozenLake(), seeds=8, steps=800, probe_every=100)
    assert dd_rl.run(sweep, tmp_path, memory="1GiB", progress=False).finished.all()
    assert sorted(met) == [0, 1]


def test_a_large_array_comes_to_the_host_only_in_the_parts_that_are_asked_for(monkeypatch):
    array, runs = np.arange(5 * 6 * 2, dtype=np.float32).reshape(5, 6, 2), np.array([3, 4, 0, 0, 1, 2])
    placed = in_slots(array, runs, sharding(tuple(jax.local_devices()[:2])))
    np.testing.assert_array_equal(placed, array[runs])

    fetched = []
    monkeypatch.setattr(accelerator, "_FETCHED_WHOLE", 0)
    monkeypatch.setattr(backends.Backend, "fetch", lambda *whole: fetched.append(whole))
    gathered, part = InRunOrder([placed], np.array([3, 4, 5, 0, 1])), (slice(1, 4), slice(4, 6))
    np.testing.assert_array_equal(gathered[part], array[part])
    np.testing.assert_array_equal(gathered, array)
    assert not fetched
