import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dd_rl import FrozenLake, Gymnax
from dd_rl.probes.held_out import held_out
from dd_rl.training.state import Total
from tests import toy_envs
from tests.helpers import QUICK_AGENTS, policy_of


def test_step_series_agree_with_the_episode_log(train):
    results = train(
        agent=[QUICK_AGENTS[0], QUICK_AGENTS[2]],
        env=FrozenLake(map=["SF", "HG"]),
        episodes=150,
        probe_every=40,
        seeds=3,
    )
    for place in np.ndindex(2, 3):
        run = results.isel(agent=place[0], seed=place[1])
        ends = run.episode_length.cumsum().values
        assert ends[-1] == run.total_steps
        for step in run.step.values:
            returns = run.episode_return.values[(ends > step - 40) & (ends <= step)]
            np.testing.assert_allclose(
                run.mean_return.sel(step=step), returns.mean() if returns.size else np.nan, rtol=1e-6
            )
        entropy = run.entropy.dropna("step")
        steps = np.diff(np.minimum(entropy.step, ends[-1]), prepend=0)
        assert steps @ entropy.values == pytest.approx(
            float(run.episode_entropy @ run.episode_length), rel=1e-5
        )
        assert run.final_entropy == entropy[-1]


def test_what_was_not_measured_is_nan(train):
    agents = [{"name": "a2c"}, {"name": "dqn", "warmup_steps": 8}]
    env = {"name": toy_envs.Treadmill, "max_steps_in_episode": 10}
    results = train(agent=agents, env=env, steps=22, probe_every=4).squeeze()
    assert results.step.values.tolist() == [4, 8, 12, 16, 20, 22]
    assert results.total_steps.values.tolist() == [22, 22]
    np.testing.assert_array_equal(results.mean_return, [[np.nan, np.nan, 10, np.nan, 10, np.nan]] * 2)
    assert results.final_mean_return.values.tolist() == [10, 10]
    assert results.loss.sel(agent="dqn").notnull().values.tolist() == [False, False, True, True, True, False]
    assert results.softmax_entropy.notnull().all("step").values.tolist() == [False, True]


@pytest.mark.parametrize("probe_every", [4, 25])
def test_every_multiple_is_measured_where_the_rollout_does_not_divide_it(train, probe_every):
    results = train(agent=QUICK_AGENTS[1], steps=100, probe_every=probe_every).squeeze()
    assert results.total_steps == 105  # seven rollouts of 15
    assert results.mean_value.notnull().sum() == 100 // probe_every
    rollouts = -(-results.step.values // 15)
    np.testing.assert_array_equal(np.diff(results.mean_value) != 0, np.diff(rollouts) != 0)


def test_final_values_come_from_the_final_network(train):
    results = train(agent=[QUICK_AGENTS[0], QUICK_AGENTS[2]], steps=3000)
    mdp = FrozenLake().mdp()
    actor, q = (np.float64(policy_of(results, agent=name)(np.arange(16))) for name in ("a2c", "dqn"))
    softmax = np.exp(actor[:, :4]) / np.exp(actor[:, :4]).sum(-1, keepdims=True)
    exact = [mdp.expected_return(policy, 100) for policy in (softmax, np.eye(4)[q.argmax(-1)])]
    np.testing.assert_allclose(results.final_exact_return.squeeze(), exact, rtol=1e-4)
    values = [actor[mdp.live_states, 4].mean(), q[mdp.live_states].max(-1).mean()]
    np.testing.assert_allclose(results.final_mean_value.squeeze(), values, atol=1e-6)
    assert results.parameters.squeeze().values.tolist() == [17 * 8 + 9 * 5, 17 * 8 + 9 * 4]


def test_held_out_states_are_varied_and_depend_on_the_seed():
    first, second = (
        held_out(Gymnax(name="CartPole-v1"), jnp.uint32(seed), False).observations for seed in (0, 1)
    )
    assert len(np.unique(np.concatenate([first, second]), axis=0)) == 2 * len(first)


def test_long_sums_do_not_drift():
    total = jax.lax.fori_loop(
        0, 20_000_000, lambda _, total: total.plus(jnp.array([0.2, 1.0])), Total.zeros(2)
    )
    np.testing.assert_allclose(total.value, [4e6, 2e7], rtol=1e-6)
