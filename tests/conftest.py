import itertools
import os
import tempfile

import pytest

# Before JAX starts: two devices whatever the machine, and a compile cache apart from the user's.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", (_cache := tempfile.TemporaryDirectory()).name)

import dd_rl
from dd_rl.devices import use_all_cores

use_all_cores()


@pytest.fixture
def train(tmp_path):
    """Train a sweep given as keywords. The folder is the result's `encoding["source"]`."""
    numbers = itertools.count()

    def run(batching="auto", **settings):
        sweep = dd_rl.Sweep(**{"env": dd_rl.FrozenLake(), "network": {"hidden": [8]}, **settings})
        return dd_rl.run(sweep, tmp_path / f"run{next(numbers)}", batching=batching, progress=False)

    return run
