import sys
from dataclasses import replace

import gymnasium
import jax
import numpy as np
import psutil
import pytest
import xarray
from gymnasium import spaces

import dd_rl
from dd_rl.backends import Backend, backend
from dd_rl.envs.gymnasium import pool
from dd_rl.errors import InputError
from dd_rl.experience.rows import pack, unpack
from dd_rl.program.program import Program
from dd_rl.runtime.pace import Pace
from dd_rl.spaces import Box, Discrete
from dd_rl.store.block import BlockWriter
from dd_rl.store.marker import Marker
from dd_rl.sweep.entries import env_from
from tests.envs.host_envs import Echo, Walk
from tests.envs.playing import RandomPlay, assert_equal, workers

WALK = {"name": "tests.envs.host_envs:Walk", "max_steps_in_episode": 9}
DQN = {"name": "dqn", "batch_size": 4, "buffer_size": 64, "warmup_steps": 8, "network": {"hidden": [4]}}


def sweep_of(env, **settings):
    return dd_rl.Sweep(**{"agent": DQN, "env": env, "steps": 40, **settings})


@pytest.mark.parametrize("call_host", [Backend.call_host, type(backend()).call_host], ids=["any", "own"])
def test_steps_equal_gymnasiums_own(call_host, monkeypatch):
    monkeypatch.setattr(type(backend()), "call_host", call_host)
    play = RandomPlay({"name": "CartPole-v1", "suite": "gymnasium", "max_steps_in_episode": 14}, copies=3)
    with pool.serving(pool.Pool([[[0]]], str, print)):  # the copies are spread over all cores
        start = play.reset()
        _, (actions, outcomes, onward) = play.steps(start, 60)
    assert outcomes.terminated.any() and (outcomes.truncated & ~outcomes.terminated).any()
    for copy in range(3):
        env = gymnasium.make("CartPole-v1", max_episode_steps=14)
        assert_equal(start[1][copy], env.reset(seed=int(start[0].seed[copy]))[0])
        for step, random_bits in enumerate(play.bits(1, 60)):
            expected = env.step(actions[step, copy])[:4]
            assert_equal([field[step, copy] for field in outcomes[1:5]], expected)
            after = env.reset(seed=int(random_bits[copy, 0]))[0] if any(expected[2:]) else expected[0]
            assert_equal(onward[step, copy], after)


def test_real_simulators_go_on_exactly_in_new_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = {
        "LunarLander-v3": ({}, Box((8,))),
        "BipedalWalker-v3": ({}, Box((24,))),
        "MiniGrid-LavaGapS5-v0": ({}, Box((7, 7, 3))),
        "ALE/Breakout-v5": ({"max_steps_in_episode": 28}, Box((84, 84, 4), pixels=True)),
        "Hopper-v5": ({"pixels": 16}, Box((16, 16, 3), pixels=True)),
        "dm_control/cartpole-swingup-v0": ({"action_repeat": 2, "max_steps_in_episode": 14}, Box((5,))),
    }
    plays = [
        RandomPlay({"name": name, "max_steps_in_episode": 7, **own}) for name, (own, _) in tables.items()
    ]
    assert [play.env.spaces().observation for play in plays] == [space for _, space in tables.values()]
    with workers():
        saved = [play.steps(play.reset(), 10)[0] for play in plays]
        unbroken = [play.steps(now, 10, seed=2) for play, now in zip(plays, saved, strict=True)]
    with workers():
        resumed = [play.steps(now, 10, seed=2) for play, now in zip(plays, saved, strict=True)]
    assert_equal(unbroken, resumed)
    for _, (_, outcomes, _) in resumed:
        assert not outcomes.abandoned.any()
        assert (outcomes.observation[0] != outcomes.observation[-1]).any()
    assert not list(tmp_path.iterdir())


def test_an_atari_game_equals_gymnasiums_preprocessing_and_goes_on_after_a_lost_life():
    play = RandomPlay({"name": "ALE/Breakout-v5", "terminal_on_life_loss": True, "sticky_actions": 0.1}, 1)
    with workers():
        start = play.reset()
        _, (actions, outcomes, _) = play.steps(start, 80)
    game = gymnasium.make("ALE/Breakout-v5", frameskip=1, repeat_action_probability=0.1)
    game = gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(game), 4)
    lives = game.reset(seed=int(start[0].inner.seed[0]))[1]["lives"]
    for step, action in enumerate(actions[:, 0]):
        frames, reward, over, _, info = game.step(action)
        expected = np.moveaxis(frames, 0, -1), reward, info["lives"] < lives, over
        found = outcomes.observation, outcomes.score, outcomes.terminated, outcomes.over
        assert_equal([field[step, 0] for field in found], expected)
        lives = info["lives"]
    assert lives < 5 and play.env.time_limit() == 27_000


