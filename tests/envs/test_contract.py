"""Whatever conventions an environment follows, it is played as its author meant, or refused by name."""

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from gymnax.wrappers import FlattenObservationWrapper, LogWrapper, StickyActionWrapper
from gymnax.wrappers.compat import LegacyStepAPIWrapper
from hypothesis import given, settings
from hypothesis import strategies as st

import dd_rl
from dd_rl import Gymnax, InputError
from dd_rl.envs.gymnax_like import trial
from dd_rl.planning.plan import Plan
from dd_rl.probes.held_out import held_out
from dd_rl.spaces import Box, Discrete
from tests import toy_envs
from tests.envs import odd_envs

WORDS = jnp.uint32([1, 2])
FORMS = [
    "step_env",
    "six values",
    "no info",
    "stale final observation",
    "five values",
    "five values, no reset",
]
WRAPPERS = [LogWrapper, FlattenObservationWrapper, StickyActionWrapper, LegacyStepAPIWrapper]


def play(env, steps, action=0):
    """The outcomes as training meets them, and as evaluation does, which goes on past the time limit."""

    def step(states, _):
        outcome, state, _ = env.step(states[0], jnp.asarray(action), WORDS)
        unreset = env.move(states[1], jnp.asarray(action), WORDS)
        return (state, unreset.state), (outcome, unreset)

    return jax.device_get(jax.jit(lambda: jax.lax.scan(step, (env.reset(WORDS)[0],) * 2, length=steps)[1])())


def plan(env, agent="a2c", **budget):
    return Plan.of(
        dd_rl.Sweep(env=env, agent={"name": agent}, network={"hidden": [2]}, **budget or {"steps": 9})
    )


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_any_mixture_of_conventions_plays_the_same_walk(data):
    limit, form = data.draw(st.integers(2, 5)), data.draw(st.sampled_from(FORMS))
    goal = limit + data.draw(st.sampled_from([3, 0, -1]))
    place = data.draw(st.sampled_from(["usual", "other name", "attribute"]))
    folded = place != "usual" or data.draw(st.booleans())
    env = (odd_envs.Walk if form == "step_env" else odd_envs.OverridingWalk)(limit, goal, place, folded, form)
    if form in FORMS[:2]:
        env = data.draw(st.sampled_from([lambda same: same, *WRAPPERS]))(env)

    trained, evaluated = play(Gymnax(name=env), 12)
    length = min(limit, goal)
    positions = np.arange(12) % length + 1
    # Where a true end led is not always known, and is never used.
    assert (trained.observation[:, 0] == positions)[positions < goal].all()
    assert trained.reward.tolist() == positions.tolist()
    assert trained.terminated.tolist() == (positions == goal).tolist()
    assert (trained.terminated | trained.truncated).tolist() == (positions == length).tolist()
    assert not trained.fault.any()
    assert evaluated.reward[:goal].tolist() == list(range(1, goal + 1))
    assert evaluated.terminated[:goal].tolist() == [False] * (goal - 1) + [True]


@pytest.mark.parametrize(
    ("env", "length", "total"),
    [
        ({"name": odd_envs.OwnLimit}, 20, 20),
        ({"name": odd_envs.NoField}, 5, 5),
        ({"name": odd_envs.NoTime}, 5, 7.5),
        ({"name": odd_envs.PaysByAction, "pay": [2.0, 3.0]}, 5, 10),
        ({"name": odd_envs.StoppedClock}, 5, 5),
        ({"name": odd_envs.Substeps, "dt": 0.25}, 5, 20),
        ({"name": odd_envs.Adapter(toy_envs.Treadmill())}, 5, 5),
        ({"name": odd_envs.Continuing, "max_steps_in_episode": 7}, 7, 7),
        ({"name": odd_envs.Unlimited, "max_steps_in_episode": 1}, 1, 1),
        ({"name": odd_envs.NoField, "max_steps_in_episode": 3}, 3, 3),
    ],
)
def test_an_episodes_length_and_return(env, length, total):
    outcomes = play(Gymnax(**env), 2 * length)[0]
    assert np.flatnonzero(outcomes.terminated | outcomes.truncated).tolist() == [length - 1, 2 * length - 1]
    assert outcomes.reward.sum() == 2 * total


