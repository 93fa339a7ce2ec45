import numpy as np
import pytest

from dd_rl.agents.returns import advantages
from dd_rl.experience import Transition

GAMMA = 0.9
random = np.random.default_rng(0)
REWARD, VALUE, NEXT_VALUE = random.normal(size=(3, 12, 4)).astype(np.float32)
TERMINATED, TRUNCATED = random.random((2, 12, 4)) < 0.2
ERRORS = REWARD + GAMMA * NEXT_VALUE * ~TERMINATED - VALUE
ROLLOUT = Transition(None, None, REWARD, None, TERMINATED, TRUNCATED)


@pytest.mark.parametrize("decay", [0.0, 0.7, 1.0])
def test_advantages_equal_a_plain_sum_that_stops_at_either_ending(decay):
    expected = np.zeros_like(REWARD)
    for start, env in np.ndindex(REWARD.shape):
        for time in range(start, len(REWARD)):
            expected[start, env] += (GAMMA * decay) ** (time - start) * ERRORS[time, env]
            if TERMINATED[time, env] or TRUNCATED[time, env]:
                break
    np.testing.assert_allclose(advantages(ROLLOUT, VALUE, NEXT_VALUE, GAMMA, decay), expected, atol=1e-5)


def test_full_traces_give_the_discounted_return_less_the_value():
    never = np.zeros_like(TERMINATED)
    next_value = np.concatenate([VALUE[1:], NEXT_VALUE[-1:]])
    found = advantages(ROLLOUT._replace(terminated=never, truncated=never), VALUE, next_value, GAMMA, 1.0)
    expected = GAMMA ** np.arange(12) @ REWARD + GAMMA**12 * NEXT_VALUE[-1] - VALUE[0]
    np.testing.assert_allclose(found[0], expected, atol=1e-5)
