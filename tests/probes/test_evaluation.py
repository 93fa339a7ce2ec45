from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dd_rl
from dd_rl.backends import Backend
from dd_rl.backends.loops import Loops
from dd_rl.probes.evaluation import evaluate
from dd_rl.probes.held_out import HeldOut
from tests import toy_envs
from tests.envs.playing import Counting
from tests.helpers import QUICK_AGENTS, assert_close, assert_same_params, policy_of, title


@pytest.mark.parametrize("in_blocks", [False, True])
def test_played_values_ignore_the_time_limit_and_returns_respect_it(train, monkeypatch, in_blocks):
    monkeypatch.setattr(Backend, "loops", Loops(blocks=in_blocks))
    results = train(
        agent={"name": "dqn"},
        env=toy_envs.Treadmill,
        steps=10,
        evaluate=True,
        grid={"agent.gamma": [0, 0.9, 1]},
    )
    assert (results.eval_return == 5).all()
    np.testing.assert_allclose(results.true_value.squeeze(), [1, 10, 5], rtol=1.1e-3)


def test_an_environments_epsilon_changes_returns_and_not_values():
    class Exploring(Counting):
        def evaluation_epsilon(self):
            return 0.5

        def move(self, state, action, random_bits):
            return super().move(state, action, random_bits)._replace(reward=jnp.float32(action == 0))

    def always_zero(networks, observations):
        return dd_rl.Categorical.from_logits(jnp.tile(jnp.array([1.0, 0, 0, 0]), (len(observations), 1)))

    agent = SimpleNamespace(gamma=0.5, final_policy=always_zero)
    run = SimpleNamespace(env=Exploring(max_steps_in_episode=100), agent=agent, networks=None, step=0)
    values = jax.jit(lambda: evaluate(run, HeldOut(jnp.zeros((2, 3)), jnp.zeros((2, 3))), jnp.uint32(0)))()
    assert values["eval_return"] == pytest.approx(100 * (0.5 + 0.5 / 4), abs=4)
    assert values["true_value"] == pytest.approx(2, rel=2e-3)


def test_long_and_short_episodes_count_alike(train):
    # Keeping the first episodes to finish would give about 1.
    results = train(agent={"name": "a2c"}, env=toy_envs.ShortOrLong, steps=100, probe_every=1, evaluate=True)
    assert results.eval_return.mean() == pytest.approx(0.5 * 1 + 0.5 * 5, abs=4 * 2 / np.sqrt(1600))


def test_exact_evaluation_equals_an_iterated_one(train):
    results = train(
        agent=dd_rl.QLearning(epsilon=0.5), steps=50_000, probe_every=25_000, evaluate=True
    ).squeeze()
    mdp, q = dd_rl.FrozenLake().mdp(), policy_of(results)(np.arange(16))
    best = q == q.max(-1, keepdims=True)
    greedy = np.float64(best / best.sum(-1, keepdims=True))
    assert results.final_true_value == pytest.approx(
        mdp.values(greedy, 0.99)[mdp.live_states].mean(), rel=1e-5
    )
    assert results.final_eval_return == pytest.approx(mdp.expected_return(greedy, 100), rel=1e-5)
    assert results.final_eval_return > 0.2


def test_the_greedy_continuous_action_is_the_mean(train):
    agents = [{**agent, "gamma": 0} for agent in QUICK_AGENTS if agent["name"] in ("sac", "ppo")]
    results = train(agent=agents, env=toy_envs.Slider, steps=300, evaluate=True, grid={"env.slope": [1.0]})
    for agent in agents:
        mean = policy_of(results, agent=title(agent))(np.ones(1))[0]
        action = 3 + 2 * (np.tanh(mean) if agent["name"] == "sac" else np.clip(mean, -1, 1))
        assert results.final_true_value.sel(agent=title(agent)).item() == pytest.approx(1 + action, rel=1e-5)


def test_evaluating_leaves_training_unchanged(train):
    settings = {
        "agent": QUICK_AGENTS[2],
        "env": {"name": "CartPole-v1"},
        "episodes": 15,
        "probe_every": 100,
        "seeds": 4,
    }
    plain, evaluated = train(**settings), train(evaluate=True, **settings)
    assert_close(evaluated[list(plain.data_vars)], plain)
    assert_same_params(policy_of(plain, seed=1).params, policy_of(evaluated, seed=1).params)
    assert (evaluated.final_eval_return >= 8).all()  # no pole falls sooner
