"""Whole runs through the engine equal plain NumPy ones: acting, replay, periods, updates and logs."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest

from dd_rl import A2C, DQN, DoubleDQN, FrozenLake, Network
from dd_rl.networks.model import Model
from tests.agents import numpy_agents
from tests.helpers import policy_of

pytestmark = pytest.mark.optimised

LIMIT, STEPS, SEED = 7, 600, 5  # a limit so short that both kinds of ending are common
REPLAY = {"buffer_size": 101, "warmup_steps": 30, "target_every": 50, "epsilon_steps": 400, "gamma": 0.9}
CASES = {
    "a2c": (A2C(), numpy_agents.a2c),
    "a2c with rollouts": (A2C(rollout_steps=5, num_envs=3, entropy_coef=0.05, gamma=0.9), numpy_agents.a2c),
    "dqn, tabulated": (DQN(batch_size=16, **REPLAY), partial(numpy_agents.dqn, double=False)),
    "dqn": (DQN(batch_size=5, update_every=1, **REPLAY), partial(numpy_agents.dqn, double=False)),
    "double dqn, tabulated": (
        DoubleDQN(batch_size=16, learning_rate=0.01, **REPLAY),
        partial(numpy_agents.dqn, double=True),
    ),
    "double dqn": (
        DoubleDQN(batch_size=5, update_every=3, learning_rate=0.01, **REPLAY),
        partial(numpy_agents.dqn, double=True),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_equals_numpys(train, case):
    agent, reference = CASES[case]
    env, network = (
        FrozenLake(map=["SFFF", "FHFH", "FFFH", "HFFG"], max_steps_in_episode=LIMIT),
        Network(hidden=[12, 7]),
    )
    first = Model(network, agent.heads(env.spaces()), env.spaces()).initial_params(jnp.uint32(SEED))
    net, episodes = reference(agent, *first.values(), SEED, STEPS, LIMIT)
    settings = {"agent": agent, "env": env, "network": network, "seeds": [SEED]}

    policy = policy_of(train(steps=STEPS, **settings))
    (layers,) = policy.params.values()
    for layer, (kernel, bias) in zip(layers.values(), net.layers, strict=True):
        np.testing.assert_allclose(layer["kernel"], kernel, atol=1e-4)
        np.testing.assert_allclose(layer["bias"], bias, atol=1e-4)
    np.testing.assert_allclose(policy(np.arange(16)), [net(state) for state in range(16)], atol=1e-4)

    results = train(episodes=len(episodes), **settings).squeeze()
    logged = np.stack([results.episode_return, results.episode_length, results.episode_entropy], axis=1)
    np.testing.assert_allclose(logged, episodes, atol=1e-4)
