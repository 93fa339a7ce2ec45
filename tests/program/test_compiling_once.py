"""One trace and one compilation serve all chunks, all values of a float setting, and all equal waves."""

import chex
import jax
import numpy as np

import dd_rl
from dd_rl import A2C, FrozenLake, Sweep
from dd_rl.backends import WaveLimits, backend
from dd_rl.program.batch import Batch
from dd_rl.program.program import Program
from dd_rl.store import folder


def test_nothing_is_traced_or_compiled_after_the_first_chunk(tmp_path, monkeypatch, caplog):
    chex.clear_trace_counter()
    for name in ("start", "advance"):
        monkeypatch.setattr(Batch, name, chex.assert_max_traces(getattr(Batch, name), n=1))
    monkeypatch.setattr(type(backend()), "wave_limits", WaveLimits(runs=4 / len(backend().devices())))
    advance, compilations = Program.advance, []

    def counted(program, *arguments):
        compilations.append(caplog.text.count("Compiling "))
        return advance(program, *arguments)

    monkeypatch.setattr(Program, "advance", counted)
    grid = {"agent.learning_rate": [0.1, 0.01, 0.001], "agent.gamma": [0.5, 0.9]}
    sweep = Sweep(agent=A2C(), env=FrozenLake(), network={"hidden": [4]}, grid=grid, seeds=2, steps=300)
    with jax.log_compiles():
        results = dd_rl.run(sweep, tmp_path, progress=False)

    waves = len(folder.stored_manifest(tmp_path).blocks)
    assert 1 < waves < len(compilations)
    assert compilations[0] == caplog.text.count("Compiling ") > 0
    assert np.unique(results.final_mean_value).size == sweep.runs
