import sys
import time
import tracemalloc

import pytest

from dd_rl import InputError, Sweep
from dd_rl.sweep.file import MAX_BYTES, parse_override

BASE = {"steps": 100, "agent": {"name": "dqn"}, "env": {"name": "FrozenLake"}}
SIZES = {"agent.buffer_size": range(1, 501)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": 1e9}, "seeds: .*1000000"),
        ({"seeds": 2001, "grid": SIZES}, "seeds: 500 × 2,001 runs is past the limit of 1,000,000"),
        (
            {"grid": {**SIZES, "agent.batch_size": range(1, 102)}},
            "grid.agent.buffer_size: 500 × 101 settings",
        ),
        ({"grid": {"agent.buffer_size": range(10**9)}}, "grid.agent.buffer_size: .*limit of 50,000"),
        ({"grid": {f"env.key{number}": [1] for number in range(9999)}}, "grid.env.key200: .*200 keys"),
        ({"steps": 3e9}, "steps: .*2000000000"),
        ({"steps": None, "episodes": 1e9}, "episodes: .*2,000,000,000 steps"),
        ({"network": {"hidden": [16_385]}}, r"network.hidden\[1\]: .*16384"),
        ({"network": {"hidden": [1] * 65}}, "network.hidden: may have at most 64 entries$"),
        ({"grid": {"network.hidden": [[each] for each in [*range(1, 100), 1e6]], **SIZES}}, "hidden.*16384"),
        ({"env": {"name": "FrozenLake", "map": ["SG"] * 129}}, "env.map: .*128"),
        ({"env": {"name": "ProceduralLake", "size": 17}}, "env.size: .*16"),
        ({"env": {"name": "ProceduralLake", "levels": 10_001}}, "env.levels: .*10000"),
        ({"steps": None, "updates": 1, "data": {"transitions": 2e6}}, "data.transitions: .*1000000"),
        ({"agent": {"name": "a2c", "num_envs": 1e6, "rollout_steps": 11}}, "agent: .*10,000,000 rows"),
    ],
)
def test_a_limit_refuses_at_once(settings, message):
    tracemalloc.start()
    try:
        start = time.thread_time()
        with pytest.raises(InputError, match=message):
            Sweep(**BASE | settings)
        assert time.thread_time() - start < 1
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


def test_a_huge_file_is_not_read(tmp_path):
    with (tmp_path / "results.nc").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match=r"results\.nc: is past the limit of 64 MiB"):
        Sweep.from_file(tmp_path / "results.nc")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seeds = " + "[" * 40 + "]" * 40, "seeds: nests .* 32 levels"),
        ("seeds = " + "[" * 5000 + "]" * 5000, "nests .* 32 levels"),
        ("grid." * 2000 + "a = 1", "grid.*: nests .* 32 levels"),
        ("seeds = " + "9" * 5000, "too many digits"),
        ("seeds = 0x" + "f" * 5000, "seeds: .*too many digits"),
    ],
    ids=["lists", "lists past the parser", "keys", "decimal", "hexadecimal"],
)
def test_what_python_cannot_hold_is_refused(tmp_path, line, message):
    (tmp_path / "full.toml").write_text(line)
    (tmp_path / "empty.toml").touch()
    with pytest.raises(InputError, match=message):
        Sweep.from_file(tmp_path / "full.toml")
    with pytest.raises(InputError, match=message):
        Sweep.from_file(tmp_path / "empty.toml", dict([parse_override(line)]))


def lines_run(settings):
    """A measure of work that does not depend on the machine's load."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        Sweep(**BASE | settings)
    finally:
        sys.settrace(previous)
    return count


AXES = {
    "values": lambda values: {"grid": {"agent.buffer_size": values}},
    "agents": lambda values: {"agent": [{"name": "dqn", "label": str(each)} for each in values]},
    "variants": lambda values: {
        "interventions": ["reset"],
        "variant": [{"label": str(each), "interventions.every": each} for each in values],
    },
    "lists": lambda values: {
        "grid": {"interventions": [[{"name": "reset", "every": each}] for each in values]}
    },
    "settings": lambda values: {"interventions": ["reset"], "grid": {"interventions.every": values}},
}


@pytest.mark.parametrize("axis", AXES)
def test_work_grows_linearly_with_an_axis(axis):
    Sweep(**BASE | AXES[axis](range(1, 2)))  # fills the caches
    assert lines_run(AXES[axis](range(1, 201))) < 10.2 * lines_run(AXES[axis](range(1, 21)))