@pytest.mark.parametrize(("given", "length"), [(100, 5), (3, 3)])
def test_a_limit_of_the_sweeps_leaves_the_environments_own_a_limit(given, length):
    env = Gymnax(name=odd_envs.Walk(5, 9, "attribute", True, None), max_steps_in_episode=given)
    outcomes = play(env, length)[0]
    assert outcomes.truncated.tolist() == [False] * (length - 1) + [True]
    assert not outcomes.terminated.any()


def test_a_deadline_that_pays_is_a_true_end():
    assert play(Gymnax(name=odd_envs.Deadline), 5)[0].terminated.tolist() == [False] * 4 + [True]


def test_a_game_goes_on_after_a_lost_life():
    outcomes = play(Gymnax(name=odd_envs.Lives(odd_envs.Walk(9, 6, "usual", False, None))), 8)[0]
    assert outcomes.reward.tolist() == [1, 2, 3, 4, 5, 6, 1, 2]
    assert outcomes.terminated.tolist() == [False, True] * 4


def test_a_limit_that_cannot_be_put_off_is_remarked_on():
    env = {"name": odd_envs.Timer(toy_envs.Treadmill())}
    sweep = dd_rl.Sweep(env=env, agent=dd_rl.A2C(), steps=9, evaluate=True)
    assert "true_value is NaN" in Plan.of(sweep).remarks()[0]
    assert np.isnan(play(sweep.setups[0].env, 4)[1].reward).tolist() == [False] * 3 + [True]


def test_training_and_evaluation_play_the_same_environment(train):
    agent = dd_rl.DQN(gamma=0.9, warmup_steps=50, update_every=1, target_every=25, learning_rate=1e-2)
    envs = [{"name": odd_envs.ScaledOldDone}, {"name": odd_envs.Forever}]
    results = train(agent=agent, env=envs, steps=3000, evaluate=True).squeeze()
    scaled, forever = (results.isel(env=index) for index in range(2))
    assert [scaled.final_mean_return, scaled.final_eval_return] == pytest.approx([0.5, 0.5])
    assert [scaled.final_mean_value, scaled.final_true_value] == pytest.approx([1, 1], abs=0.02)
    assert (forever.mean_reward == 1).all()
    assert forever.final_true_value == pytest.approx(10, abs=0.02)
    assert forever.eval_return.isnull().all()  # no episode ends, so there is no return


def test_an_environment_keeps_the_64_bits_that_it_was_made_under(train):
    with jax.enable_x64(True):
        results = train(agent=dd_rl.A2C(num_envs=2), env=odd_envs.Savings, episodes=4, evaluate=True)
    assert (results.episode_return == 5).all()
    assert results.final_eval_return == 5


def test_the_parts_of_an_observation_become_one_vector():
    env = Gymnax(name=odd_envs.Parts)
    assert env.spaces().observation == Box((6,))
    assert env.reset(WORDS)[1].tolist() == [2, 3, 0, 1, 0, 1]


