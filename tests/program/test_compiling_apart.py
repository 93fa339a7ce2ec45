"""On a CPU each group has its own executables, and trains while later ones compile."""

import signal
from concurrent.futures import Future

import jax
import pytest
import xarray

import dd_rl
from dd_rl import A2C, FrozenLake, InputError, Sweep
from dd_rl.backends import CPU
from dd_rl.planning import cache
from dd_rl.program import compiler
from dd_rl.program.compiler import Compiler
from dd_rl.runtime.recorder import Recorder
from dd_rl.store import folder
from tests.helpers import assert_close

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator's wave is one program")


def run(out, widths=(3, 5)):
    grid = {"agent.rollout_steps": list(widths)}
    sweep = Sweep(agent=A2C(), env=FrozenLake(), network={"hidden": [2]}, grid=grid, seeds=2, steps=3000)
    return dd_rl.run(sweep, out, progress=False).load()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The module's tests begin with only this in their cache."""
    own = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "_folder", lambda: own)
        yield run(tmp_path_factory.mktemp("whole"))


def test_a_stop_saves_the_first_group_while_the_second_still_compiles(whole, tmp_path):
    compile_, take, asked = Compiler.compile, Recorder.take, []

    def only_the_first_groups(self, source):
        asked.append(source)
        return compile_(self, source) if len(asked) <= 2 else Future()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Compiler, "compile", only_the_first_groups)
        patch.setattr(Recorder, "take", lambda *each: take(*each) or signal.raise_signal(signal.SIGINT))
        run(tmp_path)

    assert len(folder.stored_manifest(tmp_path).blocks) == 1
    assert dd_rl.load_policy(tmp_path, rollout_steps=3, seed=0).params
    with pytest.raises(InputError, match="no checkpoint of this run yet"):
        dd_rl.load_policy(tmp_path, rollout_steps=5, seed=0)
    xarray.testing.assert_equal(run(tmp_path), whole)


def test_a_new_axis_value_compiles_only_itself(whole, tmp_path, monkeypatch):
    compile_, names = compiler._compile, []

    def noted(lowered, *others):
        names.append(lowered.as_text().split()[1])
        compile_(lowered, *others)

    monkeypatch.setattr(compiler, "_compile", noted)
    run(tmp_path, (3, 4, 5))
    assert names.count("@jit_chunk") == 1


@pytest.mark.parametrize("apart", [True, False])
def test_several_devices_give_the_same_runs(whole, tmp_path, monkeypatch, apart):
    """A CPU needs them if it has many cores, and accelerators spread one program over them."""
    monkeypatch.setattr(CPU, "calls_at_once", 1)
    monkeypatch.setattr(CPU, "compiles_apart", apart)
    assert_close(run(tmp_path, (3,)).squeeze(), whole.sel(rollout_steps=3).squeeze())
