"""Tabular runs equal the textbook algorithms step for step, and give the published figures."""

import jax.numpy as jnp
import numpy as np
import pytest

import dd_rl
from dd_rl import noise
from dd_rl.noise import Stream
from tests.agents.numpy_agents import LAKE
from tests.helpers import policy_of

STEPS, LIMIT, EPSILON, GAMMA = 6000, 30, 0.8, 0.9


def textbook(tables, on_policy, rate, power):
    counts = {Stream.ACTION: 1, Stream.NEXT_ACTION: 1, Stream.ENVIRONMENT: 2, Stream.LOSS: 3}
    words = noise.draw(jnp.uint32(0), jnp.arange(STEPS), counts)
    uniforms = {stream: np.float64(noise.uniform(each)) for stream, each in words.items()}
    q, visits = np.zeros((2, tables, 16, 4))

    def choose(values, epsilon, uniform):
        best = values == values.max()
        return np.searchsorted(np.cumsum((1 - epsilon) * best / best.sum() + epsilon / 4), uniform)

    state, action, time = 0, None, 0
    for step, slip in enumerate(np.int64(words[Stream.ENVIRONMENT][:, 0]) % 3):
        if action is None:
            action = choose(q[:, state].sum(0), EPSILON, uniforms[Stream.ACTION][step, 0])
        _, after, reward, terminated = LAKE[state][action][slip]
        first, second, tie = uniforms[Stream.LOSS][step]
        own = int(first * tables)
        other = [(own + shift) % tables for shift in range(1, max(2, tables))][int(second * (tables - 1))]
        if on_policy:
            following = choose(q[:, after].sum(0), EPSILON, uniforms[Stream.NEXT_ACTION][step, 0])
        else:
            following = choose(q[own, after], 0, tie)
        visits[own, state, action] += 1
        error = reward + GAMMA * (not terminated) * q[other, after, following] - q[own, state, action]
        q[own, state, action] += rate / visits[own, state, action] ** power * error
        state, action, time = after, following if on_policy else None, time + 1
        if terminated or time == LIMIT:
            state, action, time = 0, None, 0
    return q


@pytest.mark.parametrize(
    ("agent", "reference"),
    [
        ({"name": "q_learning"}, (1, False, 0.1, 0)),
        ({"name": "sarsa", "learning_rate": 1, "learning_rate_power": 0.7}, (1, True, 1, 0.7)),
        ({"name": "double_q", "learning_rate": 0.5, "learning_rate_power": 1}, (2, False, 0.5, 1)),
        ({"name": "double_q", "estimators": 3, "learning_rate": 0.3}, (3, False, 0.3, 0)),
        ({"name": "double_sarsa", "learning_rate": 0.3}, (2, True, 0.3, 0)),
    ],
)
def test_a_run_equals_the_textbooks(train, agent, reference):
    env = dd_rl.FrozenLake(max_steps_in_episode=LIMIT)
    results = train(agent={**agent, "epsilon": EPSILON, "gamma": GAMMA}, env=env, steps=STEPS)
    expected, policy = textbook(*reference), policy_of(results)
    assert np.count_nonzero(expected) > 10
    np.testing.assert_allclose(policy.params["q"]["values"].swapaxes(0, 1), expected, atol=1e-5)
    np.testing.assert_allclose(policy(np.arange(16)), expected.mean(0), atol=1e-5)
    assert results.parameters == expected.size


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
