import functools
import itertools
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import dd_rl
from dd_rl import ProceduralLake
from dd_rl.envs.base import Behaviour
from tests.envs.numpy_lakes import NumpyLake
from tests.helpers import policy_of


def random_words(*shape):
    return np.random.default_rng(0).integers(2**32, size=(*shape, ProceduralLake.draws), dtype=np.uint32)


def test_levels_are_solvable_and_have_the_size_and_holes_asked_for():
    env = ProceduralLake(levels=40, test_levels=40, hole_density=0.35)
    for split, size, holes in (("train", 6, 12), ("test", 6, 12), ("dense", 6, 15), ("large", 9, 28)):
        for rows in env.maps(split, seed=1):
            assert (len(rows), "".join(rows).count("H")) == (size, holes)
            assert NumpyLake(rows).solvable


def test_training_and_held_out_levels_can_use_up_every_solvable_level_and_never_meet():
    layouts = (
        "S" + "".join("H" if tile in holes else "F" for tile in range(14)) + "G"
        for holes in itertools.combinations(range(14), 3)
    )
    maps = [tuple(tiles[row : row + 4] for row in range(0, 16, 4)) for tiles in layouts]
    solvable = [rows for rows in maps if NumpyLake(rows).solvable]
    env = ProceduralLake(size=4, levels=len(solvable) - 64)
    for seed in range(4):
        assert sorted(env.maps("train", seed) + env.maps("test", seed)) == sorted(solvable)
    with pytest.raises(dd_rl.InputError, match=f"env.levels: .* number {len(solvable)}; lower"):
        dd_rl.Sweep(
            agent=dd_rl.DQN(), steps=1, env={"name": "ProceduralLake", "size": 4, "levels": env.levels + 1}
        )


def test_the_largest_training_set_holds_smaller_ones_and_no_repeat_or_held_out_level():
    few, many = ProceduralLake(levels=64), ProceduralLake(levels=10_000)
    train, test = many.maps(seed=7), many.maps("test", seed=7)
    assert len({*train, *test}) == 10_064
    assert (few.maps(seed=7), few.maps("test", seed=7)) == (train[:64], test)


def test_levels_follow_the_level_seed_and_unless_shared_the_runs_seed():
    env, shared = ProceduralLake(levels=64), ProceduralLake(levels=64, shared_levels=True)
    assert len({*env.maps(seed=0), *env.maps(seed=1), *ProceduralLake(levels=64, level_seed=1).maps()}) > 185
    assert shared.maps(seed=0) == shared.maps(seed=1)
    # Stored results name their levels by these seeds alone, so the levels may never change.
    assert env.maps()[0] == ("SFFFFF", "FHFFFF", "HFFFFF", "FHFFHF", "FFFHFF", "FFHHFG")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"hole_density": 0.9}, "hole_density: .* number 0; lower"),
        ({"hole_density": 0}, "hole_density: .* number 1; raise"),
        ({"size": 12, "hole_density": 0.7}, "hole_density: .* that were found number 0; lower"),
        ({"dense_hole_density": 0.2}, "dense_hole_density: gives no more holes"),
        ({"dense_hole_density": 0.95}, "dense_hole_density: .* number 0; lower"),
        ({"large_size": 6}, "large_size: should be above size"),
        ({"slippery": 1.5}, "slippery: should be true, false, or the chance"),
    ],
)
def test_impossible_settings_are_refused(settings, complaint):
    with pytest.raises(dd_rl.InputError, match=f"env.{complaint}"):
        dd_rl.Sweep(agent=dd_rl.DQN(), steps=1, env={"name": "ProceduralLake", **settings})


def test_checking_the_settings_imports_no_jax():
    script = "import sys, dd_rl.envs; dd_rl.envs.ProceduralLake(); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_steps_from_every_live_tile_follow_the_rules():
    env = ProceduralLake(levels=3, slippery=0.3, reward_noise=0.5, max_steps_in_episode=1).for_seed(2)
    words, actions = random_words(2, 40_000), np.arange(40_000) % 4

    @jax.jit
    @jax.vmap
    def play(first_words, action, words):
        state, observation = env.any_state(first_words)
        return state, observation, *env.step(state, action, words)

    state, seen, outcome, onward, onward_seen = jax.device_get(play(words[0], actions, words[1]))
    places = np.asarray(env.places("train", jnp.arange(3)))
    residuals, ahead = [], []
    for place, rows in zip(places, env.maps(seed=2), strict=True):
        lake, own = NumpyLake(rows, slip=0.3), state[:, 0] == place
        tile, to = state[own, 1], outcome.state[own, 1]
        assert set(tile) == lake.live
        assert np.ptp(np.bincount(tile)[sorted(lake.live)]) < 0.3 * own.sum() / len(lake.live)
        np.testing.assert_allclose(seen[own], lake.observations[tile], atol=1e-6)
        np.testing.assert_allclose(outcome.observation[own], lake.observations[to], atol=1e-6)
        np.testing.assert_array_equal(outcome.terminated[own], lake.terminal[to])
        assert (onward_seen[onward[:, 0] == place] == lake.observations[0]).all()
        chances = lake.transitions[tile, actions[own]]
        assert (chances[np.arange(len(to)), to] > 0).all()
        ahead.append([np.mean(to == chances.argmax(-1)), chances.max(-1).mean()])
        residuals.append(outcome.reward[own] - (to == 35))
    np.testing.assert_allclose(*np.transpose(ahead), atol=0.015)
    residuals = np.concatenate(residuals)
    np.testing.assert_allclose([residuals.mean(), residuals.std()], [0, 0.5], atol=0.01)
    assert outcome.truncated.all()
    assert not onward[:, 1:].any()
    np.testing.assert_allclose([np.mean(onward[:, 0] == place) for place in places], 1 / 3, atol=0.01)


