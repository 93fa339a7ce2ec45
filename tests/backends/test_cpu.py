import jax
import numpy as np
import pytest

from dd_rl.backends import CPU


@pytest.mark.parametrize("size", [1, 300, 2**16])
def test_the_shuffle_is_a_stable_argsort(size):
    random_bits = np.random.default_rng(0).integers(2**32, size=(2, size), dtype=np.uint32)
    random_bits[1] &= 0xC0010003  # ties in either digit, and in both
    np.testing.assert_array_equal(jax.jit(CPU().argsort)(random_bits), np.argsort(random_bits, kind="stable"))
