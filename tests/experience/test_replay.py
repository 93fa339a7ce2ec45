import jax
import jax.numpy as jnp
import numpy as np

from dd_rl.experience import Replay, Transition


def numbered(step):
    step = jnp.array([step])
    observation = jnp.stack([step + 0.25, step + 0.5], axis=-1)
    pixels = (jnp.arange(70) % (step + 1) == 0).reshape(1, 7, 10)
    return Transition(observation, step, -1.0 * step, pixels, step % 2 == 0, step % 3 == 0)


def test_every_live_row_and_no_other_is_sampled_at_every_fill_level():
    replay = Replay(batch_size=200, buffer_size=7, warmup_steps=0)
    memory = replay.empty_memory(jax.tree.map(lambda field: field[0], numbered(0)))
    words = np.random.default_rng(0).integers(2**32, size=200, dtype=np.uint32)
    for step in range(20):
        memory = replay.remember(memory, numbered(step + 1), step, True)
        memory = replay.remember(memory, numbered(-5), step + 1, False)
        batch = replay.batch(
            memory, jax.tree.map(lambda field: field[None], numbered(0)), replay.choices(words, step + 1)[0]
        )
        assert set(batch.action.tolist()) == set(range(max(1, step - 5), step + 2))
        expected = jax.vmap(numbered)(batch.action)
        for found, wanted in zip(batch[:6], expected[:6], strict=True):
            np.testing.assert_array_equal(found, wanted[:, 0])
