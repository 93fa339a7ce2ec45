"""PPO's and SAC's losses and gradients equal plain NumPy versions, for linear networks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax
from scipy.stats import norm

from dd_rl import A2C, PPO, SAC
from dd_rl.agents import Networks
from dd_rl.experience import Transition

random = np.random.default_rng(0)
ROWS = 12
X, NEXT_X = random.normal(size=(2, ROWS, 3))
ACTIONS, REWARDS = random.uniform(-1, 1, (ROWS, 2)), random.normal(size=ROWS)
TERMINATED, TRUNCATED = np.arange(ROWS) % 3 == 0, np.arange(ROWS) % 4 == 1


def linear(params):
    def function(weights):
        return lambda *inputs: jnp.concatenate(inputs, -1) @ weights if inputs else weights

    return {name: function(weights) for name, weights in params.items()}


def check(agent, params, target, batch, reference):
    """`reference(params, fixed)` gives the loss, in which `fixed` stands wherever no gradient may flow."""
    value, gradient = jax.value_and_grad(
        lambda p: agent.loss(Networks(linear(p), linear(params), linear(target)), batch)
    )(params)
    assert value == pytest.approx(reference(params, params), rel=1e-4)
    for name, weights in params.items():
        for place in np.ndindex(weights.shape):
            nudge = np.zeros_like(weights)
            nudge[place] = 1e-6
            above, below = (reference({**params, name: weights + sign * nudge}, params) for sign in (1, -1))
            assert gradient[name][place] == pytest.approx((above - below) / 2e-6, rel=1e-3, abs=1e-4), name


@pytest.mark.parametrize("continuous", [False, True])
def test_ppo(continuous):
    params = {"actor": random.normal(size=(3, 2)), "critic": random.normal(size=(3, 1))}
    params |= {"log_std": np.array([0.3, -0.2])} if continuous else {}
    actions = ACTIONS if continuous else random.integers(2, size=ROWS)

    def log_probability_and_entropy(p):
        if continuous:
            policy = norm(X @ p["actor"], np.exp(p["log_std"]))
            return policy.logpdf(actions).sum(-1), policy.entropy().sum(-1)
        logs = log_softmax(X @ p["actor"], axis=-1)
        return logs[np.arange(ROWS), actions], -(np.exp(logs) * logs).sum(-1)

    # The ratios fall on both sides of the clip range, and within it.
    old = log_probability_and_entropy(params)[0] + np.linspace(-0.5, 0.5, ROWS)
    advantages, returns = random.normal(1, 3, size=(2, ROWS))

    def reference(p, _):
        new, entropy = log_probability_and_entropy(p)
        ratio, scaled = np.exp(new - old), (advantages - advantages.mean()) / advantages.std(ddof=1)
        gain = np.where(scaled > 0, np.minimum(ratio, 1.2), np.maximum(ratio, 0.8)) * scaled
        return np.mean(-gain + 0.5 * (returns - X @ p["critic"][:, 0]) ** 2 - 0.05 * entropy)

    batch = Transition(X, actions, REWARDS, NEXT_X, TERMINATED, TRUNCATED, extras=(old, advantages, returns))
    check(PPO(entropy_coef=0.05), params, {}, batch, reference)


def test_a2c_with_continuous_actions():
    params = {"actor_critic": random.normal(size=(3, 3)), "log_std": np.array([0.3, -0.2])}

    def reference(p, fixed):
        target = REWARDS + 0.9 * ~TERMINATED * (NEXT_X @ fixed["actor_critic"])[:, 2]
        outputs, advantage = X @ p["actor_critic"], target - (X @ fixed["actor_critic"])[:, 2]
        log_probability = norm(outputs[:, :2], np.exp(p["log_std"])).logpdf(ACTIONS).sum(-1)
        return np.mean(0.5 * (target - outputs[:, 2]) ** 2 - log_probability * advantage)

    batch = Transition(*(field[None] for field in (X, ACTIONS, REWARDS, NEXT_X, TERMINATED, TRUNCATED)))
    check(A2C(gamma=0.9), params, {}, batch, reference)


def test_sac():
    critics = ("critic_1", "critic_2")
    params = {"actor": 0.3 * random.normal(size=(3, 4)), "log_temperature": np.array([-0.4])}
    params |= {name: random.normal(size=(5, 1)) for name in critics}
    target, uniforms = (
        {name: random.normal(size=(5, 1)) for name in critics},
        random.uniform(0.02, 0.98, (ROWS, 4)),
    )

    def act(p, x, uniforms):
        mean, log_std = np.split(x @ p["actor"], 2, axis=-1)
        policy = norm(mean, np.exp(log_std))
        raw = policy.ppf(uniforms)
        return np.tanh(raw), (policy.logpdf(raw) - np.log(1 - np.tanh(raw) ** 2)).sum(-1)

    def q(p, x, action):
        return np.array([np.hstack([x, action]) @ p[name][:, 0] for name in critics])

    def reference(p, fixed):
        alpha = np.exp(fixed["log_temperature"][0])
        next_action, next_log = act(fixed, NEXT_X, uniforms[:, 2:])
        # A terminal target is the reward alone, without the entropy term.
        y = np.where(
            TERMINATED, REWARDS, REWARDS + 0.9 * (q(target, NEXT_X, next_action).min(0) - alpha * next_log)
        )
        action, log = act(p, X, uniforms[:, :2])
        critic, actor = 0.5 * ((q(p, X, ACTIONS) - y) ** 2).sum(0), alpha * log - q(fixed, X, action).min(0)
        temperature = -p["log_temperature"][0] * (act(fixed, X, uniforms[:, :2])[1] - 1)
        return np.mean(critic + actor + temperature)

    batch = Transition(X, ACTIONS, REWARDS, NEXT_X, TERMINATED, TRUNCATED, noise=uniforms)
    check(SAC(gamma=0.9), params, target, batch, reference)
