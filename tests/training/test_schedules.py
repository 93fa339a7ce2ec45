"""Updates, target networks, decay and normalisation happen as often, and by as much, as asked."""

import jax
import numpy as np
import pytest

from dd_rl import A2C, DQN, PPO, SAC, Gymnax, Sweep
from dd_rl.experience import Minibatches
from dd_rl.networks.normalizer import Normalizer
from tests import toy_envs
from tests.helpers import policy_of, program_of


def learners(agent, env, chunks, **settings):
    """One run's learner at the start, and after each chunk."""
    program = program_of(Sweep(agent=agent, env=env, network={"hidden": [4]}, steps=sum(chunks), **settings))
    for steps in (*chunks, 0):
        yield jax.device_get(program.state(0)).learner
        program.advance(steps)


@pytest.mark.parametrize(
    ("agent", "env", "updates"),
    [
        (DQN(replay_ratio=0.3, warmup_steps=20), toy_envs.Treadmill, 30),
        (DQN(replay_ratio=0.333, warmup_steps=21), toy_envs.Treadmill, 33),
        (DQN(replay_ratio=3, warmup_steps=20), toy_envs.Treadmill, 300),
        (SAC(replay_ratio=0.25, warmup_steps=20), toy_envs.Slider, 25),
        (SAC(replay_ratio=2.5, warmup_steps=20, batch_size=4), toy_envs.Slider, 250),
        (PPO(rollout_steps=6, num_envs=2, epochs=5, minibatches=3), toy_envs.Treadmill, 150),
    ],
)
def test_the_number_of_updates_in_120_steps(agent, env, updates):
    *_, learner = learners(agent, env, [120])
    assert [leaf.item() for leaf in jax.tree.leaves(learner.optimizer) if leaf.dtype == np.int32] == [updates]


def test_sacs_targets_move_by_tau_after_each_update():
    before, after = learners(SAC(tau=0.25, warmup_steps=0, learning_rate=0.1), toy_envs.Slider, [1])
    assert sorted(after.averaged_target) == ["critic_1", "critic_2"]
    for name, target in after.averaged_target.items():
        expected = jax.tree.map(
            lambda old, new: 0.75 * old + 0.25 * new, before.params[name], after.params[name]
        )
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), target, expected)


def test_the_learning_rate_decays_linearly():
    # While the gradient barely changes, each of Adam's steps is the learning rate.
    agent = A2C(anneal_learning_rate=True, learning_rate=1e-4, gamma=0)
    values = [
        each.params["actor_critic"]["output"]["bias"][0, -1]
        for each in learners(agent, toy_envs.Treadmill, [1] * 4)
    ]
    np.testing.assert_allclose(np.diff(values), [1e-4, 0.75e-4, 0.5e-4, 0.25e-4], rtol=0.01)


def test_each_epoch_uses_every_row_once():
    source = Minibatches(rollout_steps=6, num_envs=2, epochs=3, minibatches=4)
    choices = source.choices(np.random.default_rng(0).integers(2**32, size=source.draws, dtype=np.uint32), 0)
    assert choices.shape == (12, 3)
    assert (np.sort(choices.reshape(3, 12)) == np.arange(12)).all()
    assert len(np.unique(choices.reshape(3, 12), axis=0)) == 3


def test_the_normalizer_holds_the_moments_of_all_that_it_saw():
    data = np.random.default_rng(0).normal([5, -1], [2, 0.01], size=(7, 4, 3, 2))
    normalizer = Normalizer.identity((2,))
    for rollout in data:
        normalizer = normalizer.including(rollout)
    rows = data.reshape(-1, 2)
    np.testing.assert_allclose(normalizer(rows), (rows - rows.mean(0)) / rows.std(0), atol=1e-3)


def test_a_loaded_policy_normalizes_as_its_run_did(train):
    agent = PPO(normalize_observations=True, rollout_steps=5, num_envs=2, minibatches=2)
    policy = policy_of(train(agent=agent, env=Gymnax(name=toy_envs.Ledge), steps=200))
    hidden, output = policy.params["actor"].values()
    # One step in five is the first, so the two states are (2, -2) and (-0.5, 0.5) in standard units.
    features = np.tanh(np.array([[2, -2], [-0.5, 0.5]]) @ hidden["kernel"] + hidden["bias"])
    np.testing.assert_allclose(policy(np.eye(2)), features @ output["kernel"] + output["bias"], atol=1e-4)
