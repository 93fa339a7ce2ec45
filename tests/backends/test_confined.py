"""What makes a sweep fast on the CPU holds for our programs, whatever ran first, and for no others."""

import os
import subprocess
import sys

import jax
import pytest

from dd_rl.backends import CPU

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="about the CPU")


def test_only_our_compilations_make_a_large_loop_one_kernel():
    def is_one_kernel(options):
        loop = jax.jit(lambda x, n: jax.lax.fori_loop(0, n, lambda _, x: x * x + 1, x))
        return "xla_cpu_small_call" in loop.lower(jax.numpy.ones(10_000), 3).compile(options).as_text()

    assert is_one_kernel(CPU().compiler_options(1, uses_library=False))
    assert not is_one_kernel({"xla_cpu_prefer_vector_width": 512})
    assert not is_one_kernel(None)


def test_every_core_is_a_device_after_jax_has_started():
    script = """
import os, jax
jax.numpy.zeros(1)
from dd_rl.backends import backend, devices
assert len(backend().devices()) == devices.usable_cores()
backend().compiler_options(1, uses_library=False)
assert jax.device_count() == 1 and "XLA_FLAGS" not in os.environ
"""
    plain = {
        key: value for key, value in os.environ.items() if key not in ("JAX_NUM_CPU_DEVICES", "XLA_FLAGS")
    }
    subprocess.run([sys.executable, "-c", script], env=plain, check=True)
