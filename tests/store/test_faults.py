"""Damaged files, a full disk, a second writer, and results from a stranger."""

import errno
import fcntl
import json
import os
import pickle
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray

import dd_rl
from dd_rl import InputError
from dd_rl.errors import SavingError
from dd_rl.store import series
from dd_rl.store.block import BlockWriter, locked
from dd_rl.store.manifest import Manifest
from dd_rl.store.marker import Notes
from dd_rl.terminal import Display
from tests.helpers import Crash, assert_same_params, crash_after, policy_of

SWEEP = dd_rl.Sweep(
    agent=dd_rl.DQN(warmup_steps=20, batch_size=8),
    env=dd_rl.FrozenLake(),
    network={"hidden": [8]},
    seeds=2,
    steps=30_000,
    probe_every=25,
)


def run(folder):
    return dd_rl.run(SWEEP, folder, progress=False)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    whole, half = (tmp_path_factory.mktemp(name) for name in ("whole", "half"))
    run(whole)
    with crash_after(commits=2):
        run(half)
    return whole, half


@pytest.fixture
def expected(originals):
    return dd_rl.load(originals[0])


@pytest.fixture
def whole(originals, tmp_path):
    return shutil.copytree(originals[0], tmp_path / "whole")


@pytest.fixture
def half(originals, tmp_path):
    """Unfinished, with two commits."""
    return shutil.copytree(originals[1], tmp_path / "half")


def largest(folder, pattern):
    return max(filter(Path.is_file, folder.glob(f"blocks/*/{pattern}")), key=lambda path: path.stat().st_size)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:20])


def assert_same(found, expected):
    xarray.testing.assert_equal(found, expected)
    assert_same_params(policy_of(found, seed=1).params, policy_of(expected, seed=1).params, tolerance=0)


@pytest.mark.parametrize(
    ("pattern", "damage", "resumed"),
    [
        ("checkpoints/2/state/d/*", flip_a_bit, 1),
        ("checkpoints/2/buffers/*/c.*", Path.unlink, 1),
        ("progress.npz", cut_short, 2),
        ("progress.npz", Path.unlink, 2),
    ],
)
def test_a_damaged_newest_save_loses_only_recent_work(half, expected, capsys, pattern, damage, resumed):
    with np.load(largest(half, f"checkpoints/{resumed}.npz")) as marker:
        steps = marker["steps"].sum()
    damage(largest(half, pattern))
    found = dd_rl.run(SWEEP, half)
    output = capsys.readouterr().out
    assert "was damaged" in output
    assert f"Resuming from {steps:,} steps" in output
    assert_same(found, expected)


def test_a_finished_sweep_reports_its_damaged_networks_and_repairs_them(whole, expected):
    cut_short(largest(whole, "checkpoints/1/state/d/*"))
    with pytest.raises(InputError, match="damaged"):
        dd_rl.load_policy(whole, seed=0)
    assert_same(run(whole), expected)


def test_without_checkpoints_finished_results_stand_and_unfinished_ones_are_left_alone(whole, half, expected):
    before = dd_rl.load(half).load()
    for folder in (whole, half):
        shutil.rmtree(next(folder.glob("blocks/*/checkpoints")))
    xarray.testing.assert_equal(run(whole), expected)
    with pytest.raises(InputError, match="no intact checkpoint"):
        run(half)
    xarray.testing.assert_equal(dd_rl.load(half), before)


@pytest.mark.parametrize("file", ["c/0/0", "zarr.json"])
@pytest.mark.parametrize("damage", [cut_short, Path.unlink, lambda path: path.write_bytes(b"")])
def test_damaged_metrics_are_reported(whole, file, damage):
    damage(largest(whole, f"metrics.zarr/mean_value/{file}"))
    with pytest.raises(InputError, match="mean_value is damaged"):
        dd_rl.load(whole).mean_value.load()
    assert dd_rl.load(whole).entropy.notnull().all()


def test_resuming_does_not_write_over_damaged_metrics_and_the_advice_works(half, expected):
    flip_a_bit(largest(half, "metrics.zarr/mean_value/c/0/0"))
    with pytest.raises(InputError, match=r"damaged.*delete"):
        run(half)
    shutil.rmtree(next(half.glob("blocks/*")))
    assert_same(run(half), expected)


@pytest.mark.parametrize("room", [500, 6000], ids=["metrics", "checkpoint"])
def test_a_full_disk_loses_nothing(half, expected, monkeypatch, room):
    """The system refuses to let any file grow past `room` bytes, from the start of a save."""
    before, commit, usual = (
        dd_rl.load(half).load(),
        BlockWriter.commit,
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )

    def without_room(writer):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
        return commit(writer)

    with monkeypatch.context() as patch, pytest.raises(SavingError, match="make room"):
        patch.setattr(BlockWriter, "commit", without_room)
        try:
            run(half)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    xarray.testing.assert_equal(dd_rl.load(half), before)
    assert {path.stem for path in half.glob("blocks/*/checkpoints/*")} == {"1", "2"}
    assert_same(run(half), expected)


