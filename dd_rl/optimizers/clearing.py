"""Starting parts of an optimiser's state afresh.

optax nests what it keeps for each parameter as the parameters are nested. So the path to an array of
any optimiser's state tells which layer, if any, it belongs to.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from dd_rl.deferred import jax, jnp

# By network and layer: a flag for the whole layer, or a mask for each of some of its arrays.
Chosen = Mapping[str, Mapping[str, Any]]


def cleared(state: Any, first: Any, params: Any, chosen: Chosen, by_network: bool) -> Any:
    """`state`, with the chosen parts of `first`.

    Args:
        state: The optimiser's state.
        first: The state that it would start from.
        params: The parameters that it trains.
        chosen: What starts afresh.
        by_network: Whether each network has an optimiser of its own.
    """

    def all_of(names: Iterable[str]) -> Any:
        entries = [chosen.get(name, {}).get(layer, False) for name in names for layer in params[name]]
        if any(isinstance(entry, Mapping) or entry is False for entry in entries):
            return False
        return jnp.array(entries, bool).all()

    def where(path: Any, shape: tuple[int, ...]) -> Any:
        keys = [each.key for each in path if isinstance(each, jax.tree_util.DictKey)]
        owners = [(name, layer) for name, layer in pairwise(keys) if layer in params.get(name, ())]
        if not owners:  # such as a step count that the layers share
            return all_of(keys[:1] if by_network else params)
        name, layer = owners[0]
        entry = chosen.get(name, {}).get(layer, False)
        if not isinstance(entry, Mapping):
            return entry
        array = keys[-1]
        if array in entry and shape == params[name][layer][array].shape:
            return jnp.broadcast_to(entry[array], shape)
        return False

    def clear(path: Any, old: jax.Array, new: jax.Array) -> jax.Array:
        condition = where(path, old.shape)
        return old if condition is False else jnp.where(condition, new, old)

    return jax.tree.map_with_path(clear, state, first)
