import subprocess
import sys

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

from dd_rl import Gymnax, InputError
from tests import toy_envs


def test_cartpole_with_other_masses_equals_gymnasiums():
    env = Gymnax(name="cartpole v1", masspole=0.5, length=1)
    reference = gymnasium.make("CartPole-v1").unwrapped
    reference.masspole, reference.length, reference.total_mass, reference.polemass_length = 0.5, 1, 1.5, 0.5
    words = jnp.uint32([1, 2])
    state, observation = env.reset(words)
    reference.state = np.array(observation)
    for action in [0, 1, 1, 0, 1]:
        _, state, observation = env.step(state, action, words)
        np.testing.assert_allclose(observation, reference.step(action)[0], atol=1e-6)


@pytest.mark.parametrize(
    "env", [toy_envs.Treadmill, toy_envs.Treadmill(), {"name": "tests.toy_envs:Treadmill"}]
)
def test_the_users_own_environment_with_a_swept_parameter(train, env):
    results = train(agent={"name": "a2c"}, env=env, episodes=3, grid={"env.reward": [1, 2.5]})
    assert results.episode_return.squeeze().values.tolist() == [[5] * 3, [12.5] * 3]
    assert results.final_exact_return.isnull().all()


def test_constructor_arguments_are_settings():
    assert Gymnax(name="Catch-bsuite", rows=6, Columns=3).spaces().observation.shape == (6, 3)


def test_a_state_may_hold_a_key(train):
    returns = train(agent={"name": "a2c"}, env=toy_envs.KeepsAKey, episodes=20).episode_return
    assert len(np.unique(returns)) == 20


def test_a_fault_in_the_users_code_names_its_line_and_writes_nothing(train, tmp_path):
    with pytest.raises(InputError, match=r"no_such_field.*toy_envs.py, line \d+"):
        train(agent={"name": "a2c"}, env=toy_envs.Faulty, steps=10)
    assert not list(tmp_path.iterdir())


def test_gymnax_is_imported_without_its_libraries_for_drawing_and_can_still_draw():
    program = """
import sys
from dd_rl.envs.gymnax_like.registry import gymnax
pong = gymnax().environments.misc.pong
assert not {"matplotlib", "seaborn", "pandas"} & sys.modules.keys()
assert pong.colors.to_hex("red") == "#ff0000"
"""
    subprocess.run([sys.executable, "-c", program], check=True)
