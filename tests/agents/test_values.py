"""Every agent learns the right value at both kinds of ending."""

import numpy as np
import pytest

from tests import toy_envs
from tests.helpers import QUICK_AGENTS, policy_of, title

AGENTS = [{**agent, "gamma": 0.9, "learning_rate": 0.01} for agent in QUICK_AGENTS]


@pytest.mark.parametrize(("env", "value"), [(toy_envs.Treadmill, 10), (toy_envs.OneShot, 1)])
def test_a_time_limit_bootstraps_and_termination_does_not(train, env, value):
    results = train(agent=AGENTS, env=env, steps=20_000)
    np.testing.assert_allclose(results.final_mean_value, value, rtol=0.03)


def test_the_target_uses_the_final_observation(train):
    # Bootstrapping from the next episode's start would give about 8 for the treadmill.
    results = train(agent=AGENTS, env=toy_envs.Ledge, steps=30_000)
    for agent in AGENTS:
        outputs = policy_of(results, agent=title(agent))(np.eye(2))
        values = outputs[:, -1] if agent["name"] == "a2c" else outputs.max(-1)
        np.testing.assert_allclose(values, [9, 10], rtol=0.03, err_msg=title(agent))
