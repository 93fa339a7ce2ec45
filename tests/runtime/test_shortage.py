"""A wave that does not fit is split, and the results are the same."""

import jax
import pytest

import dd_rl
from dd_rl import InputError, backends
from dd_rl.planning import footprint
from dd_rl.program.program import Program
from dd_rl.runtime.pace import Pace
from dd_rl.store.block import BlockWriter
from dd_rl.store.manifest import Manifest
from tests.helpers import assert_close, crash_after

SWEEP = dd_rl.Sweep(agent=dd_rl.QLearning(), env=dd_rl.FrozenLake(), seeds=8, steps=400, probe_every=100)
EXHAUSTED = jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9GiB.")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return dd_rl.run(SWEEP, tmp_path_factory.mktemp("whole"), progress=False)


def fail(monkeypatch, method, past_runs, error=EXHAUSTED, after_calls=0):
    """Make a method of the programs that have more than so many runs raise `error`."""
    usual, calls = getattr(Program, method), iter(range(10**6))

    def failing(program, *arguments):
        if sum(len(group.runs) for group in program.groups) > past_runs and next(calls) >= after_calls:
            raise error
        return usual(program, *arguments)

    monkeypatch.setattr(Program, method, failing)


def sizes(folder):
    return sorted((block.worker, len(block.runs)) for block in Manifest.read(folder).blocks)


def test_a_chunk_that_runs_out_goes_on_from_the_last_save(tmp_path, monkeypatch, expected, capsys):
    monkeypatch.setattr(BlockWriter, "crowded", True)
    monkeypatch.setattr(Pace, "chunk_steps", property(lambda _: 64, lambda *_: None), raising=False)
    fail(monkeypatch, "advance", past_runs=4, after_calls=3)
    assert_close(dd_rl.run(SWEEP, tmp_path), expected)
    assert sizes(tmp_path) == [(0, 4), (0, 4)]
    said = " ".join(capsys.readouterr().out.split())
    assert "A wave of 8 runs ran out of memory" in said
    assert "Resuming from 1,024 steps" in said


def test_a_worker_splits_only_its_own_resumed_wave(tmp_path, monkeypatch, expected):
    with crash_after(commits=1):
        dd_rl.run(SWEEP, tmp_path, progress=False)
    with monkeypatch.context() as patch:
        fail(patch, "compile", past_runs=2)
        dd_rl.run(SWEEP, tmp_path, worker=(1, 2), progress=False)
    assert sizes(tmp_path) == [(0, 4), (1, 2), (1, 2)]
    assert_close(dd_rl.run(SWEEP, tmp_path, worker=(0, 2), progress=False), expected)


def test_a_run_that_cannot_fit_is_refused_and_other_errors_split_nothing(tmp_path, monkeypatch):
    fail(monkeypatch, "compile", past_runs=0, error=jax.errors.JaxRuntimeError("INTERNAL: a fault"))
    with pytest.raises(jax.errors.JaxRuntimeError, match="a fault"):
        dd_rl.run(SWEEP, tmp_path, progress=False)
    assert sizes(tmp_path) == [(0, 8)]
    fail(monkeypatch, "compile", past_runs=0)
    with pytest.raises(
        InputError, match=r"a single run of q_learning in FrozenLake ran out of memory .*9GiB"
    ):
        dd_rl.run(SWEEP, tmp_path, progress=False)
    assert sizes(tmp_path) == [(0, 8)]  # since the shortage may pass


def test_an_accelerators_waves_follow_the_compiler_where_the_estimate_is_low(tmp_path, monkeypatch, expected):
    monkeypatch.setattr(backends, "_stand_in", backends.Accelerator("cpu"))
    usual, taken = footprint.compiled_bytes, []

    def as_if_large(chunk):
        taken.append(usual(chunk))
        return (3 << 20) * taken[-1] // taken[0]

    monkeypatch.setattr(footprint, "compiled_bytes", as_if_large)
    assert_close(dd_rl.run(SWEEP, tmp_path, memory="4MiB", progress=False), expected)
    assert sizes(tmp_path) == [(0, 4), (0, 4)]  # each of two devices has 2 MiB
