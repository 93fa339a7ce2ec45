import numpy as np
import pytest

import dd_rl
from tests.helpers import QUICK_AGENTS, policy_of, title


def test_roulette_has_its_171_actions_and_the_house_edge():
    mdp = dd_rl.Roulette().mdp()
    pay = mdp.reward[0].mean(-1)
    assert len(pay) == 171
    # Every bet loses 2/38 on average, but for the five-number ones.
    assert sorted(set(np.round(38 * pay))) == [-3, -2, 0]
    assert mdp.values(None, gamma=0.95)[0] == 0
    assert mdp.terminal[mdp.next_state[0]].any(-1).tolist() == [False] * 170 + [True]


def test_maximization_bias_pays_noise_only_on_the_left(train):
    results = train(agent=dd_rl.QLearning(epsilon=1), env=dd_rl.MaximizationBias(), episodes=40_000)
    returns, left = results.episode_return.values, results.episode_left.values == 1
    assert left.mean() == pytest.approx(0.5, abs=0.01)
    assert (returns[~left] == 0).all()
    assert (returns[left].mean(), returns[left].std()) == pytest.approx((-0.1, 1), abs=0.025)


def test_no_agent_takes_or_bootstraps_from_a_missing_action(train):
    agents = [
        agent
        for agent in QUICK_AGENTS
        if agent["name"] in ("a2c", "ppo", "double_dqn") and "label" not in agent
    ]
    results = train(agent=agents, env=dd_rl.MaximizationBias(), episodes=200, evaluate=True)
    assert not results.diverged.any()
    # Going right is one step in the first state, so its entropy is over two actions.
    assert results.episode_entropy.where(results.episode_left == 0).max() <= np.log(2) + 1e-6
    for agent in agents:
        assert np.isinf(policy_of(results, agent=title(agent))(np.array([0, 1]))).sum(-1).tolist() == [8, 0]
