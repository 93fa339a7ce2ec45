import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dd_rl
from dd_rl.envs.dm_control import TASKS
from dd_rl.envs.gymnax_like import gymnax_ids
from dd_rl.probes.held_out import held_out


@pytest.mark.parametrize("name", gymnax_ids())
def test_each_gymnax_environment_trains(train, name):
    agent = dd_rl.SAC if dd_rl.Gymnax(name=name).spaces().continuous else dd_rl.DQN
    results = train(agent=agent(batch_size=4, warmup_steps=8), env={"name": name}, steps=40)
    assert results.finished.all()
    assert np.isfinite([results.final_loss, results.final_mean_value, results.final_entropy]).all()


@pytest.mark.parametrize("name", [name for name in gymnax_ids() if name.endswith("MinAtar")])
def test_minatar_loses_nothing_as_bits(monkeypatch, name):
    env = dd_rl.Gymnax(name=name)
    monkeypatch.setattr(env._player.observations, "_dtype", jnp.float32)
    pixels = held_out(env, jnp.uint32(0), with_states=False).observations
    assert np.unique(pixels).tolist() == [0, 1]


def test_continuous_actions_are_clipped_and_stretched_to_the_bounds():
    env, words = dd_rl.Gymnax(name="Pendulum-v1", max_torque=3.0), jnp.uint32([1, 2])
    state, _ = env.reset(words)
    speeds = [env.move(state, jnp.array([action]), words).observation[2] for action in (0.0, 0.5, 1.0, 5.0)]
    # A torque u adds 3u / (m l²) × dt to the speed.
    np.testing.assert_allclose(np.subtract(speeds, speeds[0]), 0.15 * np.array([0, 1.5, 3, 3]), atol=1e-5)


def test_dm_control_equals_playground_and_trains(train):
    suite = pytest.importorskip("mujoco_playground").dm_control_suite
    assert sorted(TASKS) == sorted(suite.ALL_ENVS)
    env = dd_rl.DMControl(name="cartpole swingup", action_repeat=2, max_steps_in_episode=20)
    task, words, action = (
        suite.load(env.name, config_overrides={"impl": "jax"}),
        jnp.uint32([1, 2]),
        jnp.array([0.7]),
    )
    outcome = jax.jit(lambda: env.move(env.reset(words)[0], action, words))()
    step = jax.jit(task.step)
    first = step(jax.jit(task.reset)(words), action)
    second = step(first, action)
    np.testing.assert_allclose(outcome.observation, second.obs, atol=1e-5)
    np.testing.assert_allclose(outcome.reward, first.reward + second.reward, atol=1e-6)

    results = train(agent=dd_rl.SAC(batch_size=4, warmup_steps=8), env=env, episodes=3, seeds=2)
    assert (results.episode_length == 10).all()
    assert len(np.unique(results.episode_return)) == 6
