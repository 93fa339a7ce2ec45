"""Checkpoints of made-up arrays: what plain Orbax sees, and what a save shares with the one before."""

import errno
import os
import re
import resource
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest

from dd_rl import InputError
from dd_rl.store import checkpoint, commits, division, trees
from dd_rl.store.arrays import BUFFER, STEPS, by_name
from dd_rl.store.block import BlockWriter
from dd_rl.store.checkpoint import Checkpoint
from dd_rl.store.manifest import Block, Group
from dd_rl.store.marker import FILE, Marker
from tests.helpers import ROOT

RUNS, LENGTH, WORDS = 3, 100, 4
BLOCK = Block(groups=[Group(runs=list(range(RUNS)), lanes=1)])


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """A buffer is then 15 slices of rows, the last one short, for each of two bands of runs."""
    monkeypatch.setattr(checkpoint, "_LARGE_BYTES", 1000)
    monkeypatch.setattr(checkpoint, "_MIN_SLICE_BYTES", 300)
    monkeypatch.setattr(checkpoint, "_CHUNK_BYTES", 250)
    monkeypatch.setattr(trees, "_PENDING_BYTES", 2000)


def state_at(steps, length=LENGTH):
    buffer = np.zeros((RUNS, length, WORDS), np.uint32)
    for run, count in enumerate(steps):
        for step in range(count):
            buffer[run, step % length] = RUNS * step + run + 1
    return {BUFFER: buffer, STEPS: np.int32(steps), ("params", "w"): np.float32(steps)[:, None]}


def commit(root, arrays):
    with BlockWriter(root, BLOCK, {}) as writer, writer.commit() as path:
        checkpoint.write(path, [arrays], commits.previous_path(path))
    return path


def assert_holds(path, arrays):
    np.testing.assert_equal(Checkpoint(path).group(0), arrays)


def chunk_files(path, shared):
    return sorted(each for each in path.glob("buffers/*/c.*") if (each.stat().st_nlink > 1) == shared)


def test_any_names_and_types_come_back(tmp_path):
    params = {"a.b": {"c": np.ones((2, 3))}, "a": {"b.c": np.zeros((2, 1), bool), "b": np.int8([1, 2])}}
    params |= {name: np.full(2, len(name)) for name in ["x/y", "x", "/x//", "..", "%2E", "é '", "0", ""]}
    tree = {
        "params": params,
        "optimizer": (optax.ScaleByAdamState(np.int32([3, 4]), np.ones((2, 0)), None), optax.EmptyState()),
        "half": [{7: np.ones((2, 90, 2), jnp.bfloat16)}],
    }
    path = tmp_path / "a %41 #b?" / "1"
    checkpoint.write(path, [arrays := by_name(tree)])
    assert {("optimizer", "0", "count"), ("half", "0", "7")} <= arrays.keys()
    found = Checkpoint(path).group(0)
    np.testing.assert_equal(found, arrays)
    assert all(found[name].dtype == array.dtype for name, array in arrays.items())


def test_plain_orbax_opens_it(tmp_path, caplog):
    commit(tmp_path, state_at([5, 5, 5]))
    arrays = state_at([9, 9, 9]) | {("params", "Block_0/Dense_0", "kernel"): np.ones((RUNS, 2), np.float32)}
    path = commit(tmp_path, arrays)
    assert not caplog.records
    state, buffers = (ocp.PyTreeCheckpointer().restore(path / item) for item in ("state", "buffers"))
    np.testing.assert_equal(by_name(state["group_0"] | buffers["group_0"]), arrays)

    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/format.md").read_text(), re.DOTALL)
    names = {}
    exec(example.replace("results/my_sweep", tmp_path.as_posix()), names)
    np.testing.assert_equal(names["params"], state["group_0"]["params"])


def test_each_of_the_last_two_commits_is_whole_wherever_the_runs_are(tmp_path):
    chance, steps, before = np.random.default_rng(0), np.zeros(RUNS, int), None
    for _ in range(16):
        steps += chance.choice([0, 0, 1, 6, 7, 8, 40, 99, 100, 250], RUNS)
        path = commit(tmp_path, now := state_at(steps))
        assert_holds(path, now)
        if before is not None:
            assert_holds(commits.previous_path(path), before)
        assert not commits.is_damaged(BLOCK.folder(tmp_path), going_on=True)
        before = now


def test_a_save_writes_and_reads_only_the_new_rows(tmp_path, monkeypatch):
    commit(tmp_path, state_at([198, 198, 30]))
    read, checksum = [], commits._checksum
    monkeypatch.setattr(commits, "_checksum", lambda path: read.append(path.name) or checksum(path))
    path = commit(tmp_path, state_at([203, 198, 35]))
    new = ["c.0.0.0", "c.0.14.0", "c.1.4.0"]
    assert [each.name for each in chunk_files(path, shared=False)] == new
    assert sorted(name for name in read if name.startswith("c.")) == new
    assert len(chunk_files(path, shared=True)) == 27


def test_a_buffer_that_has_lengthened_is_written_whole(tmp_path):
    commit(tmp_path, state_at([100] * RUNS))
    assert_holds(commit(tmp_path, longer := state_at([101] * RUNS, length=104)), longer)


def test_a_save_stands_alone_where_it_cannot_share(tmp_path, monkeypatch):
    shutil.rmtree(commit(tmp_path, state_at([5] * RUNS)) / "state")
    assert_holds(commit(tmp_path, now := state_at([6] * RUNS)), now)

    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    assert_holds(commit(tmp_path, now := state_at([7] * RUNS)), now)


def test_damage_to_new_rows_is_rolled_back_and_to_shared_ones_is_reported(tmp_path):
    folder, first = BLOCK.folder(tmp_path), commit(tmp_path, state_at([50] * RUNS))
    chunk_files(commit(tmp_path, state_at([60] * RUNS)), shared=False)[0].write_bytes(b"")
    assert commits.is_damaged(folder, going_on=True)
    assert commits.roll_back(folder)
    assert_holds(first, state_at([50] * RUNS))
    assert_holds(second := commit(tmp_path, now := state_at([55] * RUNS)), now)

    chunk_files(second, shared=True)[0].write_bytes(b"")
    assert commits.is_damaged(folder, going_on=True)
    with pytest.raises(InputError, match="no intact checkpoint"):
        commits.roll_back(folder)


def test_a_divided_block_has_its_runs_buffers(tmp_path):
    commit(tmp_path, state_at([50, 60, 70]))
    commit(tmp_path, now := state_at([51, 120, 70]))
    parts = [Block(groups=[Group(runs=runs, lanes=1)]) for runs in ([2, 0], [1])]
    division.divide(tmp_path, BLOCK, parts)
    shutil.rmtree(BLOCK.folder(tmp_path))
    for part in parts:
        folder = part.folder(tmp_path)
        assert commits.is_intact(folder, Marker.read(folder / FILE))
        assert_holds(commits.checkpoint_path(folder, 2), {name: now[name][part.runs] for name in now})


@pytest.mark.parametrize("name", [BUFFER, ("params", "w")])
def test_a_full_disk_is_reported_as_one(tmp_path, monkeypatch, name):
    monkeypatch.undo()
    noise = np.random.default_rng(0).integers(1 << 32, size=(RUNS, 1000, WORDS), dtype=np.uint32)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            checkpoint.write(tmp_path / "1", [state_at([1] * RUNS) | {name: noise}])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