def test_results_too_large_for_the_disk_are_refused_at_once(tmp_path):
    sweep = dd_rl.Sweep(
        agent=dd_rl.QLearning(), env=dd_rl.FrozenLake(), seeds=10**4, steps=10**9, probe_every=1
    )
    with pytest.raises(InputError, match=r"need about .* GiB of disk.*free.*probe_every"):
        dd_rl.run(sweep, tmp_path / "results", progress=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("second", [{}, {"worker": (1, 2)}])
def test_a_second_writer_is_refused(half, monkeypatch, second):
    monkeypatch.setattr(Display, "show", Crash.now)
    with locked(half, Manifest.read(half).blocks[0]), pytest.raises(InputError, match="another process"):
        dd_rl.run(SWEEP, half, progress=False, **second)


def refusing(number):
    def refuse(*_, **__):
        raise OSError(number, os.strerror(number))

    return refuse


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_is_refused(half, tmp_path, monkeypatch, number):
    monkeypatch.setattr(fcntl, "flock", refusing(number))
    for folder in (half, tmp_path / "new"):
        with pytest.raises(InputError, match=r"cannot lock files.*--out"):
            run(folder)
    assert dd_rl.load(half).total_steps.all()


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS])
@pytest.mark.parametrize("changes", [{}, {"seeds": (0, 1, 2)}], ids=["resumed", "grown"])
def test_a_read_only_folder_is_refused(half, monkeypatch, number, changes):
    usual = os.open

    def read_only(path, flags, *arguments, **options):
        writes = flags & (os.O_WRONLY | os.O_RDWR) and str(half) in str(path)
        return (refusing(number) if writes else usual)(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", read_only)  # permissions would not bind root
    with pytest.raises(InputError, match=r"cannot write to .*copy it"):
        dd_rl.run(SWEEP.model_copy(update=changes), half, progress=False)


@pytest.mark.parametrize("moment", ["entering", "announcing", "committing", "saving"])
def test_a_folder_that_is_renamed_during_training_gives_one_message(half, moment):
    before, block, new = dd_rl.load(half).load(), Manifest.read(half).blocks[0], half.with_name("new")

    def reach(now):
        if now == moment:
            half.rename(new)

    with pytest.raises(InputError, match="was moved or deleted"):
        reach("entering")
        with BlockWriter(half, block, {"step": 1}) as writer:
            reach("announcing")
            writer.announce()
            writer.append("step", np.array([0]), np.array([900]), {"loss": np.ones(1)})
            reach("committing")
            with writer.commit() as path:
                path.mkdir()
                reach("saving")
    assert not half.exists()
    xarray.testing.assert_equal(dd_rl.load(new), before)


def test_metrics_are_on_the_disk_before_they_replace_committed_ones(tmp_path, monkeypatch):
    notes, flushed, replaced, rename = Notes(), set(), {}, Path.replace

    def write(column):
        series.write(tmp_path, notes, "step", (1, 9), np.array([0]), np.array([column]), {"loss": np.ones(1)})

    def noting(path, target):
        replaced[target.name] = path.stat().st_ino in flushed
        return rename(path, target)

    write(0)
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Path, "replace", noting)
    write(1)
    assert replaced == {"0": True, "zarr.json": True}


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_opening_results_runs_no_code(whole, tmp_path):
    witness, array = tmp_path / "witness", next(whole.glob("blocks/*/metrics.zarr/loss"))
    described = json.loads((array / "zarr.json").read_text())
    (array / "zarr.json").write_text(json.dumps({**described, "codecs": [{"name": "numcodecs.pickle"}]}))
    with pytest.raises(InputError, match="not encoded as dd-rl writes it"):
        dd_rl.load(whole).loss.load()

    (array / "zarr.json").unlink()
    old_format = {"zarr_format": 2, "shape": [2, 1200], "chunks": [2, 1200], "dtype": "<f4", "order": "C"}
    old_format |= {"compressor": {"id": "pickle"}, "filters": None, "fill_value": 0}
    (array / ".zarray").write_text(json.dumps(old_format))
    (array / "0.0").write_bytes(pickle.dumps(Touch(witness)))
    with pytest.raises(InputError, match="damaged"):
        dd_rl.load(whole).loss.load()

    np.savez(largest(whole, "progress.npz"), steps=np.array([Touch(witness)]))
    with pytest.raises(InputError, match="damaged"):
        dd_rl.load(whole)
    assert not witness.exists()