def linear(weights, observations):
    return observations @ weights[:-1] + weights[-1]


@pytest.mark.parametrize(("agent", "slippery", "slip"), [(dd_rl.DQN, True, 2 / 3), (dd_rl.A2C, 0.2, 0.2)])
def test_measurements_equal_numpys(agent, slippery, slip):
    env, agent = ProceduralLake(size=5, levels=3, test_levels=5, slippery=slippery), agent(gamma=0.95)
    ((name, head),) = agent.heads(env.spaces()).items()
    weights = np.random.default_rng(0).normal(0, 0.3, (28, head.outputs)).astype(np.float32)
    weights[-1, 1:3] += 1  # towards the goal, so that returns are well above zero
    online = {name: functools.partial(linear, weights)}
    methods = agent.final_policy, agent.action_values, agent.value
    behaviour = Behaviour(*(partial(each, online) for each in methods), agent.gamma)
    measured = jax.jit(lambda seed: env.for_seed(seed).measure(behaviour))(np.uint32(4))

    expected = {}
    for split in ("train", "test", "dense", "large"):
        returns, errors, critic_errors = [], [], []
        for rows in env.maps(split, seed=4):
            lake = NumpyLake(rows, slip)
            outputs, exact = linear(weights, lake.observations), lake.optimal_action_values(0.95)
            if name == "q":
                policy, error = np.eye(4)[outputs.argmax(-1)], ((outputs - exact) ** 2).mean(-1)
            else:
                policy, error = softmax(outputs[:, :4], -1), (outputs[:, 4] - exact.max(-1)) ** 2
                critic_error = (outputs[:, 4] - lake.policy_values(policy, 0.95)) ** 2
                critic_errors.append(critic_error[sorted(lake.live)].mean())
            limit = 25 * len(rows) if slippery else len(rows) ** 2
            returns.append(lake.success(policy, limit))
            errors.append(error[sorted(lake.live)].mean())
        expected[f"{split}_return"] = np.mean(returns)
        if split in ("train", "test"):
            expected[f"{split}_error"] = np.mean(errors)
            if critic_errors:  # a value agent has none
                expected[f"{split}_critic_error"] = np.mean(critic_errors)
    assert min(expected.values()) > 1e-3
    expected["generalization_gap"] = expected["train_return"] - expected["test_return"]
    assert jax.tree.map(float, measured) == pytest.approx(expected, abs=2e-5)


def test_exact_targets_are_optimal_values_plus_the_rewards_noise():
    env, words = ProceduralLake(levels=1, slippery=True, reward_noise=0.3).for_seed(0), random_words(1500)
    actions = jnp.arange(1500) % 4

    @jax.jit
    def compute():
        states = jax.vmap(env.any_state)(words)[0]
        return (
            states,
            env.exact_targets(states, actions, words, 0.9),
            jax.vmap(env.move)(states, actions, words),
        )

    states, targets, outcome = compute()
    exact = NumpyLake(env.maps()[0], 2 / 3).optimal_action_values(0.9)[states[:, 1], actions]
    np.testing.assert_allclose(targets - exact, outcome.reward - (outcome.state[:, 1] == 35), atol=1e-5)


@pytest.mark.parametrize("env", [dd_rl.FrozenLake(), dd_rl.MaximizationBias()])
def test_a_finite_environments_exact_targets_equal_its_float64_solution(env):
    words, mdp = random_words(400), env.mdp()
    states, actions = jax.vmap(env.any_state)(words)[0], jnp.arange(400) % 2
    assert set(states[:, 0].tolist()) == set(mdp.live_states)
    exact = mdp.action_values(mdp.values(None, 0.99), 0.99)[states[:, 0], actions]
    np.testing.assert_allclose(env.exact_targets(states, actions, words, 0.99), exact, atol=1e-5)


def test_a_sweep_trains_and_measures_each_run_on_its_own_seeds_levels(train):
    results = train(
        "padded",
        agent=dd_rl.A2C(num_envs=16, learning_rate=0.02, gamma=0.9, entropy_coef=0.01),
        env=ProceduralLake(size=4, test_levels=6),
        grid={"env.levels": [1, 4], "network.hidden": [[12], [16]]},
        seeds=[0, 3],
        steps=16_000,
    )
    assert results.final_train_return.median() > 0.9
    assert results.final_generalization_gap.sel(levels=1).mean() > 0.2
    for seed, levels, hidden in ((0, 1, "16"), (3, 4, "12")):
        labels, env = (
            {"seed": seed, "levels": levels, "hidden": hidden},
            ProceduralLake(size=4, levels=levels),
        )
        policy = policy_of(results, **labels)
        for split in ("train", "test"):
            lakes = [NumpyLake(rows) for rows in env.maps(split, seed)[:6]]
            returns = [lake.success(softmax(policy(lake.observations)[:, :4], -1), 16) for lake in lakes]
            assert results[f"final_{split}_return"].sel(labels) == pytest.approx(np.mean(returns), abs=1e-4)
            errors = []
            for lake in lakes:
                outputs = np.asarray(policy(lake.observations))
                error = outputs[:, 4] - lake.policy_values(softmax(outputs[:, :4], -1), 0.9)
                errors.append(np.mean(error[sorted(lake.live)] ** 2))
            measured = results[f"final_{split}_critic_error"].sel(labels)
            assert measured == pytest.approx(np.mean(errors), abs=1e-4)
