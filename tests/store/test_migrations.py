"""An old folder loses nothing while it becomes a new one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray

import dd_rl
from dd_rl.store import commits, division, files, trees
from dd_rl.store.checkpoint import Checkpoint
from dd_rl.store.manifest import FORMAT_VERSION, Block, Group, Manifest
from dd_rl.store.marker import FILE, LIVE_FILE, Marker

HERE = Path(__file__).parent


def newest(root, block):
    folder = block.folder(root)
    return Checkpoint(commits.checkpoint_path(folder, Marker.read(folder / FILE).notes.checkpoint))


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.mark.parametrize("version", [1, 2])
def test_reading_writes_nothing_and_a_division_keeps_every_array(version, tmp_path):
    root = shutil.copytree(HERE / f"version_{version}", tmp_path / "old")
    before, block = contents(root), Manifest.read(root).blocks[0]
    dd_rl.load(root).load()
    dd_rl.load_policy(root, agent="dqn", hidden="3", seed=1)
    expected = newest(root, block).group(1, [-1])
    assert contents(root) == before

    part = Block(groups=[Group(runs=block.groups[1].runs[-1:], lanes=1)])
    division.divide(root, block, [part])
    np.testing.assert_equal(newest(root, part).group(0), expected)


def test_a_kill_at_any_moment_of_a_migration_loses_nothing(tmp_path, monkeypatch):
    """A copy of the folder is what a kill would leave, since nothing has cleaned it up."""
    old, copies = HERE / "released/lake", {}
    root, (block,) = shutil.copytree(old, tmp_path / "running"), Manifest.read(old).blocks
    sweep = dd_rl.Sweep.from_file(old.with_suffix(".toml"), {"episodes": 60})

    def copying_after(function):
        def call(path, *arguments, **options):
            function(path, *arguments, **options)
            if path.name != LIVE_FILE:
                copies[path.name] = shutil.copytree(root, tmp_path / f"killed_after_{path.name}")

        return call

    with monkeypatch.context() as patch:
        patch.setattr(files, "replace", copying_after(files.replace))
        patch.setattr(trees, "write", copying_after(trees.write))
        expected = dd_rl.run(sweep, root, progress=False)
    assert expected.format_version == FORMAT_VERSION
    assert list(copies) == ["manifest.json", "state", "buffers", "2.npz", FILE]

    before = dd_rl.load(old)
    for moment, copy in copies.items():
        assert not commits.is_damaged(block.folder(copy), going_on=True)
        committed = root if moment == FILE else old
        np.testing.assert_equal(newest(copy, block).group(0), newest(committed, block).group(0))
        np.testing.assert_array_equal(dd_rl.load(copy).total_steps, dd_rl.load(committed).total_steps)
        earlier = {"step": before.step[:-1]}  # the closing measurement is taken again
        xarray.testing.assert_equal(dd_rl.load(copy).loss.sel(earlier), before.loss.sel(earlier))

    # The old checkpoint is also still there to go back to.
    shutil.rmtree(block.folder(copies[FILE]) / "checkpoints/2/buffers")
    for copy in (copies["state"], copies[FILE]):
        xarray.testing.assert_equal(dd_rl.run(sweep, copy, progress=False), expected)
        np.testing.assert_equal(newest(copy, block).group(0), newest(root, block).group(0))