@pytest.mark.parametrize(
    ("given", "windows", "hidden"),
    [
        ({}, ((8, 4), (4, 2), (3, 1)), (512,)),
        ({"hidden": [32]}, ((8, 4), (4, 2), (3, 1)), (32,)),
        ({"channels": [8], "stride": 4}, ((3, 4),), (512,)),
    ],
)
def test_a_game_has_the_nature_network_by_default(given, windows, hidden):
    sweep = sweep_of({"name": "ALE/Pong-v5"}, agent={"name": "dqn"}, network=given)
    for each in (sweep, dd_rl.Sweep(**sweep.resolved()))[: 1 if given else 2]:
        assert (each.setups[0].network.windows(), each.setups[0].network.hidden) == (windows, hidden)


def test_composite_spaces():
    seen = spaces.Dict(
        a=spaces.Tuple((spaces.Discrete(3, start=1), spaces.MultiBinary(2))),
        b=spaces.MultiDiscrete([2, 3]),
        c=spaces.Box(0, 1, (2, 2)),
    )
    cases = [
        (seen, spaces.MultiDiscrete([2, 3], start=[5, 0]), Box((14,)), Discrete(6)),
        (spaces.Discrete(4, start=-1), spaces.Box(0.1, 0.7, (2, 2), np.float32), Discrete(4), Box((4,))),
        (
            spaces.Box(0, 255, (3, 3), np.uint8),
            spaces.Dict(z=spaces.Discrete(2), a=spaces.MultiBinary(2)),
            Box((3, 3, 1), pixels=True),
            Discrete(8),
        ),
    ]
    with workers():
        for observations, actions, *ours in cases:
            play = RandomPlay({"name": Echo, "observations": observations, "actions": actions}, copies=1)
            assert [play.env.spaces().observation, play.env.spaces().action] == ours
            state, first = play.reset()
            observations.seed(int(state.seed[0]))
            expected = observations.sample()
            expected = expected + 1 if ours[0] == Discrete(4) else spaces.flatten(observations, expected)
            np.testing.assert_array_equal(first.ravel(), expected)
            assert len(np.unique(play.steps((state, first), 30)[1][1].reward)) > 3


def test_a_discarded_step_leaves_the_simulator_where_it_is():
    play, notes = RandomPlay({**WALK, "seeded": False, "edge": 99}), []  # so that a replay would show
    with workers(notes):
        state, observation = play.steps(play.reset(), 3)[0]
        play.steps((play.env.resting(state, np.array([True, True])), observation), 3)
        assert not play.steps((state, observation), 3)[1][1].abandoned.any()
        assert not notes
        assert play.steps((state, observation), 3)[1][1].abandoned.tolist() == [[1, 1], [0, 0], [0, 0]]
        assert "the same seed and actions led elsewhere" in notes[0]


def test_an_episode_past_the_memory_cannot_be_replayed():
    play, notes = RandomPlay({**WALK, "edge": 99, "remembered_steps": 3}, copies=1), []
    with workers(notes):
        early = play.steps(play.reset(), 3)[0]
        late = play.steps(early, 3)[0]
        assert_equal(play.steps(early, 3)[0], late)
        play.steps(late, 3), play.steps(late, 3)  # each takes one of the two simulators that are there
        assert not notes
        assert play.steps(late, 3)[0][0].restarts == 1
    assert "remembered_steps, which is 3" in notes[0]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raises", r"EOFError: the tape ran out \(.*host_envs.py, line \d+\)"),
        ("crashes", "its process crashed with SIGKILL"),
        ("observation", "it gave an observation that is NaN"),
        ("reward", "it gave the reward inf"),
    ],
)
def test_faults_name_their_cause(fault, cause):
    play = RandomPlay({**WALK, "fault": fault})
    with pytest.raises(InputError, match=f"Walk failed in the run number 0: {cause}"), workers():
        play.steps(play.reset(), 2)


