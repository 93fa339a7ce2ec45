from operator import itemgetter

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare

from dd_rl.experience import PrioritizedReplay, Replay, Transition, sum_tree


def numbered(step):
    step = jnp.array([step])
    observation = jnp.stack([step + 0.25, step + 0.5], axis=-1)
    pixels = (jnp.arange(70) % (step + 1) == 0).reshape(1, 7, 10)
    return Transition(observation, step, -1.0 * step, pixels, step % 2 == 0, step % 3 == 0)


def empty(replay):
    return replay.init(jax.tree.map(lambda field: field[0], numbered(0)), None, 0, 1.0)[0]


def test_every_live_row_and_no_other_is_sampled_at_every_fill_level():
    replay = Replay(batch_size=200, buffer_size=7, warmup_steps=0)
    memory = empty(replay)
    words = np.random.default_rng(0).integers(2**32, size=200, dtype=np.uint32)
    for step in range(20):
        memory = replay.add(memory, numbered(step + 1), step, True)
        memory = replay.add(memory, numbered(-5), step + 1, False)
        batch = replay.sample(
            memory,
            jax.tree.map(lambda field: field[None], numbered(0)),
            replay.choices(words, step + 1)[0],
            step + 1,
        )
        assert set(batch.action.tolist()) == set(range(max(1, step - 5), step + 2))
        expected = jax.vmap(numbered)(batch.action)
        for found, wanted in zip(batch[:6], expected[:6], strict=True):
            np.testing.assert_array_equal(found, wanted[:, 0])


def random_bits(count):
    return np.random.default_rng(0).integers(2**32, size=count, dtype=np.uint32)


def filled(replay, steps, terminated=(), truncated=()):
    """Step t is seen as t, pays t + 1, and leads to t + 0.5. Also returns a rollout for the shapes."""
    step = np.arange(steps).reshape(-1, replay.num_envs)
    seen, ends = np.float32(step), (np.isin(step, each) for each in (terminated, truncated))
    rollout = Transition(seen, np.int32(step), seen + 1, seen + 0.5, *ends)
    memory = replay.init(jax.tree.map(lambda field: field[0, 0], rollout), None, 0, 1.0)[0]
    memory = jax.lax.scan(
        lambda kept, now: (replay.add(kept, now, now.action[0], True), None), memory, rollout
    )[0]
    return memory, rollout


@pytest.mark.parametrize(("envs", "steps"), [(1, 7), (1, 13), (1, 31), (3, 33)])
def test_n_steps_stop_at_an_end_and_at_the_newest_row(envs, steps):
    replay = Replay(batch_size=300, buffer_size=13, warmup_steps=0, num_envs=envs, n_step=4, gamma=0.5)
    terminated, truncated = (2, 20), (5, 24)
    memory, rollout = filled(replay, steps, terminated, truncated)
    batch = replay.sample(memory, rollout, replay.choices(random_bits(300), steps)[0], steps)
    assert set(batch.action.tolist()) == set(range(max(0, steps - replay.buffer_size), steps))
    batch = jax.device_get(batch)
    for row in (jax.tree.map(itemgetter(index), batch) for index in range(300)):
        path = [row.action]
        while len(path) < 4 and path[-1] not in terminated + truncated and path[-1] + envs < steps:
            path.append(path[-1] + envs)
        assert row.reward == sum(0.5**ahead * (step + 1) for ahead, step in enumerate(path))
        assert (row.observation, row.next_observation, row.steps) == (path[0], path[-1] + 0.5, len(path))
        assert (row.terminated, row.truncated) == (path[-1] in terminated, path[-1] in truncated)


def test_rows_are_drawn_in_proportion_to_their_priorities_and_weighted_against_that():
    rows, draws = 300, 200_000
    replay = PrioritizedReplay(
        batch_size=draws, buffer_size=400, warmup_steps=0, priority_exponent=0.5, importance_exponent=0.7
    )
    memory, rollout = filled(replay, rows)
    errors = np.random.default_rng(1).normal(size=rows) * 9
    seen = Transition(*[None] * 6, row=np.arange(draws) % rows)
    standing = replay.feedback(memory, seen, errors[seen.row], False)
    chex.assert_trees_all_equal(memory | standing, memory)
    memory |= replay.feedback(memory, seen, errors[seen.row], True)
    batch = replay.sample(memory, rollout, replay.choices(random_bits(replay.draws), rows)[0], rows)

    chances = np.abs(errors) ** 0.5 / np.sum(np.abs(errors) ** 0.5)
    assert chisquare(np.bincount(batch.action, minlength=rows), draws * chances).pvalue > 0.01
    weights = (rows * chances[batch.action]) ** -0.7
    np.testing.assert_allclose(batch.weight, weights / weights.max(), rtol=1e-3)

    memory = replay.add(memory, jax.tree.map(lambda field: field[0], rollout), rows, True)
    newest = sum_tree.priorities(memory["priorities"], np.array(rows))
    assert newest == pytest.approx(np.abs(errors).max() ** 0.5)


def test_a_tree_s_depth_is_the_logarithm_of_its_rows():
    assert [len(sum_tree.level_sizes(rows)) for rows in (1, 16, 17, 4096, 10**6)] == [1, 1, 2, 3, 5]
