"""Submitting jobs and following them, with scripts in place of SLURM's commands."""

import os
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dd_rl import InputError
from dd_rl.backends import cpu
from dd_rl.cli.status import status_lines
from dd_rl.planning import resources
from dd_rl.planning.plan import Plan
from dd_rl.planning.resources import Worker
from dd_rl.runtime import cluster, driver
from dd_rl.runtime.request import Request

GIB = 1 << 30


@pytest.fixture
def fake(tmp_path, monkeypatch):
    (commands := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{commands}{os.pathsep}{os.environ['PATH']}")

    def write(name, script):
        (commands / name).write_text(f"#!/bin/sh\n{script}\n")
        (commands / name).chmod(0o755)

    write("sbatch", f'env > "{tmp_path}/env"; cp "$1" "{tmp_path}/script"; echo Submitted batch job 7')
    for name in ("srun", "squeue", "sacct", "nvidia-smi"):
        write(name, "exit 1")
    return write


@pytest.fixture
def work(tmp_path, fake):
    (file := tmp_path / "sweep.toml").write_text(
        'seeds=2\nsteps=9\nenv.name="FrozenLake"\nagent.name="sarsa"'
    )
    return cluster.Work.of(file, {}, tmp_path / "out", "auto", 2, Request.of("90", 2, 0, None, {}, []))


def test_jobs_inherit_nothing_from_a_job_that_submits_them(work, tmp_path, monkeypatch):
    given = {"SLURM_MEM_PER_CPU": "100", "SLURM_JOB_ID": "3", "SLURM_CONF": "mine", "SBATCH_ACCOUNT": "lab"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    list(cluster.submit(work, fresh=False, local=False))
    passed = {line.partition("=")[0] for line in (tmp_path / "env").read_text().splitlines()}
    assert passed & given.keys() == {"SLURM_CONF", "SBATCH_ACCOUNT"}
    assert given.items() <= os.environ.items()
    assert "#SBATCH --mem=8192M" in (tmp_path / "script").read_text()


def test_jobs_ask_for_the_memory_that_their_share_needs(work):
    settings = {"seeds": 200, "steps": 10**7, "agent": {"name": "dqn", "buffer_size": 10**7}}
    work = replace(work, settings=work.settings | settings)  # 45 GiB of buffers

    def asked(workers, gpus, given=None):
        request = Request.of("90", 2, gpus, given, {}, [])
        return replace(work, workers=workers, request=request).with_enough_memory().request.memory / GIB

    assert 1.3 * 45 / 2 < asked(workers=2, gpus=1) < 45
    assert asked(workers=2, gpus=0) == 8  # in waves
    assert asked(workers=2, gpus=1, given="3G") == 3


@pytest.mark.parametrize("size", ["2G", "2048", "2gb"])
def test_memory_for_each_core_replaces_the_jobs(work, tmp_path, size):
    request = Request.of("90", 3, 0, None, {}, [f"mem-per-cpu={size}"])
    assert request.memory == 6 * GIB
    list(cluster.submit(replace(work, request=request), fresh=False, local=False))
    script = (tmp_path / "script").read_text().splitlines()
    assert [line for line in script if "--mem" in line] == [f"#SBATCH --mem-per-cpu={size}"]


@pytest.mark.parametrize(
    ("memory", "option", "message"),
    [("4G", "mem-per-cpu=2G", "only one"), (None, "mem-per-cpu", "a size"), (None, "mem-per-cpu=9", "least")],
)
def test_unclear_memory_is_refused(memory, option, message):
    with pytest.raises(InputError, match=message):
        Request.of("90", 1, 0, memory, {}, [option])


@pytest.mark.parametrize("planned", [False, True])
def test_status_shows_the_jobs_that_failed(work, fake, planned):
    list(cluster.submit(work, fresh=False, local=False))
    if planned:
        Plan.of(work.sweep(), worker=Worker(0, 2)).manifest.write(work.root)
    (work.root / "jobs/7_0_0_log.out").write_text("error: no room\nsrun: error: Exited with exit code 1\n")

    def status(squeue):
        fake("squeue", squeue)
        return "\n".join(status_lines(work.root))

    assert "failed" not in status("exit 1")
    assert "jobs: 1 running, 1 pending" in status("echo 7_0 RUNNING; echo 7_1 PENDING")
    one = status("echo 7_0 OUT_OF_MEMORY; echo 7_1 PENDING")
    assert "job 7_0 failed (OUT_OF_MEMORY)" in one
    assert "job 7_1" not in one
    forgotten = status("echo slurm_load_jobs error: Invalid job id specified >&2; exit 1")
    assert "error: no room" in forgotten
    assert "job 7_1 failed, and left no log" in forgotten
    assert "submitted" not in forgotten.replace(str(work.root), "")


@pytest.mark.parametrize(("state", "waits"), [("RUNNING", True), ("COMPLETING", False)])
def test_a_pre_empted_job_waits_to_be_killed_and_a_cancelled_one_exits(work, fake, monkeypatch, state, waits):
    class Killed(Exception):
        pass

    def kill(seconds):
        raise Killed

    def stopped(*_, **__):
        raise SystemExit(128 + signal.SIGTERM)

    fake("squeue", f"echo 7 {state}")
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(cluster.Work, "_claim", lambda *_: None)
    monkeypatch.setattr(driver, "run", stopped)
    monkeypatch.setattr(cluster, "time", SimpleNamespace(sleep=kill))
    with pytest.raises(Killed if waits else SystemExit):
        work(0)


@pytest.fixture
def claim(monkeypatch):
    """What a worker takes of a machine with 6 cores and 10 GiB: its cores, its memory and its GPUs."""
    values = {}
    config = SimpleNamespace(values=values, update=values.__setitem__)
    monkeypatch.setattr(cluster, "jax", SimpleNamespace(config=config))
    monkeypatch.setattr(cluster, "signal", SimpleNamespace(signal=lambda *_: None, SIGTERM=0, SIG_DFL=0))
    monkeypatch.setattr(cluster, "usable_cores", lambda: 6)
    monkeypatch.setattr(cluster, "available_host_memory", lambda: 10 * GIB)
    monkeypatch.setattr(resources, "backend", cpu.CPU)
    monkeypatch.setattr(cpu, "free_host_memory", lambda: 10 * GIB)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5,6")

    def take(work, index):
        values["jax_num_cpu_devices"] = -1
        memory = work._claim(index)
        return values["jax_num_cpu_devices"], memory / GIB, os.environ["CUDA_VISIBLE_DEVICES"]

    return take


def test_a_job_takes_no_more_than_it_asked_for_or_the_node_has(work, claim):
    assert claim(work, 0) == (2, pytest.approx(7.2), "3,5,6")
    assert claim(replace(work, request=Request.of("90", 9, 0, "20G", {}, [])), 0) == (6, 9, "3,5,6")


def test_local_workers_share_the_machine_and_get_a_gpu_each(work, claim):
    work = replace(work, request=Request.of("90", 4, 1, None, {}, []))
    with pytest.raises(InputError, match="4 GPUs, and this machine shows 3"):
        list(cluster.submit(replace(work, workers=4), fresh=False, local=True))
    assert not work.root.exists()
    local = work.on_this_machine()
    assert [claim(local, index) for index in (0, 1)] == [(3, 4.5, "3"), (3, 4.5, "5")]


def test_local_gpus_are_those_that_the_driver_lists(work, fake, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    fake("nvidia-smi", "echo 'GPU 0: A100 (UUID: GPU-a)'; echo 'GPU 1: A100 (UUID: GPU-b)'")
    assert replace(work, request=replace(work.request, gpus=1)).on_this_machine().local_gpus == ("0", "1")
