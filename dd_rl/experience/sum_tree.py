"""Sampling rows in proportion to their priorities, at a cost that grows with the logarithm of their number.

A tree is a list of levels `[node, child]`, from the root down to the priorities. Each entry of a level is
the sum of a row of the next. A wide tree is shallow, and a row of it is one vector.
"""

from __future__ import annotations

from dd_rl.deferred import jax, jnp
from dd_rl.distributions import Categorical
from dd_rl.settings import divide_up

Tree = list["jax.Array"]
_CHILDREN = 16


def level_sizes(rows: int) -> list[int]:
    """The nodes in each level."""
    nodes = divide_up(rows, _CHILDREN)
    return [1] if nodes == 1 else [*level_sizes(nodes), nodes]


def empty(rows: int) -> Tree:
    return [jnp.zeros((nodes, _CHILDREN)) for nodes in level_sizes(rows)]


def priorities(tree: Tree, rows: jax.Array) -> jax.Array:
    return tree[-1][rows // _CHILDREN, rows % _CHILDREN]


def with_priorities(tree: Tree, rows: jax.Array, values: jax.Array, live: jax.Array) -> Tree:
    """Unless `live` is false. Each sum is taken anew, so no rounding error builds up."""
    levels, values = [], jnp.where(live, values, priorities(tree, rows))
    for level in reversed(tree):
        rows, child = jnp.divmod(rows, _CHILDREN)
        levels.append(level.at[rows, child].set(values, mode="promise_in_bounds"))
        values = levels[-1][rows].sum(-1)
    return levels[::-1]


def sample(tree: Tree, uniforms: jax.Array) -> jax.Array:
    """A row for each row of `uniforms` `[row, level]`. One float32 would be too coarse for a large buffer."""
    node = jnp.zeros(len(uniforms), jnp.int32)
    for depth, level in enumerate(tree):
        children = Categorical(level[node], jnp.log(level[node]))
        node = node * _CHILDREN + children.sample(uniforms[:, depth, None])
    return node
