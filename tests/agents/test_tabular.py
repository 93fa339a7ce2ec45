"""Tabular agents give the published figures."""

import numpy as np
import pytest

import dd_rl
from tests.helpers import policy_of


@pytest.mark.optimised
def test_maximization_bias_gives_sutton_and_bartos_figure(train):
    agents = [dd_rl.QLearning(gamma=1), dd_rl.DoubleQ(gamma=1)]
    results = train(agent=agents, env=dd_rl.MaximizationBias(), seeds=3000, episodes=300)
    assert (results.episode_left == results.episode_length - 1).all()
    left = results.episode_left.mean("seed")
    # Three standard errors, and the published figures' rounding.
    np.testing.assert_allclose(
        left.sel(agent="q_learning", episode=[1, 21, 100, 300]), [0.5, 0.94, 0.46, 0.12], atol=0.033
    )
    np.testing.assert_allclose(
        left.sel(agent="double_q", episode=[1, 50, 300]), [0.5, 0.14, 0.07], atol=0.033
    )


def test_roulette_updates_every_action_in_every_trial(train):
    agents = [
        dd_rl.QLearning(gamma=0, learning_rate=1, learning_rate_power=1),
        dd_rl.Sarsa(gamma=0, learning_rate=1, learning_rate_power=1),
    ]
    results = train(agent=agents, env=dd_rl.Roulette(), steps=2000)
    assert (policy_of(results, agent="q_learning").params["visits"]["values"][0] == 2000).all()
    # Without a future, a value is its bet's mean pay; the bets' standard deviation is about 4.
    expected = dd_rl.Roulette().mdp().reward[0, :-1].mean()
    np.testing.assert_allclose(results.final_bet_value, expected, atol=4 * 4 / np.sqrt(2000 * 170))
