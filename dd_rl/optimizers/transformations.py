"""The optax transformations from which an optimiser is put together."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from dd_rl.backends import backend
from dd_rl.deferred import jax, jnp, optax
from dd_rl.plugins import users_code


def adam(
    learning_rate: Any, eps: Any, b1: Any = 0.9, b2: Any = 0.999, weight_decay: Any = None
) -> optax.GradientTransformation:
    """optax's, with its state, but dividing each weight's step once: division bounds the pass on a CPU."""

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        count = optax.safe_increment(state.count)
        mean = optax.tree.update_moment(gradient, state.mu, b1, 1)
        square = optax.tree.update_moment(gradient, state.nu, b2, 2)
        root = jnp.sqrt(1 - b2**count)
        scale, floor = root / (1 - b1**count), jnp.maximum(root * eps, jnp.finfo(jnp.float32).tiny)
        steps = jax.tree.map(lambda mean, square: scale * mean / (jnp.sqrt(square) + floor), mean, square)
        return steps, optax.ScaleByAdamState(count, mean, square)

    scaling = optax.GradientTransformation(optax.scale_by_adam().init, update)
    decay = [] if weight_decay is None else [optax.add_decayed_weights(weight_decay)]
    return optax.chain(scaling, *decay, optax.scale_by_learning_rate(learning_rate))


def map_layers(function: Callable[..., Any], *trees: Any) -> dict[str, Any]:
    """Map over trees that are nested by network and then layer, for the layers of the first."""
    return {
        name: {layer: function(*(tree[name][layer] for tree in trees)) for layer in layers}
        for name, layers in trees[0].items()
    }


def for_each_layer(of_network: Callable[[str], optax.GradientTransformation]) -> optax.GradientTransformation:
    """Give each layer a state of its own, under the optimiser that `of_network` has for its network."""

    def init(params: Any) -> Any:
        return {
            name: {layer: of_network(name).init(own) for layer, own in layers.items()}
            for name, layers in params.items()
        }

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        both: dict[str, Any] = {}
        for name, layers in gradient.items():
            both |= map_layers(of_network(name).update, {name: layers}, state, params)
        return map_layers(itemgetter(0), both), map_layers(itemgetter(1), both)

    return optax.GradientTransformation(init, update)


def for_each_network(
    of_network: Callable[[str], optax.GradientTransformation],
) -> optax.GradientTransformation:
    """Give each network the optimiser that `of_network` has for it, which sees it under its name."""

    def init(params: Any) -> Any:
        return {name: of_network(name).init({name: own}) for name, own in params.items()}

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        steps, states = {}, {}
        for name, own in gradient.items():
            step, states[name] = of_network(name).update({name: own}, state[name], {name: params[name]})
            steps[name] = step[name]
        return steps, states

    return optax.GradientTransformation(init, update)


def one_run_at_a_time(
    make: Callable[[Any], optax.GradientTransformation], numbers: Any
) -> optax.GradientTransformation:
    """`make(numbers)`, for an optimiser that decomposes matrices, which a CPU cannot do in a batch."""

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        step = backend().batchable(lambda inputs: make(inputs[0]).update(*inputs[1:]))
        return step((numbers, gradient, state, params))

    return optax.GradientTransformation(make(numbers).init, update)


def reporting_faults(inner: optax.GradientTransformation, doing: str) -> optax.GradientTransformation:
    """`inner`, with its exceptions reported as bad input."""
    return optax.GradientTransformation(users_code(doing)(inner.init), users_code(doing)(inner.update))


def with_plain_state(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """`inner`, with a state that a loop can carry and a checkpoint can hold.

    Its arrays have from the start the types and shapes that an update gives them. Random keys are kept
    as their bits, and empty arrays, which crash JAX's sharding, are left out.
    """

    def init(params: Any) -> Any:
        first = inner.init(params)
        _, later = jax.eval_shape(inner.update, params, first, params)
        if jax.tree.structure(first) != jax.tree.structure(later):  # type: ignore[operator]
            raise TypeError("its `update` should return a state that is nested as that of its `init` is")
        return jax.tree.map(_packed, first, later)

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        state = jax.tree.map(_unpacked, jax.eval_shape(inner.init, params), state)
        steps, state = inner.update(gradient, state, params)
        return steps, jax.tree.map(lambda leaf: _packed(leaf, jax.typeof(leaf)), state)

    return optax.GradientTransformation(init, update)


def _is_key(like: Any) -> bool:
    return jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key)


def _packed(leaf: Any, like: Any) -> jax.Array | None:
    if like.size == 0:
        return None
    if _is_key(like):
        return jax.random.key_data(leaf)
    return jnp.broadcast_to(jnp.asarray(leaf, like.dtype), like.shape)


def _unpacked(like: Any, leaf: Any) -> Any:
    if leaf is None:
        return jnp.zeros(like.shape, like.dtype)
    if _is_key(like):
        return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(jnp.zeros((), like.dtype)))
    return leaf
