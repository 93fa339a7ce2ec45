"""Every agent learns the right values at both kinds of ending."""

import jax.numpy as jnp
import numpy as np
import pytest

import dd_rl
from tests import toy_envs
from tests.helpers import QUICK_AGENTS, title


class Values(dd_rl.Probe):
    def measure(self, run):
        is_discrete = run.observations.ndim == 1
        first, later = run.agent.value(run.networks, jnp.arange(2) if is_discrete else jnp.eye(2))
        return {"first_value": first, "later_value": later}


def trained(train, agent, envs, steps, probes=()):
    agent = {**agent, "gamma": 0.9, "learning_rate": 0.01}
    if agent["name"] == "sac":  # with a temperature that stays near zero, soft values are plain ones
        agent |= {"initial_temperature": 1e-6, "target_entropy": -10, "tau": 0.05}
    if agent["name"] == "td3":
        agent |= {"tau": 0.05}
    return train(agent=agent, env=envs[agent["name"] in ("sac", "td3")], steps=steps, probes=probes)


@pytest.mark.parametrize("agent", QUICK_AGENTS, ids=title)
def test_a_time_limit_bootstraps_from_the_final_observation(train, agent):
    # Ending at the limit would give under 4, and bootstrapping from the next episode's start about 8.
    results = trained(
        train, agent, (toy_envs.SeenLedge, toy_envs.SlidingLedge), steps=60_000, probes=[Values()]
    )
    np.testing.assert_allclose(
        [results.final_first_value.item(), results.final_later_value.item()], [9, 10], rtol=0.03
    )


@pytest.mark.parametrize("agent", QUICK_AGENTS, ids=title)
def test_termination_does_not_bootstrap(train, agent):
    results = trained(train, agent, (toy_envs.SeenShot, toy_envs.SlidingShot), steps=10_000)
    np.testing.assert_allclose(results.final_mean_value, 1, rtol=0.03)


def test_values_learned_from_scaled_rewards_are_recorded_in_the_environments_units(train):
    agent = dd_rl.A2C(gamma=0.9, rollout_steps=5, learning_rate=0.003, normalize_rewards=True)
    results = train(agent=agent, env={"name": toy_envs.Treadmill, "reward": 30.0}, steps=30_000)
    assert results.final_mean_return.item() == 150
    assert results.final_mean_value.item() == pytest.approx(300, rel=0.15)
