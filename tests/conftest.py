import gc
import itertools
import os
import signal
import tempfile
from importlib import metadata
from unittest import mock

import pytest

# Before JAX starts: two devices whatever the machine, and a compile cache apart from the user's.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", (_cache := tempfile.TemporaryDirectory()).name)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")

import jax

import dd_rl
from dd_rl.program.program import Program
from tests.helpers import OPTIMISED, QUICK_FLAGS

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore Ctrl-C
gc.set_threshold(100_000)  # as the command does, since tracing makes millions of objects

if jax.config.values["jax_platforms"] == "cpu" or not any(metadata.entry_points(group="jax_plugins")):
    with mock.patch.dict(os.environ, XLA_FLAGS=f"{os.environ.get('XLA_FLAGS', '')} {QUICK_FLAGS}"):
        jax.numpy.zeros(1)  # XLA reads its flags once, and the commands that tests start keep the usual ones


# For all tests and fixtures, so that a module's shared results have the same rounding as its tests'.
_usual_options = Program._compiler_options
Program._compiler_options = lambda *arguments: {
    name: value for name, value in _usual_options(*arguments).items() if name not in OPTIMISED
}


@pytest.fixture(autouse=True)
def optimise_if_marked(request, monkeypatch):
    """Undo the quick flags for the test's own sweeps. Fixtures of a wider scope still compile quickly."""
    if "optimised" in request.keywords:
        monkeypatch.setattr(Program, "_compiler_options", lambda *each: OPTIMISED | _usual_options(*each))


@pytest.fixture
def train(tmp_path):
    """Train a sweep given as keywords. The folder is the result's `encoding["source"]`."""
    numbers = itertools.count()

    def run(batching="auto", **settings):
        sweep = dd_rl.Sweep(**{"env": dd_rl.FrozenLake(), "network": {"hidden": [8]}, **settings})
        return dd_rl.run(sweep, tmp_path / f"run{next(numbers)}", batching=batching, progress=False)

    return run
