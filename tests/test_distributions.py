import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dd_rl import noise
from dd_rl.distributions import Categorical, Gaussian, SquashedGaussian


@pytest.mark.parametrize(
    ("logits", "expected"),
    [([1e4, -1e4, 0.0], 0), ([0.0, -np.inf, 0.0], np.log(2)), ([3.0, 3.0, 3.0], np.log(3))],
)
def test_entropy_and_its_gradient_stay_finite(logits, expected):
    entropy, gradient = jax.value_and_grad(lambda x: Categorical.from_logits(x).entropy())(jnp.array(logits))
    assert entropy == pytest.approx(expected, abs=1e-6)
    assert np.isfinite(gradient).all()


def test_epsilon_greedy_splits_ties():
    policy = Categorical.epsilon_greedy(jnp.array([1.0, 3.0, 3.0, 2.0]), 0.2)
    np.testing.assert_allclose(policy.probabilities, [0.05, 0.45, 0.45, 0.05], rtol=1e-6)
    assert Categorical.epsilon_greedy(jnp.array([1.0, 3.0]), 0.0).entropy() == 0


def test_samples_follow_the_probabilities_and_never_take_an_impossible_action():
    probabilities = np.float32([0, 0.1, 0.6, 0, 0.3, 0])
    words = np.linspace(0, 2**32 - 1, 100_000).astype(np.uint32)[:, None]
    counts = np.bincount(Categorical(probabilities, None).sample(noise.uniform(words)), minlength=6)
    np.testing.assert_allclose(counts / len(words), probabilities, rtol=1e-3)


@pytest.mark.parametrize(("mean", "log_std"), [(0.0, -3.0), (0.5, 0.0), (-2.0, 1.0)])
def test_a_squashed_gaussians_entropy_equals_its_samples(mean, log_std):
    policy = SquashedGaussian(Gaussian(jnp.array([mean]), jnp.array([log_std])))
    uniforms = (np.arange(100_000)[:, None] + 0.5) / 100_000
    actions, log_probabilities = policy.sample_with_log_probability(uniforms)
    np.testing.assert_allclose(actions, policy.sample(uniforms), atol=1e-6)
    assert policy.entropy() == pytest.approx(-float(log_probabilities.mean()), abs=0.01)


def test_a_saturated_squashed_gaussian_stays_finite():
    def log_probability(mean):
        return SquashedGaussian(Gaussian(mean, jnp.zeros(1))).sample_with_log_probability(jnp.array([0.3]))[1]

    assert all(np.isfinite(each).all() for each in jax.value_and_grad(log_probability)(jnp.array([1e4])))
