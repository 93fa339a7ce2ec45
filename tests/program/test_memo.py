"""The command traces a sweep only once, unless anything that could shape the trace has changed."""

import sys
import types
from functools import partial

import jax
import numpy as np
import psutil
import pytest
import xarray

import dd_rl
from dd_rl import FrozenLake, QLearning, Sweep
from dd_rl.backends import backend
from dd_rl.planning import cache, memo
from dd_rl.planning.blueprint import Blueprint
from dd_rl.planning.memo import Memo
from dd_rl.program.batch import Batch
from dd_rl.program.compiler import Compiler, Source


class Own(QLearning):
    pass


def sweep_of(**settings):
    return Sweep(**{"agent": QLearning(), "env": FrozenLake(), "steps": 50, **settings})


@pytest.fixture
def library(tmp_path, monkeypatch):
    """An imported file, in a process that is the command and began after that was written."""
    (file := tmp_path / "library.py").write_text("one")
    monkeypatch.setitem(sys.modules, "jax.library", module := types.ModuleType("jax.library"))
    module.__file__, born = str(file), file.stat().st_ctime + 1e-3
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: born + memo._CLOCK_ERROR)
    monkeypatch.setattr(memo, "_is_the_command", lambda: True)
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path / "cache")
    return file


def note(sweep, meanwhile=lambda: None):
    first = Memo(sweep)
    first.put("name", "value")
    meanwhile()
    first.save()


def test_a_second_run_traces_nothing_and_gives_the_same_results(library, tmp_path, monkeypatch):
    first = dd_rl.run(sweep_of(), tmp_path / "first", progress=False)
    for owner, name in [(Blueprint, "_trace"), (Batch, "start"), (Batch, "advance")]:
        monkeypatch.delattr(owner, name)
    xarray.testing.assert_equal(dd_rl.run(sweep_of(), tmp_path / "second", progress=False), first)


def test_a_program_that_calls_lapack_is_lowered_in_each_process(library):
    """Only lowering sets LAPACK up, and a call without that crashes."""
    own, device = Memo(sweep_of()), backend().devices()[0]
    matrix = jax.device_put(np.eye(3, dtype=np.float32), device)
    for name, function in {"plain": jax.numpy.square, "lapack": jax.numpy.linalg.eigvalsh}.items():
        Compiler(own).compile(Source(name, partial(jax.jit(function).lower, matrix), {}, [device])).result()
    assert own.get("plain") is not None
    assert own.get("lapack") is None


def test_any_other_setting_flag_or_file_is_traced_again(library, monkeypatch):
    note(sweep_of())
    for settings in ({"steps": 51}, {"precision": "default"}, {"env": FrozenLake(slippery=False)}):
        assert Memo(sweep_of(**settings)).get("name") is None
    with jax.threefry_partitionable(False):
        assert Memo(sweep_of()).get("name") is None
    with monkeypatch.context() as patch:
        patch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
        assert Memo(sweep_of()).get("name") is None
    assert Memo(sweep_of()).get("name") == "value"
    library.write_text("two")
    assert Memo(sweep_of()).get("name") is None


def test_nothing_is_noted_of_users_code_or_after_an_edit_to_an_imported_file(library, tmp_path):
    note(sweep_of(agent=Own()))
    note(sweep_of(), meanwhile=lambda: library.write_text("two"))
    assert not (tmp_path / "cache").exists()


def test_only_the_command_has_a_memo():
    note(sweep_of())
    assert Memo(sweep_of()).get("name") is None
