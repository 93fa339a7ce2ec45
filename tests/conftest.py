import itertools
import os
import tempfile

import pytest

# Before JAX starts: two devices whatever the machine, and a compile cache apart from the user's.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", (_cache := tempfile.TemporaryDirectory()).name)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")

import jax

import dd_rl
from dd_rl.devices import use_all_cores

use_all_cores()


@pytest.fixture(autouse=True)
def compile_quickly(request, monkeypatch):
    """Most tests are a few hundred steps, so compiling is all they cost. XLA's passes stay the same."""
    from dd_rl.engine.program import Program

    if "optimised" not in request.keywords and jax.default_backend() == "cpu":
        usual = Program._compiler_options
        quick = {"xla_backend_optimization_level": 0}
        if jax.__version_info__ < (0, 11):  # later ones have no such choice
            quick["xla_cpu_use_fusion_emitters"] = False
        monkeypatch.setattr(Program, "_compiler_options", lambda self: usual(self) | quick)


@pytest.fixture
def train(tmp_path):
    """Train a sweep given as keywords. The folder is the result's `encoding["source"]`."""
    numbers = itertools.count()

    def run(batching="auto", **settings):
        sweep = dd_rl.Sweep(**{"env": dd_rl.FrozenLake(), "network": {"hidden": [8]}, **settings})
        return dd_rl.run(sweep, tmp_path / f"run{next(numbers)}", batching=batching, progress=False)

    return run
