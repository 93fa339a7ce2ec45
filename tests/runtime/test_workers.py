"""Devices, waves and workers change only the rounding."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import dd_rl
from dd_rl import InputError
from dd_rl.planning.plan import Plan
from dd_rl.planning.resources import Worker, parse_memory
from dd_rl.program.program import Program
from dd_rl.runtime import cluster
from dd_rl.runtime.forecast import run_costs
from dd_rl.store.manifest import Manifest
from tests.helpers import (
    QUICK_FLAGS,
    ROOT,
    assert_close,
    assert_same_params,
    command,
    crash_after,
    dd_rl_cli,
    policy_of,
)

SWEEP = """
seeds = 5
steps = 400
probe_every = 100
env = {name = "FrozenLake"}
agent = {name = "dqn", batch_size = 8, warmup_steps = 20}
grid.network.hidden = [[4], [8, 3]]
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("a sweep é") / "sweep.toml").write_text(SWEEP)
    return path


def run(file, folder, **options):
    return dd_rl.run(dd_rl.Sweep.from_file(file), folder, batching="padded", progress=False, **options)


@pytest.fixture(scope="module")
def expected(file):
    return run(file, file.with_name("whole"))


@pytest.fixture(scope="module")
def original(file):
    with crash_after(commits=1):
        run(file, file.with_name("half"))
    return file.with_name("half")


@pytest.fixture
def half(original, tmp_path):
    return shutil.copytree(original, tmp_path / "half")


