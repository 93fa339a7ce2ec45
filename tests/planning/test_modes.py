"""Each group gets the compiler's mode that its own code needs, whatever trains beside it."""

import jax
import jax.numpy as jnp
import pytest

import dd_rl
from dd_rl import A2C, DQN, FrozenLake, Sweep
from dd_rl.backends import CPU, backend
from dd_rl.backends.operations import operations_in
from dd_rl.planning import modes
from dd_rl.planning.plan import Plan
from dd_rl.probes import Probe
from tests.toy_envs import Treadmill

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only the CPU has modes")


class Pessimist(DQN):
    def next_value(self, networks, observation):
        return networks.target["q"](observation).min(-1)


class Size(Probe):
    def measure(self, run):
        return {"size": jnp.abs(run.activity("q").features).mean()}


class Gram(Probe):
    def measure(self, run):
        features = run.activity("q").features
        return {"gram": (features.T @ features).mean()}


class Huge(Treadmill):
    def step_env(self, key, state, action, params):
        observation, state, reward, *rest = super().step_env(key, state, action, params)
        churn = jax.jit(lambda x: sum(jnp.sin(x + term) for term in range(30)))
        for _ in range(60):
            reward = churn(reward)
        return observation, state, reward, *rest


def sweep_of(**settings):
    usual = {"agent": DQN(), "env": FrozenLake(), "network": {"hidden": [64]}, "seeds": 2, "steps": 100}
    return Sweep(**usual | settings)


def planned(**settings):
    """Each group's runs, and whether it calls the library."""
    plan, found = Plan.of(sweep_of(**settings), "exact"), []
    (block,) = plan.manifest.blocks
    for group in block.groups:
        options = modes.compiler_options(plan.blueprints, block.groups, [group])
        single_kernels = [CPU().compiler_options(2, False, short_loops) for short_loops in (False, True)]
        assert options in (CPU().compiler_options(2, True), *single_kernels)
        found.append((group.runs, options == CPU().compiler_options(2, True)))
    return found


def test_users_classes_with_no_products_of_their_own_compile_to_single_kernels():
    assert planned(agent=Pessimist(), env=Treadmill, probes=[Size(), "churn"]) == [([0, 1], False)]


@pytest.mark.parametrize("settings", [{"probes": [Gram()]}, {"optimizer": {"name": "muon"}}])
def test_products_that_are_not_ours_go_to_the_library(settings):
    assert planned(**settings) == [([0, 1], True)]


def test_a_huge_environment_gets_the_library_and_leaves_the_others_alone():
    assert planned(agent=A2C(), env=[Huge, FrozenLake()]) == [([0, 1], True), ([2, 3], False)]


def test_a_wide_network_gets_the_library_and_shares_its_wave():
    assert planned(grid={"network.hidden": [[8], [800]]}) == [([0, 1], False), ([2, 3], True)]


def test_only_large_convolutions_get_the_library():
    found = planned(env={"name": "Breakout-MinAtar"}, grid={"agent.batch_size": [32, 1024]})
    assert found == [([0, 1], False), ([2, 3], True)]


def test_planning_does_not_trace_the_loop_of_built_in_runs(monkeypatch):
    monkeypatch.setattr(dd_rl.planning.blueprint, "advance", None)
    assert planned() == [([0, 1], False)]


@pytest.mark.parametrize(
    ("function", "multiply_adds"),
    [
        (lambda x: x @ x.T, 6 * 8 * 6),
        (lambda x: jax.lax.map(jax.jit(lambda row: x @ row), x), 6 * 8),
        (lambda x: jax.scipy.signal.convolve(x, x[:3, :3], "valid"), 4 * 6 * 9),
        (lambda x: jnp.vdot(x, x), 0),
        (jax.grad(lambda x: jax.vmap(backend().product, (0, None))(jnp.stack([x, x]), x.T).sum()), 0),
    ],
)
def test_products_are_found_at_any_depth_and_ours_are_not(function, multiply_adds):
    assert operations_in(jax.make_jaxpr(function)(jnp.ones((6, 8))).jaxpr).largest_product == multiply_adds
