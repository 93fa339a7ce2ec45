import jax
import numpy as np
import pytest

from dd_rl.experience.on_policy import order_of


@pytest.mark.parametrize("size", [1, 300, 2**16])
def test_the_shuffle_is_a_stable_argsort(size):
    words = np.random.default_rng(0).integers(2**32, size=(2, size), dtype=np.uint32)
    words[1] &= 0xC0010003  # ties in either digit, and in both
    np.testing.assert_array_equal(jax.jit(order_of)(words), np.argsort(words, kind="stable"))
