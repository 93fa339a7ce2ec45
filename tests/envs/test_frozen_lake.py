import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dd_rl import FrozenLake, noise


def reference_lake(lake):
    return gymnasium.make("FrozenLake-v1", desc=list(lake.rows()), is_slippery=lake.slippery).unwrapped


@pytest.mark.parametrize("slippery", [True, False])
@pytest.mark.parametrize("rows", ["4x4", "8x8", ["SFHFS", "FFFFG"], ["SF", "FF", "GH"]])
def test_transitions_equal_gymnasiums(rows, slippery):
    lake = FrozenLake(map=rows, slippery=slippery)
    reference = reference_lake(lake)
    step = jax.jit(lake.move)
    outcomes = 3 if slippery else 1
    for state, actions in reference.P.items():
        for action, expected in actions.items():
            # Consecutive words give each outcome once.
            ours = [step(jnp.array([state, 0]), action, jnp.uint32([word, 0])) for word in range(outcomes)]
            found = {(int(o.observation), float(o.reward), bool(o.terminated)): 0.0 for o in ours}
            wanted = dict.fromkeys((tuple(entry[1:]) for entry in expected), 0.0)
            for o in ours:
                found[int(o.observation), float(o.reward), bool(o.terminated)] += 1 / outcomes
            for probability, *result in expected:
                wanted[tuple(result)] += probability
            assert found == pytest.approx(wanted)
    assert list(lake.mdp().starts) == list(np.flatnonzero(reference.initial_state_distrib))


@pytest.mark.parametrize(("name", "gymnasium_id"), [("4x4", "FrozenLake-v1"), ("8x8", "FrozenLake8x8-v1")])
def test_maps_and_time_limits_equal_gymnasiums(name, gymnasium_id):
    reference, lake = gymnasium.make(gymnasium_id), FrozenLake(map=name)
    assert [row.tobytes().decode() for row in reference.unwrapped.desc] == list(lake.rows())
    assert lake.time_limit() == reference.spec.max_episode_steps


@pytest.mark.parametrize(
    ("name", "horizon", "best"), [("4x4", 100, 0.744190), ("8x8", 100, 0.640719), ("8x8", 200, 0.913220)]
)
def test_best_success_rates(name, horizon, best):
    assert FrozenLake(map=name).mdp().expected_return(None, horizon) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(("name", "value"), [("4x4", 0.542026), ("8x8", 0.414640)])
def test_optimal_discounted_values(name, value):
    assert FrozenLake(map=name).mdp().values(None, gamma=0.99)[0] == pytest.approx(value, abs=1e-6)


def test_uniform_policy_exactly_and_by_sampling():
    lake = FrozenLake()
    assert lake.mdp().expected_return(np.full((16, 4), 0.25), 100) == pytest.approx(0.013940, abs=1e-6)

    def step(state, words):
        outcome, state, _ = lake.step(state, noise.below(words[2], 4), words[:2])
        return state, (outcome.reward, outcome.terminated | outcome.truncated)

    words = noise.draw(jnp.uint32(0), jnp.arange(1_000_000), {noise.Stream.ACTION: 3})[noise.Stream.ACTION]
    rewards, ends = jax.lax.scan(step, lake.reset(words[0])[0], words)[1]
    episodes = int(ends.sum())
    assert float(rewards.sum()) / episodes == pytest.approx(0.013940, abs=4 * (0.014 / episodes) ** 0.5)


def test_a_time_limit_truncates_and_resets():
    lake = FrozenLake(slippery=False, max_steps_in_episode=2)
    words = jnp.zeros(2, jnp.uint32)
    first, state, _ = lake.step(lake.reset(words)[0], 2, words)
    second, _, onward = lake.step(state, 2, words)
    assert (first.truncated, second.truncated, second.terminated) == (False, True, False)
    assert (second.observation, onward) == (2, 0)


def test_live_states_leave_out_the_terminal_and_the_unreachable():
    assert list(FrozenLake(map=["SFHF", "FGHF"]).mdp().live_states) == [0, 1, 4]
