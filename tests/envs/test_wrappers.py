import jax
import numpy as np
import pytest

import dd_rl
from dd_rl.errors import InputError
from dd_rl.spaces import Box
from tests.envs.playing import Counting, RandomPlay, assert_equal, workers

COUNTING = {"name": Counting}


def test_repeats_stacks_and_clipping():
    play = RandomPlay({**COUNTING, "action_repeat": 3, "frame_stack": 2, "clip_rewards": True}, copies=1)
    assert (play.env.spaces().observation, play.env.time_limit()) == (Box((6,)), 3)
    _, (_, outcomes, onward) = play.steps(play.reset(), 4)
    assert outcomes.observation[:, 0, ::3].tolist() == [[0, 3], [3, 6], [6, 7], [0, 3]]
    assert onward[:, 0, ::3].tolist() == [[0, 3], [3, 6], [0, 0], [0, 3]]
    assert outcomes.score[:, 0].tolist() == [12, 30, 14, 12]
    assert outcomes.reward[:, 0].tolist() == [1] * 4
    assert outcomes.truncated[:, 0].tolist() == [0, 0, 1, 0]

    state, move, times = jax.tree.map(lambda leaf: leaf[0], play.reset()[0]), jax.jit(play.env.move), []
    for _ in range(4):
        state, observation, *_ = move(state, np.int32(0), np.zeros(play.env.draws, np.uint32))
        times.append(observation[3])
    assert times == [3, 6, 7, 10]  # a value is measured past the limit


def test_sticky_actions_repeat_the_one_that_was_taken():
    play = RandomPlay({**COUNTING, "sticky_actions": 0.25}, copies=64)
    _, (chosen, outcomes, _) = play.steps(play.reset(), 70)
    time, taken = outcomes.observation[..., 0], outcomes.observation[..., 1]
    assert_equal(taken[time == 1], chosen[time == 1])
    could_show = (time[1:] > 1) & (chosen[1:] != taken[:-1])
    stuck = taken[1:] != chosen[1:]
    assert_equal(taken[1:][stuck], taken[:-1][stuck])
    assert stuck[could_show].mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(("name", "column"), [(Counting, 2), ("tests.envs.host_envs:Walk", 0)])
def test_training_starts_on_its_levels_and_tests_on_others(name, column):
    play = RandomPlay({"name": name, "max_steps_in_episode": 1, "levels": 3}, copies=4)
    random_bits = play.bits(3, 1)[0, :, : play.env.draws]
    with workers():
        start = play.reset()
        starts = {*start[1][:, column], *play.steps(start, 20)[1][2][..., column].ravel()}
        held_out = set(np.asarray(jax.jit(jax.vmap(play.env.test_reset))(random_bits)[1])[:, column])
        of_another_seed = np.asarray(jax.jit(play.env.for_seed(1).reset)(random_bits[0])[1])[column]
    assert len(starts) == 3 and len(held_out) == 4
    assert not starts & {*held_out, of_another_seed}


def test_all_wrappers_together_around_a_gymnax_environment():
    wrappers = {
        "sticky_actions": 0.5,
        "action_repeat": 2,
        "frame_stack": 2,
        "clip_rewards": True,
        "levels": 1,
    }
    play = RandomPlay({"name": "CartPole-v1", "max_steps_in_episode": 5, **wrappers}, copies=1)
    start = play.reset()
    _, (_, outcomes, onward) = play.steps(start, 6)
    assert outcomes.score[:, 0].tolist() == [2, 2, 1] * 2 and (outcomes.reward == 1).all()
    assert_equal([onward[2], onward[5]], [start[1]] * 2)


def test_wrappers_are_axes_and_survive_resolving():
    grid = {"env.frame_stack": [1, 2], "env.sticky_actions": [0, 0.1]}
    sweep = dd_rl.Sweep(agent=dd_rl.DQN(), env=dd_rl.FrozenLake(levels=2), steps=1, grid=grid)
    assert len({setup.structure() for setup in sweep.setups}) == 4
    again = dd_rl.Sweep(**sweep.resolved())
    assert [setup.env.wrappers for setup in again.setups] == [setup.env.wrappers for setup in sweep.setups]


def test_exact_values_give_way_to_sampled_ones(train):
    """With each move made twice, the goal is one step away."""
    env = dd_rl.FrozenLake(map=["SFG"], slippery=False, action_repeat=2)
    agent = {"name": "q_learning", "gamma": 0.5, "learning_rate": 1.0, "epsilon": 1.0}
    results = train(agent=agent, env=env, network={}, steps=100, seeds=1, evaluate=True)
    assert np.isnan(results.final_exact_return).all()
    assert results.final_true_value.item() == results.final_mean_value.item() == 1


def test_a_name_that_an_environment_has_is_its_own():
    def played(env):
        return dd_rl.Sweep(agent=dd_rl.DQN(), env=env, steps=1).setups[0].env

    assert type(played(dd_rl.ProceduralLake(size=4, levels=5, test_levels=4))) is dd_rl.ProceduralLake
    assert type(played(dd_rl.FrozenLake(frame_stack=1, clip_rewards=False))) is dd_rl.FrozenLake
    assert played(dd_rl.FrozenLake(frame_stack=2)).spaces().observation == Box((32,))
    assert played(dd_rl.ProceduralLake(size=4, levels=5, test_levels=4, frame_stack=2)).samples_test_levels()


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (
            {"name": "FrozenLake", "sticky_actions": 2},
            "env.sticky_actions: should be less than or equal to 1",
        ),
        ({"name": "CartPole-v1", "frame_stack": 1.5}, "env.frame_stack: should be a valid integer"),
        ({"name": "MaximizationBias", "frame_stack": 2}, "differ in their actions"),
        ({"name": "Roulette", "synchronous": True, "clip_rewards": True}, "env.clip_rewards: cannot go with"),
    ],
)
def test_refusals(env, message):
    with pytest.raises(InputError, match=message):
        dd_rl.Sweep(agent=dd_rl.DQN(), env=env, steps=1)
