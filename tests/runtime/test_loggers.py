"""Live curves, read back with TensorBoard's and W&B's own code; and the latest return."""

import json
import shutil
import sys
import threading

import numpy as np
import pytest

import dd_rl
from dd_rl import InputError
from dd_rl.analysis import fill_gaps
from dd_rl.cli.status import status_lines
from dd_rl.loggers import curves
from dd_rl.loggers.follower import LEDGER, Follower
from dd_rl.runtime.loggers import logging_to
from dd_rl.store.access import file_lock
from tests.helpers import crash_after

NAMES = ["agent=q_learning,epsilon=0.5", "agent=q_learning,epsilon=0.9"]


def sweep(**settings):
    env, grid = dd_rl.FrozenLake(map=["SF", "HG"]), {"agent.epsilon": [0.5, 0.9]}
    usual = {
        "agent": {"name": "q_learning"},
        "env": env,
        "grid": grid,
        "seeds": 3,
        "steps": 400,
        "probe_every": 50,
    }
    return dd_rl.Sweep(**usual | settings)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "results"
    dd_rl.run(sweep(), folder, progress=False)
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "results")


def scalars(run, tag):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return np.array([(each.step, each.value) for each in EventAccumulator(str(run)).Reload().Scalars(tag)]).T


def log_once(root):
    """As the logger's process does when training ends."""
    from dd_rl.loggers.to_tensorboard import TensorBoard

    (root / "tensorboard").mkdir(exist_ok=True)
    (ended := threading.Event()).set()
    Follower(root / "tensorboard", TensorBoard).follow(ended)


def assert_logged(root):
    returns = fill_gaps(dd_rl.load(root)).mean_return[0]
    for name, cell in zip(NAMES, returns, strict=True):
        for tag, expected in (("mean", cell.mean("seed")), ("std", cell.std("seed", ddof=1))):
            found = scalars(root / "tensorboard" / name, f"mean_return/{tag}")
            np.testing.assert_allclose(found, [cell.step, expected], atol=1e-6)


def test_each_point_is_logged_once_through_a_crash_a_lost_ledger_and_growth(tmp_path):
    pytest.importorskip("tensorboard")
    with crash_after(1):
        dd_rl.run(sweep(), tmp_path, progress=False)
    log_once(tmp_path)
    steps, _ = scalars(tmp_path / "tensorboard" / NAMES[0], "loss/mean")
    assert steps.tolist() == list(range(50, int(dd_rl.load(tmp_path).total_steps.min()) + 1, 50))
    earlier = (tmp_path / "tensorboard" / LEDGER).read_bytes()

    dd_rl.run(sweep(loggers=["TensorBoard"]), tmp_path, progress=False)
    assert_logged(tmp_path)
    (tmp_path / "tensorboard" / LEDGER).write_bytes(earlier)  # as if it was killed before it could note them
    log_once(tmp_path)
    assert_logged(tmp_path)
    files = sorted(tmp_path.glob("tensorboard/*/*"))
    log_once(tmp_path)
    assert sorted(tmp_path.glob("tensorboard/*/*")) == files

    dd_rl.run(sweep(seeds=6), tmp_path, progress=False)
    log_once(tmp_path)
    assert_logged(tmp_path)


def test_workers_log_a_point_when_all_of_its_seeds_have_it_and_one_at_a_time(tmp_path):
    pytest.importorskip("tensorboard")
    whole = sweep(grid={"agent.epsilon": [0.5]}, seeds=12)
    dd_rl.run(whole, tmp_path, progress=False, worker=(0, 2))
    log_once(tmp_path)
    assert not list(tmp_path.glob("tensorboard/*/*"))
    with file_lock(tmp_path / "tensorboard/lock"):
        log_once(tmp_path)  # which does not wait for a worker that goes on training
    dd_rl.run(whole, tmp_path, progress=False, worker=(1, 2))
    log_once(tmp_path)
    assert scalars(tmp_path / "tensorboard" / NAMES[0], "runs/measured")[1].tolist() == [12] * 8


def test_a_long_curve_is_thinned_and_keeps_its_end(folder, monkeypatch):
    pytest.importorskip("tensorboard")
    monkeypatch.setattr(curves, "MOST_POINTS", 3)
    log_once(folder)
    assert scalars(folder / "tensorboard" / NAMES[0], "loss/mean")[0].tolist() == [150, 300, 400]


def test_wandb_gets_a_run_for_each_setting(folder, monkeypatch, capfd):
    pytest.importorskip("wandb")
    from wandb.proto.wandb_internal_pb2 import Record

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(folder.parent / name))
    dd_rl.run(sweep(loggers="wandb"), folder, progress=False)
    assert capfd.readouterr() == ("", "")
    found = {}
    for file in folder.glob("wandb/offline-run-*/*.wandb"):
        records = list(map(Record.FromString, _records(file.read_bytes())))
        name = next(each.run.display_name for each in records if each.HasField("run"))
        rows = [each.history.item for each in records if each.HasField("history")]
        rows = [{item.key or item.nested_key[0]: json.loads(item.value_json) for item in row} for row in rows]
        found[name] = [(row["_step"], row["loss/mean"]) for row in rows]
    losses = dd_rl.load(folder).loss[0].mean("seed")
    for name, expected in zip(NAMES, losses, strict=True):
        np.testing.assert_allclose(np.transpose(found[name]), [expected.step, expected], rtol=1e-5)


def _records(content):
    """A short W&B log has a header of 7 bytes. So has each record, with its length in the fifth and sixth."""
    place = 7
    while place < len(content):
        end = place + 7 + int.from_bytes(content[place + 4 : place + 6], "little")
        yield content[place + 7 : end]
        place = end


def test_a_failing_logger_says_why_and_stops_nothing(folder, capfd):
    pytest.importorskip("tensorboard")
    (folder / "wandb").write_text("in the way")
    (folder / "tensorboard").mkdir()
    (folder / "tensorboard" / LEDGER).write_text("{")
    with logging_to(["wandb", "tensorboard"], folder):
        results = dd_rl.run(sweep(steps=450), folder, progress=False)
    assert results.finished.all()
    first, second = capfd.readouterr().err.splitlines()
    assert "wandb could not start" in first
    assert "tensorboard failed" in second and "is damaged; delete it" in second


def test_unknown_and_missing_loggers_are_refused_before_training(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"loggers.*did you mean 'tensorboard'"):
        sweep(loggers=["tensorbord"])
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=r"install dd-rl\[wandb\]"):
        dd_rl.run(sweep(loggers=["wandb"]), tmp_path / "results")
    assert not list(tmp_path.iterdir())


def test_any_labels_make_distinct_names_within_the_folder():
    labels = ["../a", "_.a", "a/b", "a b", "A", "a", "x" * 300 + "1", "x" * 300 + "2", "学习"]
    names = curves._names([{"variant": each} for each in labels])
    assert len({name.casefold() for name in names}) == len(labels)
    assert all("/" not in name and len(name) < 120 for name in names)


def test_status_shows_each_settings_latest_return(trained):
    means = dd_rl.load(trained).final_mean_return[0].mean("seed").values
    text = "\n".join(status_lines(trained))
    assert f"return {means.min():.3g} to {means.max():.3g}" in text
    assert f"{means[1]:.3g}  epsilon=0.9" in text
