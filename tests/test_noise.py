import jax.numpy as jnp
import numpy as np

from dd_rl import noise
from dd_rl.noise import Stream


def test_the_hash_gives_random123s_known_answer():
    words = noise.hashed(*np.uint32([0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3]))
    assert [int(word) for word in words] == [0xC4923A9C, 0x483DF7A0]


def test_a_draw_depends_on_its_seed_stream_and_clock_alone():
    both = noise.draw(jnp.uint32(3), jnp.arange(10), {Stream.ACTION: 3, Stream.BATCH: 5})
    alone = noise.draw(jnp.uint32(3), jnp.arange(4, 6), {Stream.BATCH: 5})
    np.testing.assert_array_equal(both[Stream.BATCH][4:6], alone[Stream.BATCH])
    other_seed = noise.draw(jnp.uint32(4), jnp.arange(10), {Stream.ACTION: 3, Stream.BATCH: 5})
    words = np.concatenate([*both.values(), *other_seed.values()], axis=None)
    assert len(np.unique(words)) == len(words)
