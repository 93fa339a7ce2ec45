"""ReDo and L2 Init."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dd_rl
from dd_rl.training.events import intervene
from dd_rl.training.lanes import Lanes
from dd_rl.training.state import Budget
from tests.helpers import QUICK_AGENTS, assert_same_params, one_run, playing, policy_of, title

DQN, SAC = QUICK_AGENTS[2], QUICK_AGENTS[5]


@pytest.mark.parametrize("agent", [DQN, SAC], ids=title)
def test_redo_at_threshold_zero_revives_dead_units_and_leaves_the_outputs(agent):
    """Two layers, padded to three. Unit 1 of each is dead, and no other."""
    grid = {"network.hidden": [[4, 5], [6, 3, 7]]}
    run, state = one_run(**playing(agent), grid=grid, interventions=dd_rl.ReDo(every=8, threshold=0))
    params = jax.tree.map(np.array, state.learner.params)
    networks = [name for name in params if "output" in params[name]]
    for layer in (params[name][each] for name in networks for each in ("hidden_0", "hidden_1")):
        layer["bias"] += 50 * (layer["bias"] != 0) * (1 + 9 * (layer["kernel"].shape[0] == 6))
        layer["bias"][1] = -1e4
    optimizer = jax.tree.map(jnp.ones_like, state.learner.optimizer)
    state = state._replace(learner=state.learner._replace(params=params, optimizer=optimizer))
    state = state.with_progress(steps=jnp.int32(8))
    after = jax.jit(lambda state: intervene(run, Lanes(1), Budget(99, 99), jnp.int32(8), state, 8))(state)

    fresh = run.bare_model.initial_params(run.seed, 8)
    observations = state.held_out.observations
    for name in networks:
        inputs = [observations, jnp.zeros((len(observations), 1))][: 1 + name.startswith("critic")]
        outputs = (run.networks(each.learner)[name](*inputs) for each in (state, after))
        np.testing.assert_allclose(*outputs, rtol=1e-5)
        old, new = params[name], after.learner.params[name]
        np.testing.assert_allclose(
            new["hidden_0"]["kernel"][:, 1], fresh[name]["hidden_0"]["kernel"][:, 1], 1e-6
        )
        np.testing.assert_array_equal(new["hidden_0"]["kernel"][:, 0], old["hidden_0"]["kernel"][:, 0])
        assert not new["hidden_1"]["kernel"][1].any()
        assert not new["output"]["kernel"][1].any()
        assert new["output"]["kernel"][0].all()
        moments = jax.tree.leaves(after.learner.optimizer["all"][-1][name]["output"])
        assert [leaf[:2, 0].tolist() for leaf in moments if leaf.ndim == 2] == [[1, 0]] * 2
    assert_same_params(after.copied_target, state.copied_target, tolerance=0)


def test_redo_lowers_the_dormant_share(train):
    results = train(
        agent=dd_rl.DQN(),
        network={"hidden": [32, 32]},
        grid={"interventions": [[], ["redo"]]},
        probes=["dormancy"],
        steps=20_000,
        seeds=4,
    )
    plain, recycled = results.dormant_fraction.mean(["agent", "seed", "step"])
    assert recycled < 0.7 * plain


def test_l2_init_pulls_towards_the_first_parameters(train):
    """With no gradient of its own, each step of descent closes the same share of the distance."""

    class Jump(dd_rl.Intervention):
        def period(self):
            return 10

        def act(self, run):
            return dd_rl.Change(jax.tree.map(lambda array: array + 1, run.params))

    agent = {"name": "a2c", "learning_rate": 1e-10}
    settings = {"agent": agent, "optimizer": {"name": "sgd"}, "steps": 13}
    results = train(**settings, interventions=[Jump(), dd_rl.L2Init(coefficient=1e9)])
    first = one_run(agent=agent, network={"hidden": [8]})[1].learner.params
    assert_same_params(policy_of(results).params, jax.tree.map(lambda array: array + 0.8**3, first))