def test_a_sweep_outlives_a_fault_and_resumes_exactly(tmp_path, monkeypatch):
    """With a budget of episodes, runs finish at different times, and stand still beside the others."""
    trigger, children = tmp_path / "trigger", psutil.Process().children()
    env = {**WALK, "fault": "raises", "fault_file": str(trigger), "clip_rewards": True, "levels": 2}

    agent = {**DQN, "num_envs": 2, "gamma": 0.5}
    sweep = dd_rl.Sweep(agent=agent, env=env, episodes=40, seeds=[4, 5, 6], evaluate=True)

    def train(folder):
        return dd_rl.run(sweep, tmp_path / folder, progress=False).load()

    programs, after, write = [], Program.after, Marker.write

    def compile_once(program, _):
        programs.append(after(program, programs[0] if programs else None))
        return program

    def break_once_saved(marker, path):
        write(marker, path)
        if marker.notes.checkpoint:
            trigger.touch()

    monkeypatch.setattr(Program, "after", compile_once)
    whole = train("whole")
    with monkeypatch.context() as patch:
        patch.setattr(BlockWriter, "crowded", True)
        patch.setattr(Pace, "chunk_steps", property(lambda _: 32, lambda *_: None), raising=False)
        patch.setattr(Marker, "write", break_once_saved)
        with pytest.raises(InputError, match=r"failed in the run agent=dqn, seed=\d: EOFError"):
            train("broken")
    assert psutil.Process().children() == children
    assert 0 < dd_rl.load(tmp_path / "broken").episode_return.count() < whole.episode_return.count()
    trigger.unlink()
    resumed = train("broken")
    xarray.testing.assert_equal(resumed, whole)
    np.testing.assert_array_equal(whole.episode_return, 3 * whole.episode_length)
    assert (whole.final_restarted_episodes == 0).all()
    # A value is of the clipped rewards, and a return of the game's own.
    assert ((whole.final_true_value > 1) & (whole.final_true_value < 2)).all()
    assert (whole.final_train_return >= 3).all() and (whole.final_test_return >= 3).all()
    gap = whole.final_train_return - whole.final_test_return
    np.testing.assert_allclose(whole.final_generalization_gap, gap)


def test_an_episode_that_cannot_be_replayed_is_counted_and_not_recorded(tmp_path, capsys):
    env = {**WALK, "seeded": False, "edge": 99}
    for steps in (13, 40):
        sweep = sweep_of(env, agent={"name": "a2c", "network": {"hidden": []}}, steps=steps, seeds=2)
        results = dd_rl.run(sweep, tmp_path)
    assert " ".join("".join(capsys.readouterr()).split()).count("could not be replayed") == 1
    assert (results.final_restarted_episodes == 1).all()
    assert (results.final_mean_return == 27).all()


def test_names_are_looked_up_with_gymnasium_last():
    assert type(env_from({"name": "CartPole-v1"})) is dd_rl.Gymnax
    assert env_from({"name": "taxi-v4"}).kind() == "Taxi-v4"
    for env in (dd_rl.Gymnasium(name="CartPole-v1", sutton_barto_reward=True), Walk):
        sweep = sweep_of(env)
        assert type(sweep.setups[0].env) is dd_rl.Gymnasium
        assert dd_rl.Sweep(**sweep.resolved()).resolved() == sweep.resolved()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"name": "LunarLandr-v3"}, "did you mean 'LunarLander-v3'"),
        ({"name": "Lake", "suite": "gymnasium"}, "unknown to Gymnasium"),
        ({"name": "LunarLander-v3", "gravty": -5}, "did you mean 'gravity'"),
        ({"name": "LunarLander-v3", "gravity": 5}, "with gravity = 5 failed: AssertionError"),
        ({"name": "LunarLander-v3", "pixels": 84}, "pixels: is only for MuJoCo tasks"),
        ({"name": "ALE/Pong-v5", "frameskip": 2}, "frameskip: follows from action_repeat"),
        ({"name": Echo()}, "give the id, the class, or a function"),
        ({"name": Echo, "actions": spaces.Text(3)}, "action_space has a Text"),
        ({"name": Echo, "observations": spaces.Sequence(spaces.Discrete(2))}, "has a Sequence"),
        ({"name": Echo, "actions": spaces.Tuple((spaces.Discrete(2), spaces.Box(0, 1)))}, r"with Tuple\("),
    ],
)
def test_refusals(table, message):
    with pytest.raises(InputError, match=message):
        sweep_of(table)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("ALE/Pong-v5", "ale_py", "atari"), ("Ant-v5", "mujoco", "mujoco"), ("CarRacing-v3", "Box2D", "box2d")],
)
def test_a_missing_package_names_its_extra(name, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"needs {module}; install dd-rl with its `{extra}` extra"):
        sweep_of({"name": name})


def test_images_are_replayed_as_bytes_and_scaled_for_the_network():
    env = {"name": Echo, "observations": spaces.Box(0, 255, (3, 3, 1), np.uint8)}
    setup = sweep_of(env).setups[0]
    images = np.random.default_rng(0).integers(256, size=(2, 1, 1, 3, 3, 1), dtype=np.uint8)
    row = jax.jit(pack)(list(images[:, 0, 0]))
    assert row.nbytes == 2 * 12
    assert_equal(jax.jit(unpack)(row[None], list(images)), list(images[:, 0]))
    model = setup.model()
    plain = replace(model, spaces=replace(model.spaces, observation=Box((3, 3, 1))))
    params = jax.jit(model.initial_params)(np.uint32(0))
    outputs = jax.jit(
        lambda: [model.functions(params)["q"](images), plain.functions(params)["q"](images / 255)]
    )
    np.testing.assert_allclose(*outputs(), atol=1e-6)
