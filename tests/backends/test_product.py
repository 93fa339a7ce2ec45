import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dd_rl.backends import CPU, Accelerator, backend
from tests.conftest import OPTIMISED

# One of each arrangement, with sizes that leave part of a tile over.
SHAPES = [(1, 33, 5), (1, 9, 20), (19, 1, 7), (19, 33, 3), (16, 131, 135), (67, 5, 37), (150, 21, 9)]
SHAPES += [(520, 36, 56)]  # large enough to be transposed in blocks


def layer(multiply, spread):
    return lambda x, kernel, bias: jnp.sin(multiply(x, kernel) + spread(bias, len(x))).mean()


FAST = layer(lambda x, kernel: backend().product(x, backend().laid_out(kernel)), backend().repeated)
PLAIN = layer(jnp.matmul, lambda bias, _: bias)


def arguments(rows, inner, columns, *leading):
    random = np.random.default_rng(0)
    shapes = (rows, inner), (inner, columns), (columns,)
    return [random.uniform(-1, 1, (*leading, *shape)).astype(np.float32) for shape in shapes]


def assert_agree(compute, inputs, options=None):
    found = jax.jit(lambda each: compute(FAST, each), compiler_options=options)(inputs)
    expected = jax.jit(lambda each: compute(PLAIN, each))(inputs)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-6), found, expected)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="other devices take plain products")
def test_values_and_gradients_in_a_single_kernel_are_the_plain_ones():
    def in_a_loop(function, cases):
        return [jax.lax.map(lambda each: jax.value_and_grad(function, (0, 1, 2))(*each), c) for c in cases]

    options = OPTIMISED | CPU().compiler_options(1, uses_library=False)
    assert_agree(in_a_loop, [arguments(*shape, 2) for shape in SHAPES], options)


def test_it_can_be_batched_and_differentiated_again():
    def curvature(function, inputs):
        return jax.vmap(lambda *each: jax.jvp(jax.grad(function, (0, 1, 2)), each, each))(*inputs)

    with jax.default_matmul_precision("highest"):
        assert_agree(curvature, arguments(8, 20, 17, 3))


@pytest.mark.parametrize(
    ("sides", "strides"), [((3, 2), (1, 1)), ((3, 4), (2, 3)), ((1, 2), (2, 4)), ((7, 9), (7, 9))]
)
def test_patches_and_their_derivatives_are_the_plain_ones(sides, strides):
    def derivatives(kind, images):
        def cut(images):
            return kind.patches(images, sides, strides)

        def score(images):
            patches = cut(images)
            return jnp.sin(patches + jnp.arange(patches.size).reshape(patches.shape)).sum()

        return jax.vmap(lambda each: (cut(each), jax.jvp(jax.grad(score), (each,), (each,))))(images)

    images = np.random.default_rng(0).uniform(-1, 1, (2, 3, 7, 9, 5)).astype(np.float32)
    found, expected = (
        jax.jit(derivatives, static_argnums=0)(kind, images) for kind in (CPU(), Accelerator())
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)
