"""Other libraries' states as plain arrays of fixed types, for a loop to carry and a checkpoint to hold."""

from typing import Any

from dd_rl.deferred import jax, jnp


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def to_plain(state: Any, like: Any) -> list[Any]:
    """`like` gives the shapes and types of the library's state. Empty arrays cannot be sharded, and go."""
    return [
        jax.random.key_data(leaf) if _is_key(own) else jnp.asarray(leaf, own.dtype).reshape(own.shape)
        for leaf, own in zip(jax.tree.leaves(state), jax.tree.leaves(like), strict=True)
        if own.size
    ]


def from_plain(leaves: list[Any], like: Any) -> Any:
    kept = iter(leaves)

    def restored(own: Any) -> Any:
        if not own.size:
            return jnp.zeros(own.shape, own.dtype)
        return jax.random.wrap_key_data(next(kept)) if _is_key(own) else next(kept)

    return jax.tree.map(restored, like)
