import pytest

import dd_rl
from tests.toy_envs import Slider

pytestmark = pytest.mark.optimised

NAMES = ["a2c", "dqn", "double_dqn"]
TABULAR = ["q_learning", "double_q", "sarsa", "double_sarsa"]


def test_every_agent_learns_frozen_lake_with_its_defaults(train):
    results = train(agent=[{"name": name} for name in NAMES], network={"hidden": [64]}, seeds=6, steps=60_000)
    # The best policy succeeds 74% of the time, and a uniform one 1.4%.
    assert (results.final_exact_return.median("seed") > 0.55).all()


def test_chain_s_default_does_not_freeze_a2c(train):
    results = train(
        agent=dd_rl.A2C(), interventions="chain", network={"hidden": [64]}, seeds=6, steps=100_000
    )
    assert results.final_exact_return.median() > 0.55


def test_every_tabular_agent_learns_frozen_lake(train):
    results = train(agent=[{"name": name} for name in TABULAR], seeds=20, steps=300_000)
    assert (results.final_exact_return.median("seed") > 0.55).all()


def test_continuous_agents_find_the_best_action(train):
    agents = [
        dd_rl.A2C(rollout_steps=5),
        dd_rl.PPO(rollout_steps=16),
        dd_rl.SAC(batch_size=32, learning_rate=3e-3),
    ]
    results = train(agent=agents, env=dd_rl.Gymnax(name=Slider, slope=1.0), steps=10_000, evaluate=True)
    # Five steps pay 30 at the upper bound, and 20 in the middle.
    assert (results.final_eval_return > 26).all()


REPLAY = {"update_every": 2, "target_every": 200, "buffer_size": 50_000}


@pytest.mark.parametrize(
    ("agent", "steps"),
    [
        (dd_rl.A2C(rollout_steps=16, num_envs=8, learning_rate=2e-3), 300_000),
        (dd_rl.DQN(**REPLAY), 50_000),
        (dd_rl.DoubleDQN(**REPLAY), 50_000),
        (dd_rl.PPO(), 100_000),
    ],
    ids=[*NAMES, "ppo"],
)
def test_every_agent_learns_cartpole(train, agent, steps):
    env, network = {"name": "CartPole-v1"}, {"hidden": [64, 64]}
    results = train(agent=agent, env=env, network=network, seeds=4, steps=steps, probe_every=steps // 10)
    # A uniform policy lasts 22 steps.
    assert results.mean_return.isel(step=slice(5, None)).mean("step").median() > 150
