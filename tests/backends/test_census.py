"""Counting a GPU's work. Only the last test needs the compiler."""

import json

import jax
import jax.numpy as jnp
import pytest

from dd_rl.backends import cuda_plugin
from dd_rl.backends.census import take_census
from dd_rl.backends.hlo import Module
from tests.helpers import dd_rl_cli

# A loop of unknown length, with a branch and a loop of five turns in it.
HLO = """
%learn (p: f32[8]) -> f32[8] {
  %p = f32[8]{0} parameter(0)
  %first = f32[8]{0} negate(%p)
  ROOT %second = f32[8]{0} negate(%first)
}
%skip (p: f32[8]) -> f32[8] {
  %p = f32[8]{0} parameter(0)
  ROOT %same = f32[8]{0} copy(%p)
}
%test (p: f32[8]) -> pred[] {
  %p = f32[8]{0} parameter(0)
  ROOT %less = pred[] compare(%p, %p)
}
%body (p: f32[8]) -> f32[8] {
  %p = f32[8]{0} parameter(0)
  %c = f32[8]{0} conditional(%p), branch_computations={%skip, %learn}, op_name="expect=9/expect=.25/cond"
  ROOT %w = f32[8]{0} while(%c), condition=%test, body=%skip, {"known_trip_count":{"n":"5"}}
}
ENTRY %main (p: f32[8]) -> f32[8] {
  %p = f32[8]{0} parameter(0)
  ROOT %w = f32[8]{0} while(%p), condition=%test, body=%body, op_name="vmap(expect=100)/while"
}
"""
THUNKS = """
001: kWhile
condition:
    002: kCustomKernel less
  body:
{graph}      003: kConditional
        branch_0:
          004: kCopy
        branch_1:
          005: kCustomKernel first
          006: kCustomKernel second
    {indent}007: kWhile
condition:
        008: kCustomKernel less
      {indent}body:
          009: kCopy
"""


@pytest.mark.parametrize(
    ("graph", "indent", "branches"), [("", "  ", 1), ("    010: kCommandBuffer\n", "", 0)]
)
def test_loops_and_branches_count_as_often_as_they_run(graph, indent, branches):
    thunks = THUNKS.format(graph=graph, indent=indent).replace("        008", f"        {indent}008")
    census = take_census(HLO, thunks, steps=100)
    assert census.launches == pytest.approx(1.01 + (0.25 * 2 + 0.75) + 5)
    assert census.launches == pytest.approx(sum(kernel.per_step for kernel in census.kernels))
    assert census.waits == pytest.approx(1.01 + branches)
    assert census.flops == pytest.approx(8 * (1.01 + 0.25 * 2))


def test_arithmetic_and_traffic_count_only_what_a_kernel_touches():
    def work(function, *shapes, donated=()):
        arrays = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
        module = Module(jax.jit(function, donate_argnums=donated).lower(*arrays).compile().as_text())
        last = module["ENTRY"][-1]
        return module.flops(last), module.traffic(last)

    assert work(jnp.matmul, (3, 5), (5, 5)) == (2 * 3 * 5 * 5, 4 * (15 + 25 + 15))
    assert work(lambda large, row: large.at[7].set(row + large[2]), (1000, 10), (10,), donated=0)[1] < 200


@pytest.mark.parametrize(
    ("options", "message"), [(["--device", "h1000"], "did you mean 'h100'"), (["--kernels"], "--device h100")]
)
def test_unclear_options_are_refused(options, message):
    refused = dd_rl_cli("plan", "sweep.toml", *options)
    assert refused.returncode == 2
    assert message in refused.stderr


@pytest.mark.skipif(cuda_plugin.is_installed(), reason="the extra compile-cuda is installed")
def test_a_missing_compiler_is_named():
    assert "dd-rl[compile-cuda]" in dd_rl_cli("plan", "sweep.toml", "--device", "h100").stderr


@pytest.mark.skipif(not cuda_plugin.is_installed(), reason="needs the extra compile-cuda")
def test_a_plan_for_an_absent_gpu_has_waves_that_fit_it(tmp_path):
    (file := tmp_path / "sweep.toml").write_text(
        'seeds = 1000\nsteps = 10_000\nenv.name = "FrozenLake"\nnetwork.hidden = [256]\n'
        'agent = {name = "a2c", num_envs = 64}'
    )
    done = dd_rl_cli("plan", file, "--device", "h100", "--memory", "100MiB", "--json", "--kernels")
    assert (done.returncode, done.stderr) == (0, "")
    figures = json.loads(done.stdout)
    assert len(figures["waves"]) > 1
    assert sum(wave["runs"] for wave in figures["waves"]) == 1000
    assert 20 << 20 < figures["device_bytes"] <= 100 << 20
    assert 5 < 64 * figures["kernels_per_step"] < 200
    assert figures["host_waits_per_step"] < 0.02
    listed = sum(kernel["per_step"] for kernel in figures["kernels"])
    assert listed == pytest.approx(figures["kernels_per_step"], rel=0.2)