@pytest.fixture(autouse=True)
def quick_commands(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", f"{os.environ.get('XLA_FLAGS', '')} {QUICK_FLAGS}")


def assert_agrees(folder, expected):
    found, labels = dd_rl.load(folder), {"hidden": "4", "seed": 3}
    assert found.finished.all()
    assert_close(found, expected)
    assert_same_params(policy_of(found, **labels).params, policy_of(expected, **labels).params)


@pytest.mark.parametrize(("devices", "resumed"), [(1, True), (8, False)])
def test_1_2_and_8_devices_agree(file, half, expected, monkeypatch, devices, resumed):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", str(devices))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    folder = half if resumed else half.with_name("new")
    assert dd_rl_cli("run", file, "--out", folder, "--worker", "0/1").returncode == 0
    assert dd_rl.load(folder).attrs["device"] == f"{devices} × cpu"
    assert_agrees(folder, expected)


def test_two_distributed_processes_each_take_a_share_and_return_the_whole(file, expected, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    program = f"""
import sys, jax, dd_rl
jax.config.update("jax_cpu_collectives_implementation", None)  # it would listen on the host's own address
jax.distributed.initialize(
    "{address}", 2, int(sys.argv[1]),
    cluster_detection_method="deactivate", coordinator_bind_address="{address}",
)
assert dd_rl.run(dd_rl.Sweep.from_file(sys.argv[2]), sys.argv[3]).finished.all()
"""
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    processes = [
        subprocess.Popen([sys.executable, "-c", program, index, file, tmp_path], env=environment)
        for index in "01"
    ]
    assert [process.wait(200) for process in processes] == [0, 0]
    assert sorted((block.worker, len(block.runs)) for block in Manifest.read(tmp_path).blocks) == [
        (0, 5),
        (1, 5),
    ]
    assert_agrees(tmp_path, expected)


def test_submitted_workers_take_over_a_sweep_that_one_process_began(file, half, expected):
    done = dd_rl_cli("submit", file, "--out", half, "--workers", 2, "--cpus", 1, "--local")
    assert "Submitted 10 runs to 2 workers" in done.stdout, done.stderr
    deadline = time.monotonic() + 200
    while len(list(half.glob("jobs/*_result.pkl"))) < 2:
        assert time.monotonic() < deadline, [path.read_text() for path in half.glob("jobs/*.out")]
        time.sleep(0.2)
    assert all("Resuming from 640 steps" in path.read_text() for path in half.glob("jobs/*.out"))
    assert {block.worker for block in Manifest.read(half).blocks} == {0, 1}
    assert "finished" in dd_rl_cli("status", half).stdout
    assert_agrees(half, expected)


def test_a_begun_sweep_goes_on_in_waves_when_memory_is_short(file, half, expected, monkeypatch):
    before, budget = dd_rl.load(half).load(), Plan.of(dd_rl.Sweep.from_file(file), "padded").memory_bytes - 1
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Program, "compile", lambda *_: 1 / 0)
        run(file, half, memory=budget)
    assert len(Manifest.read(half).blocks) == len(list(half.glob("blocks/*"))) > 1
    assert before.equals(dd_rl.load(half))
    run(file, half, memory=budget)
    assert_agrees(half, expected)


def test_waves_fit_the_budget_cover_every_run_once_and_share_a_program():
    sweep = dd_rl.Sweep(agent=dd_rl.DQN(buffer_size=100_000), env=dd_rl.FrozenLake(), seeds=301, steps=10**6)
    plan = Plan.of(sweep, memory=parse_memory("900MiB"))
    blocks = plan.manifest.blocks
    assert len(blocks) > 2
    assert plan.memory_bytes <= 900 << 20
    assert sorted(run for block in blocks for run in block.runs) == list(range(301))
    assert len({len(block.runs) for block in blocks[:-1]}) == 1


@pytest.mark.parametrize("workers", [2, 7])
def test_workers_get_equal_costs(workers):
    grid = {"network.hidden": [[8], [64, 64], [256, 256]]}
    sweep = dd_rl.Sweep(agent=dd_rl.A2C(), env=dd_rl.FrozenLake(), seeds=50, steps=10**6, grid=grid)
    plan, costs = Plan.of(sweep, worker=Worker(0, workers)), np.zeros(workers)
    for block in plan.manifest.blocks:
        costs[block.worker] += run_costs(plan.blueprints, block.groups).sum()
    assert costs.max() < 1.15 * costs.mean()
    assert sorted(run for block in plan.manifest.blocks for run in block.runs) == list(range(150))


def test_more_workers_than_runs_leaves_some_idle(tmp_path):
    sweep = dd_rl.Sweep(agent=dd_rl.QLearning(), env=dd_rl.FrozenLake(), steps=10)
    assert not dd_rl.run(sweep, tmp_path, worker=(2, 3), progress=False).finished.any()
    assert dd_rl.run(sweep, tmp_path, worker=(0, 3), progress=False).finished.all()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_exits(file, tmp_path, number):
    arguments = command("run", file, "--out", tmp_path, "--set", "steps=1e9")
    # A handler of ours makes the child's the default, where a shell's background job would ignore the signal.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        signal.signal(signal.SIGINT, usual)
        assert any("steps/s" in line for line in child.stdout)
        assert "running" in dd_rl_cli("status", tmp_path).stdout
        child.send_signal(number)
        child.send_signal(number)
        assert child.wait(100) == 128 + number
        assert (
            f"Stopped. {int(dd_rl.load(tmp_path).total_steps.sum()):,} steps are saved" in child.stderr.read()
        )
    assert (dd_rl.load(tmp_path).total_steps > 0).all()
    assert "stopped" in dd_rl_cli("status", tmp_path).stdout


def test_a_sweep_killed_again_and_again_ends_with_the_same_bits():
    soak = [sys.executable, ROOT / "benchmarks/soak.py", "--kills", "4", "--episodes", "4000"]
    assert "equal bit for bit" in subprocess.run(soak, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("text", "size"), [("4GiB", 4 << 30), ("4g", 4 << 30), ("800 MB", 8e8), ("4e9", 4e9), (2e9, 2e9)]
)
def test_memory_as_people_write_it(text, size):
    assert parse_memory(text) == size


@pytest.mark.parametrize("text", ["4", "lots", "-1GB", "1,5GB", "", float("nan")])
def test_memory_without_a_clear_size_is_refused(text):
    with pytest.raises(InputError, match="with its unit"):
        parse_memory(text)


@pytest.mark.parametrize(
    ("text", "minutes"), [("90", 90), ("5:30", 6), ("4:00:00", 240), ("2-03", 3060), ("1-00:30", 1470)]
)
def test_times_are_read_as_slurm_reads_them(text, minutes):
    assert cluster.Request.of(text, 1, 0, "1GiB", {}, []).minutes == minutes


@pytest.mark.parametrize("option", ["comment=a\nrm -r x", "a b=c", "array=1-5", "mem=1G"])
def test_an_sbatch_option_stays_one_option(option):
    with pytest.raises(InputError):
        cluster.Request.of("90", 1, 0, "1GiB", {}, [option])
