"""Other libraries' states as plain arrays of fixed types, for a loop to carry and a checkpoint to hold."""

from typing import Any

from dd_rl.deferred import jax, jnp


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _is_wide(leaf: Any) -> bool:
    """The engine's numbers have 32 bits, so it carries one of 64 as two."""
    return leaf.dtype.itemsize == 8 and not jnp.issubdtype(leaf.dtype, jnp.complexfloating)


def to_plain(state: Any, like: Any) -> list[Any]:
    """`like` gives the shapes and types of the library's state. Empty arrays cannot be sharded, and go."""

    def plain(leaf: Any, own: Any) -> Any:
        if _is_key(own):
            return jax.random.key_data(leaf)
        array = jnp.asarray(leaf, own.dtype).reshape(own.shape)
        return jax.lax.bitcast_convert_type(array, jnp.uint32) if _is_wide(own) else array

    pairs = zip(jax.tree.leaves(state), jax.tree.leaves(like), strict=True)
    return [plain(leaf, own) for leaf, own in pairs if own.size]


def from_plain(leaves: list[Any], like: Any) -> Any:
    kept = iter(leaves)

    def restored(own: Any) -> Any:
        if not own.size:
            return jnp.zeros(own.shape, own.dtype)
        if _is_key(own):
            return jax.random.wrap_key_data(next(kept))
        return jax.lax.bitcast_convert_type(next(kept), own.dtype) if _is_wide(own) else next(kept)

    return jax.tree.map(restored, like)


def widest(like: Any, other: Any) -> Any:
    """`like`, with types that can also hold the values of `other`."""

    def wider(own: Any, another: Any) -> Any:
        if own.dtype == another.dtype:
            return own
        return jax.ShapeDtypeStruct(own.shape, jnp.result_type(own.dtype, another.dtype))

    return jax.tree.map(wider, like, other)
