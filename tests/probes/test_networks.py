"""Sharpness, dormancy, rank and norms, against dense and hand-made answers."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import dd_rl
from dd_rl.backends import Accelerator
from dd_rl.probes.held_out import held_out_step
from dd_rl.probes.plasticity import effective_rank
from dd_rl.probes.sharpness import top_eigenvalue
from dd_rl.training.measure import measure
from tests.helpers import QUICK_AGENTS, one_run, playing, title


def measurer(run, state):
    def values(params):
        changed = state._replace(learner=state.learner._replace(params=params))
        return measure(run, changed, lambda _, compute, __: compute()).values

    compiled = jax.jit(values)
    return lambda params: jax.tree.map(float, compiled(params))


class Dense(dd_rl.Probe):
    def measure(self, run):
        weights, unflatten = ravel_pytree(run.params)
        hessian = jax.hessian(lambda flat: run.loss(unflatten(flat)))(weights)
        scaled = hessian * jnp.abs(weights) * jnp.abs(weights)[:, None]
        return {
            "dense": jnp.linalg.eigvalsh(hessian)[-1],
            "dense_relative": jnp.linalg.eigvalsh(scaled)[-1],
            "asymmetry": jnp.abs(hessian - hessian.T).max(),
        }


@pytest.mark.parametrize("agent", [QUICK_AGENTS[index] for index in (0, 4, 5)], ids=title)
def test_sharpness_is_the_dense_hessian_s(agent):
    run, state = one_run(**playing(agent), network={"hidden": [6, 5]}, probes=["sharpness", Dense()])
    found = measurer(run, state)(state.learner.params)
    assert found["sharpness"] == pytest.approx(found["dense"], rel=1e-3)
    assert found["relative_sharpness"] == pytest.approx(found["dense_relative"], rel=1e-3)
    assert found["asymmetry"] < 1e-5 * found["dense"]


def test_a_q_network_s_probes_against_numpy_and_under_rescaling():
    run, state = one_run(agent=dd_rl.DQN(), network={"hidden": [6]}, probes=["sharpness", "dormancy", "rank"])
    params = jax.tree.map(np.array, state.learner.params)
    first, last = params["q"]["hidden_0"], params["q"]["output"]
    first["bias"][:] = [-9, -9, 1, 1, 1, 0]
    first["kernel"][:, 5] = 1e-3  # alive, and yet dormant
    values = measurer(run, state)
    found = values(params)

    online = run.bare_model.functions(run.bare_model.view(params))
    batch = run.experience.whole(held_out_step(run.env, run.agent, online, state.held_out, run.seed, 0))
    target = batch.reward + 0.99 * ~batch.terminated * state.copied_target["q"]["values"][
        batch.next_observation
    ].max(-1)
    weights, unflatten = ravel_pytree(params["q"])

    def loss(flat):
        first, last = unflatten(flat).values()
        q = jax.nn.relu(first["kernel"][batch.observation] + first["bias"]) @ last["kernel"] + last["bias"]
        return 0.5 * jnp.mean((q[np.arange(len(q)), batch.action] - target) ** 2)

    assert found["sharpness"] == pytest.approx(
        np.linalg.eigvalsh(jax.jit(jax.hessian(loss))(weights))[-1], rel=1e-4
    )
    assert found["gradient_norm"] == pytest.approx(np.linalg.norm(jax.jit(jax.grad(loss))(weights)), rel=1e-4)
    assert found["weight_norm"] == pytest.approx(np.linalg.norm(weights), rel=1e-5)
    assert found["dormant_fraction"] == 0.5
    singular = np.linalg.svdvals(np.maximum(first["kernel"] + first["bias"], 0)[state.held_out.observations])[
        :4
    ]
    shares = singular / singular.sum()
    assert found["effective_rank"] == pytest.approx(np.exp(-shares @ np.log(shares)), rel=1e-4)

    scale = np.float32([1, 2, 10, 0.1, 3, 1])
    first["kernel"] *= scale
    first["bias"] *= scale
    last["kernel"] /= scale[:, None]
    rescaled = values(params)
    assert rescaled["relative_sharpness"] == pytest.approx(found["relative_sharpness"], rel=1e-4)
    assert rescaled["sharpness"] > 5 * found["sharpness"]


def test_the_top_eigenvalue_is_the_greatest_and_not_the_largest_in_size():
    spectrum = jnp.array([-50.0, -1, 0.5, 2, 2])
    assert top_eigenvalue(lambda vector: spectrum * vector, jnp.ones(5), 24) == pytest.approx(2, rel=1e-4)
    assert top_eigenvalue(jnp.zeros_like, jnp.ones(5), 24) == 0
    assert np.isnan(top_eigenvalue(lambda vector: vector * jnp.nan, jnp.ones(5), 24))


def test_effective_rank_counts_equal_directions():
    assert effective_rank(jnp.diag(jnp.array([3.0, 3, 3, 0]))) == pytest.approx(3)
    assert effective_rank(jnp.zeros((4, 4))) == 0


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="reads the CPU's calls")
def test_lapack_never_gets_a_batch_which_could_deadlock_the_devices():
    def both(matrix):
        return effective_rank(matrix), top_eigenvalue(lambda vector: matrix @ vector, matrix[0], 5)

    program = jax.jit(jax.vmap(both)).lower(jnp.ones((3, 5, 5))).as_text()
    assert re.findall(r"custom_call @lapack.*\(tensor<(\w+)>\) ->", program) == ["5x5xf32"] * 2


def test_a_probe_keeps_its_own_schedule_and_measures_the_end(train):
    probes, reset = [{"name": "dormancy", "every": 25}, "churn"], dd_rl.Reset(every=28, until=28)
    results = train(
        agent=[dd_rl.A2C(), dd_rl.QLearning()], probes=probes, interventions=reset, steps=65, probe_every=10
    ).squeeze()
    for name in ("dormant_fraction", "weight_norm"):
        assert results.step[results[name].sel(agent="a2c").notnull()].values.tolist() == [30, 50, 65]
        assert results[name].sel(agent="q_learning").isnull().all()
    assert results.greedy_churn.sel(lag=5).notnull().values.tolist() == [
        [True, True, False, True, True, True, False],  # the reset is not churn
        [True] * 6 + [False],
    ]


@pytest.mark.parametrize("shape", [(6, 40), (40, 6), (9, 9)])
def test_an_accelerator_finds_singular_values_as_precisely_with_no_svd(shape):
    generator, least = np.random.default_rng(0), min(shape)
    expected = np.append(np.logspace(0, -5, least - 2), [0, 0])
    left, right = (np.linalg.qr(generator.normal(size=(size, least)))[0] for size in shape)
    found = jax.jit(Accelerator().singular_values)(matrix := np.float32(left * expected @ right.T))
    np.testing.assert_allclose(np.sort(found)[::-1], expected, rtol=0, atol=5e-7)
    assert "svd" not in str(jax.make_jaxpr(Accelerator().singular_values)(matrix))
