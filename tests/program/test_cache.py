"""Each group's executables are kept by themselves, and a cache that fails only costs time."""

import os

import jax
import numpy as np
import pytest

from dd_rl import FrozenLake, QLearning, Sweep
from dd_rl.backends import backend
from dd_rl.planning import cache
from dd_rl.planning.memo import Memo
from dd_rl.program import compiler
from dd_rl.program.compiler import Compiler, Source

SWEEP = Sweep(agent=QLearning(), env=FrozenLake(), steps=10)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    seen, usual = [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda *arguments: seen.append(1) or usual(*arguments))
    return seen


def result_of(function, **options):
    """With a compiler of its own, as a new process would have."""
    device, one, own = backend().devices()[0], np.float32(1), Compiler(Memo(SWEEP))
    source = Source("", lambda: jax.jit(function).lower(jax.device_put(one, device)), options, [device])
    executable = own.compile(source).result()
    own._compiling.shutdown()  # which waits for the entry to be written
    return executable(one)


def test_a_program_is_compiled_again_only_if_its_code_options_or_settings_differ(folder, compilations):
    assert [result_of(lambda x, factor=factor: x * factor) for factor in (2, 3, 2)] == [2, 3, 2]
    assert len(compilations) == 2
    assert result_of(lambda x: x * 2, xla_backend_optimization_level=1) == 2
    with jax.threefry_partitionable(False):
        assert result_of(lambda x: x * (2 + jax.threefry_partitionable.value)) == 2
    assert len(compilations) == len(list(folder.iterdir())) == 4


def test_every_number_of_a_large_constant_counts(folder):
    for middle in (1, 2):
        table = np.zeros(100_000, np.float32)
        table[50_000] = middle
        assert result_of(lambda x, table=table: (x * table).sum()) == middle


@pytest.mark.parametrize("damage", [lambda _: b"", lambda old: old[:100], lambda old: old[:-9] + bytes(9)])
def test_a_damaged_entry_is_replaced(folder, compilations, damage):
    result_of(lambda x: x * 2)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert result_of(lambda x: x * 2) == result_of(lambda x: x * 2) == 2
    assert len(compilations) == 2


def test_a_program_that_calls_python_is_not_kept(folder):
    assert result_of(lambda x: jax.pure_callback(np.negative, x, x)) == -1
    assert not folder.exists()


def test_a_folder_that_cannot_be_written_is_done_without(folder):
    folder.touch()
    assert result_of(lambda x: x * 2) == 2


def test_the_entries_used_longest_ago_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 2500)
    for age, key in enumerate("ab"):
        cache.write(key, os.urandom(1000))
        os.utime(folder / key, (age, age))
    cache.read("a")
    cache.write("c", os.urandom(1000))
    assert sorted(entry.name for entry in folder.iterdir()) == ["a", "c"]
