import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

import dd_rl
from dd_rl.probes.held_out import held_out
from dd_rl.training.history import History
from tests.helpers import QUICK_AGENTS, playing, policy_of

STATES = dd_rl.FrozenLake().mdp().live_states


def with_earlier_networks(train, steps_by_lag, **settings):
    """A run's churn at its end, its last policy, and the policies of the same run stopped earlier."""
    settings |= {"probe_every": 48, "probes": [dd_rl.Churn(lags=list(steps_by_lag))]}
    results = train(steps=240, **settings)
    earlier = {lag: policy_of(train(steps=240 - steps, **settings)) for lag, steps in steps_by_lag.items()}
    return results.squeeze(["agent", "seed"]), policy_of(results), earlier


def test_value_churn_is_the_change_since_a_run_that_stopped_earlier(train):
    agent = {**QUICK_AGENTS[2], "learning_rate": 0.03}
    results, last, earlier = with_earlier_networks(train, {1: 4, 20: 80}, agent=agent)
    assert results.greedy_churn.dims == ("step", "lag")
    assert results.value_churn.isel(step=0).notnull().values.tolist() == [True, False]  # seven updates so far
    for lag, policy in earlier.items():
        old, new, found = policy(STATES), last(STATES), results.sel(lag=lag, step=240)
        assert found.greedy_churn == pytest.approx(np.mean(old.argmax(-1) != new.argmax(-1)))
        assert (
            found.value_churn == found.final_value_churn == pytest.approx(np.abs(new - old).mean(), rel=1e-3)
        )
        assert found.greedy_value_churn == pytest.approx(np.abs(new.max(-1) - old.max(-1)).mean(), rel=1e-3)
    assert found.greedy_churn > 0


def test_ppo_s_policy_churn_and_clip_violations(train):
    agent = {**QUICK_AGENTS[4], "anneal_learning_rate": False, "learning_rate": 0.01, "clip": 0.05}
    results, last, earlier = with_earlier_networks(train, {4: 16, 16: 64}, agent=agent)
    for lag, policy in earlier.items():
        old, new = (log_softmax(np.float64(each(STATES)), -1) for each in (policy, last))
        found, outside = results.sel(lag=lag, step=240), np.abs(np.expm1(new - old)) > 0.05
        assert found.policy_churn == pytest.approx((np.exp(old) * (old - new)).sum(-1).mean(), rel=1e-3)
        assert found.clip_violations == pytest.approx((np.exp(old) * outside).sum(-1).mean(), abs=0.06)
    assert 0.1 < found.clip_violations < 0.9


def test_sac_s_change_in_value_splits_between_critic_and_actor(train):
    settings = playing({**QUICK_AGENTS[5], "learning_rate": 0.01})
    results, last, earlier = with_earlier_networks(train, {10: 10}, **settings)
    states = held_out(dd_rl.Gymnax(**settings["env"]), jnp.uint32(0), False).observations

    def value(actor, critics):
        functions, action = critics.model.functions(critics.params), np.tanh(actor(states)[:, :1])
        return np.minimum(*(functions[name](states, action) for name in ("critic_1", "critic_2")))

    old, found = earlier[10], results.sel(lag=10, step=240)
    before, between, after = value(old, old), value(old, last), value(last, last)
    expected = [np.abs(change).mean() for change in (after - before, between - before, after - between)]
    assert [found.value_churn, found.critic_churn, found.actor_churn] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("agent", "probe_every", "lags"),
    [
        (4, 16, [1, 3, 9]),
        (4, 40, [2, 8, 30]),
        (4, 5, [7]),
        (2, 50, [1, 12, 13]),
        (0, 7, [6, 7]),
        (0, 7, [7, 8, 21]),
    ],
)
def test_the_history_holds_each_lag_at_each_measurement(agent, probe_every, lags):
    probes = [dd_rl.Churn(lags=lags)]
    (setup,) = dd_rl.Sweep(
        **playing(QUICK_AGENTS[agent]), probes=probes, probe_every=probe_every, steps=999
    ).setups
    stride, updates = setup.experience.stride, setup.experience.updates

    def iteration(history, clock):
        for index in range(updates):
            number = jnp.float32(clock * updates + index + 1)
            history = history.after_update(setup, True, clock, index, lambda number=number: number)
        return history, history.recall(setup, (clock + 1) * stride)

    views, kept = jax.lax.scan(iteration, History.empty(setup, jnp.zeros(())), jnp.arange(60))[1]
    ends = np.arange(1, 61)
    measured = ends * stride // probe_every > (ends - 1) * stride // probe_every
    expected = (ends[:, None] * updates - lags)[measured]
    np.testing.assert_array_equal(np.where(kept, views, 0)[measured], expected.clip(0))
