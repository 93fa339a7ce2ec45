import copy
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dd_rl
from dd_rl import noise
from dd_rl.backends import CPU, Accelerator
from dd_rl.experience import FixedData
from dd_rl.networks.model import Model
from dd_rl.planning.planner import plan_groups
from dd_rl.store.status import Status, snapshot
from tests.agents.numpy_agents import LAKE, Net
from tests.helpers import ROOT, policy_of

SEED, ROWS, UPDATES = 5, 40, 70


def gathered(env, seed=SEED, **settings):
    source = FixedData(data=dd_rl.Data(**settings), batch_size=1)
    return jax.device_get(jax.jit(lambda seed: source.init(None, env, seed, 0.9)[0]["data"])(np.uint32(seed)))


def test_episodes_run_on_to_their_ends_and_a_larger_data_set_begins_with_a_smaller():
    env = dd_rl.FrozenLake(max_steps_in_episode=6)
    data = gathered(env, transitions=300)
    for state, action, reward, after, terminated in zip(*data[:5], strict=True):
        assert (after, reward, terminated) in [outcome[1:] for outcome in LAKE[state][action]]
    assert data.truncated.any()
    onward = np.where(data.terminated | data.truncated, 0, data.next_observation)
    np.testing.assert_array_equal(data.observation, [0, *onward[:-1]])
    np.testing.assert_array_equal(gathered(env, transitions=50).next_observation, data.next_observation[:50])


@pytest.mark.parametrize(
    "data", [{"sampling": "uniform", "targets": "exact", "full_batch": True}, {"sampling": "episodes"}]
)
def test_a_run_equals_numpys(train, data):
    agent = dd_rl.DoubleDQN(gamma=0.9, batch_size=7, target_every=20, learning_rate=0.01)
    env, network, exact = dd_rl.FrozenLake(), dd_rl.Network(hidden=[8]), "targets" in data
    rows = list(zip(*gathered(env, transitions=ROWS, sampling=data["sampling"])[:5], strict=True))
    optimal = env.mdp().action_values(env.mdp().values(None, 0.9), 0.9)

    def residual(row, net, target):
        state, action, reward, after, terminated = row
        bootstrapped = reward + 0.9 * (not terminated) * target(after)[net(after).argmax()]
        return net(state)[action] - (optimal[state, action] if exact else bootstrapped)

    first = Model(network, agent.heads(env.spaces()), env.spaces()).initial_params(jnp.uint32(SEED))
    net, fit_errors = Net(first["q"], 0.01), []
    draws = noise.draw(jnp.uint32(SEED), jnp.arange(UPDATES), {noise.Stream.BATCH: 7})[noise.Stream.BATCH]
    for update, words in enumerate(np.asarray(draws)):
        if update % 20 == 0:
            target = copy.deepcopy(net)
        batch = rows if exact else [rows[word % ROWS] for word in words]
        for row in batch:
            net.accumulate(row[0], residual(row, net, target) * np.eye(4)[row[1]] / len(batch))
        net.adam()
        if update + 1 in (30, 60, UPDATES):
            fit_errors.append(np.mean([residual(row, net, net) ** 2 for row in rows]))

    results = train(
        agent=agent, seeds=[6, SEED], updates=UPDATES, probe_every=30, data={"transitions": ROWS, **data}
    )
    outputs = policy_of(results, seed=SEED)(np.arange(16))
    np.testing.assert_allclose(outputs, [net(state) for state in range(16)], atol=1e-4)
    np.testing.assert_allclose(results.fit_error.sel(seed=SEED).squeeze(), fit_errors, rtol=2e-3)
    assert results.step.values.tolist() == [30, 60, UPDATES]
    assert (results.total_steps == UPDATES).all()
    assert results.mean_return.isnull().all()
    assert results.entropy.isnull().all()
    assert json.loads(results.attrs["sweep"])["updates"] == UPDATES
    manifest, markers = snapshot(ROOT / results.encoding["source"])
    assert Status.of(markers, *manifest.budget).complete


def test_sac_fits_fixed_data_with_interventions_whose_periods_count_updates(train):
    results = train(
        agent=dd_rl.SAC(batch_size=8, gamma=0.0, learning_rate=0.03),
        env={"name": "Pendulum-v1"},
        interventions=[{"name": "reset", "every": 300}, {"name": "chain"}],
        updates=310,
        probe_every=10,
        data={"transitions": 8},
    )
    error = results.fit_error.squeeze()
    assert error.sel(step=300) < 0.1 * min(error.sel(step=10), error.sel(step=310))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"steps": 5}, "exactly one of `episodes`, `steps` and `updates`"),
        ({"updates": None, "steps": 5, "data": {}}, "data: .* needs the budget `updates`"),
        ({"updates": None, "steps": 5, "grid": {"data.transitions": [5]}}, "needs the budget `updates`"),
        ({"agent": dd_rl.A2C()}, "updates: a2c does not learn from replay"),
        ({"env": {"name": "CartPole-v1"}, "data": {"targets": "exact"}}, 'data.targets: .* use "bootstr'),
        ({"grid": {"transitions": [5]}}, "did you mean 'data.transitions'"),
        ({"interventions": [{"name": "priming"}]}, "priming: transitions: a fixed data set"),
        ({"interventions": [{"name": "reset", "clear_buffer": True}]}, "clear_buffer"),
    ],
)
def test_what_cannot_train_on_fixed_data_is_refused(settings, complaint):
    with pytest.raises(dd_rl.InputError, match=complaint):
        dd_rl.Sweep(**{"agent": dd_rl.DQN(), "env": dd_rl.FrozenLake(), "updates": 5, **settings})


def test_24_widths_are_planned_into_a_few_shapes():
    sweep = dd_rl.Sweep.from_file(ROOT / "experiments/neural_control.toml", {"optimizer.weight_decay": 0.0})
    assert len(sweep.axes["hidden"]) == 24
    assert len(plan_groups(sweep, "auto", 2, CPU())) <= 12
    assert len(plan_groups(sweep, "auto", 1, Accelerator())) <= 3