@pytest.mark.parametrize(
    ("space", "ours", "action", "theirs"),
    [
        (spaces.Box(0, 4, (2,), dtype=jnp.int32), Discrete(25), 8, [1, 3]),
        (gymnasium.spaces.MultiDiscrete([2, 3], start=[5, 0]), Discrete(6), 5, [6, 2]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), Discrete(6), 4, [1, 1]),
        (spaces.Box(0, 99, (2,), dtype=jnp.int32), Box((2,)), [-0.985, 1.0], [0, 99]),
        (spaces.Box(-np.finfo("f").max, np.finfo("f").max, (2,)), Box((2,)), [3.0, -0.5], [3, -0.5]),
        (
            spaces.Dict({"a": spaces.Box(0, 2, ()), "b": spaces.Box(0, 8, (1,))}),
            Box((2,)),
            [0.0, 0.5],
            [1, 6],
        ),
    ],
)
def test_actions_arrive_as_their_space_declares(space, ours, action, theirs):
    env = Gymnax(name=odd_envs.Acting(space))
    assert env.spaces().action == ours
    assert play(env, 1, action)[0].observation[0].tolist() == theirs


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ({"name": odd_envs.Counting, "size": 5}, {}, "outside its Discrete space, whose values are 0 to 4"),
        ({"name": odd_envs.Unlimited}, {}, "inherits gymnax's max_steps_in_episode of 1"),
        ({"name": odd_envs.Continuing}, {"episodes": 10}, "no time limit.*set env.max_steps_in_episode"),
        ({"name": odd_envs.Impure}, {}, "NumPy's random numbers"),
        ({"name": odd_envs.Dividing}, {}, "a reward that is NaN or infinite"),
        ({"name": odd_envs.TwoRewards}, {}, r"its reward has the shape \(2,\)"),
        ({"name": odd_envs.ResetsLate}, {}, "resets one step after"),
        ({"name": odd_envs.HidesLast}, {}, "final_observation"),
        ({"name": odd_envs.Acting(spaces.Box(0, np.inf, (2,)))}, {"agent": "sac"}, "finite bounds"),
        ({"name": odd_envs.Acting(spaces.Box(1, 0, (2,)))}, {}, "no actions in it"),
        ({"name": gymnasium.make("CartPole-v1")}, {}, "give the id, the class, or a function"),
        ({"name": "DeepSea-bsuite", "size": 100_000}, {}, "env.size: should be less than or equal to 1024"),
        ({"name": "Catch-bsuite", "rows": 0}, {}, "env.rows: should be greater than or equal to 1"),
    ],
)
def test_what_cannot_be_adapted_is_refused_in_planning(monkeypatch, env, arguments, message):
    monkeypatch.setattr(trial, "_SECONDS", np.inf)
    with pytest.raises(InputError, match=message):
        plan(env, **arguments)


def test_what_only_looks_wrong_is_planned():
    assert plan({"name": odd_envs.Counting, "size": 4, "ends": True}).manifest.blocks  # outside at its end
    assert plan({"name": odd_envs.NoField}, episodes=10).manifest.blocks


def test_a_fault_that_only_training_shows_stops_the_sweep(train, monkeypatch):
    monkeypatch.setattr(Gymnax, "check", lambda *_, **__: None)
    with pytest.raises(InputError, match="Counting gave an observation outside"):
        train(agent=dd_rl.QLearning(), env={"name": odd_envs.Counting, "size": 3}, steps=20)


def test_a_gymnax_environment_is_played_as_gymnax_plays_it():
    theirs, params = gymnax.make("Catch-bsuite")
    key = jax.random.wrap_key_data(WORDS)
    state, expected = theirs.reset(key, params)[1], []
    for _ in range(20):
        _, state, reward, terminated, _, info = theirs.step(key, state, 0, params)
        expected.append((info["final_observation"], reward, terminated))
    for name in ("Catch-bsuite", LogWrapper(theirs)):
        for ours, wanted in zip(
            play(Gymnax(name=name), 20)[0][1:4], zip(*expected, strict=True), strict=True
        ):
            np.testing.assert_array_equal(ours, wanted)


@pytest.mark.parametrize("length", [8, 3000])
def test_held_out_states_cover_episodes_of_any_length_evenly(length):
    env = Gymnax(name=odd_envs.Counting, size=length + 1, max_steps_in_episode=length)
    times = jax.jit(jax.vmap(lambda seed: held_out(env, seed, False).observations))(
        jnp.arange(20, dtype="uint32")
    )
    shares = np.bincount(np.ravel(times) * 8 // length, minlength=8) / times.size
    np.testing.assert_allclose(shares, 1 / 8, atol=0.025)  # about four standard errors


def test_fixed_data_holds_only_the_actions_that_exist(train):
    results = train(agent=dd_rl.DQN(), env=dd_rl.MaximizationBias(), updates=50)
    assert results.finished.all()
    assert np.isfinite(results.final_fit_error).all()


def test_episodes_are_numbered_as_they_start(train):
    """Half last one step and half 200, so the first to end are all short."""
    env = {"name": toy_envs.ShortOrLong, "max_steps_in_episode": 200}
    lengths = train(agent=dd_rl.A2C(num_envs=64), env=env, episodes=96, seeds=16).episode_length.squeeze()
    assert np.unique(lengths).tolist() == [1, 200]
    np.testing.assert_allclose(lengths.coarsen(episode=32).mean().mean("seed"), 100.5, atol=15)
