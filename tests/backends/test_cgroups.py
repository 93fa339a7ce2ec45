"""Limits on cores and memory, read from files like the system's."""

import math
import os

import pytest

from dd_rl.backends import cgroups, devices
from dd_rl.planning.resources import memory_budget

MIB = 1 << 20
VERSION_2 = {
    "cgroup": "0::/job/step\n",
    "mountinfo": "30 24 0:26 / {root}/fs rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
    "fs/job/cpu.max": "150000 100000\n",
    "fs/job/memory.max": f"{300 * MIB}\n",
    "fs/job/memory.current": f"{150 * MIB}\n",
    "fs/job/memory.stat": f"anon {100 * MIB}\nactive_file {20 * MIB}\ninactive_file {30 * MIB}\n",
    "fs/job/step/cpu.max": "max 100000\n",
    "fs/job/step/memory.max": "max\n",
    "fs/job/step/memory.current": f"{90 * MIB}\n",
}
VERSION_1 = {
    "cgroup": "5:cpuset:/\n4:memory:/job/step\n2:cpu,cpuacct:/docker/abc\n0::/\n",
    "mountinfo": "31 24 0:27 /docker/abc {root}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 24 0:28 / {root}/memory rw - cgroup cgroup rw,memory\n"
    "33 24 0:29 / {root}/unified rw - cgroup2 cgroup2 rw\n",
    "cpu/cpu.cfs_quota_us": "150000\n",
    "cpu/cpu.cfs_period_us": "100000\n",
    "memory/memory.limit_in_bytes": "9223372036854771712\n",
    "memory/job/memory.limit_in_bytes": f"{300 * MIB}\n",
    "memory/job/memory.usage_in_bytes": f"{150 * MIB}\n",
    "memory/job/memory.stat": f"inactive_file 0\ntotal_active_file 0\ntotal_inactive_file {50 * MIB}\n",
}


@pytest.fixture
def system(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.format(root=tmp_path))

    return write


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_the_limits_of_any_group_above_count(system, files):
    system(files)
    assert devices.usable_cores() == 2
    assert devices.available_host_memory() == 200 * MIB
    assert 180 * MIB < memory_budget(None) <= 270 * MIB


@pytest.mark.parametrize("files", [{}, VERSION_1 | {"cpu/cpu.cfs_quota_us": "-1\n", "cgroup": "2:cpu:/\n"}])
def test_without_limits_the_whole_host_counts(system, files):
    system(files)
    assert (devices.usable_cores(), cgroups.free_memory()) == (64, math.inf)
