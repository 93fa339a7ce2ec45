"""The `[optimizer]` table."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Annotated, Any

from dd_rl.deferred import jax, jnp, optax
from dd_rl.settings import NonNegative, Positive, Settings, one_of


class Optimizer(Settings):
    """adam, adamw, sgd or rmsprop. The learning rate belongs to the agent."""

    name: Annotated[str, one_of("adam", "adamw", "sgd", "rmsprop")] = "adam"
    weight_decay: NonNegative | None = None
    max_grad_norm: Positive | None = None
    eps: Positive = 1e-8

    def build(self, learning_rate: Any, by_layer: bool = False) -> optax.GradientTransformation:
        """Clip, then step. With `by_layer`, each layer has a state of its own, step count included."""
        clip = [] if self.max_grad_norm is None else [optax.clip_by_global_norm(self.max_grad_norm)]
        steps = self._steps(learning_rate)
        return optax.chain(*clip, *([_for_each_layer(optax.chain(*steps))] if by_layer else steps))

    def _steps(self, learning_rate: Any) -> list[optax.GradientTransformation]:
        """`adamw` decays the weights directly; the rest add the decay to the gradient."""
        if self.name == "adamw":
            decay = 0.01 if self.weight_decay is None else self.weight_decay
            return [_adam(learning_rate, self.eps, optax.add_decayed_weights(decay))]
        steps = [] if self.weight_decay is None else [optax.add_decayed_weights(self.weight_decay)]
        if self.name == "adam":
            return [*steps, _adam(learning_rate, self.eps)]
        if self.name == "rmsprop":
            return [*steps, optax.rmsprop(learning_rate, eps=self.eps)]
        return [*steps, optax.sgd(learning_rate)]


def _adam(learning_rate: Any, eps: Any, *then: optax.GradientTransformation) -> optax.GradientTransformation:
    """optax's, with its state, but dividing each weight's step once: division bounds the pass on a CPU."""
    decay, square_decay = 0.9, 0.999

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        count = optax.safe_increment(state.count)
        mean = optax.tree.update_moment(gradient, state.mu, decay, 1)
        square = optax.tree.update_moment(gradient, state.nu, square_decay, 2)
        root = jnp.sqrt(1 - square_decay**count)
        scale, floor = root / (1 - decay**count), jnp.maximum(root * eps, jnp.finfo(jnp.float32).tiny)
        steps = jax.tree.map(lambda mean, square: scale * mean / (jnp.sqrt(square) + floor), mean, square)
        return steps, optax.ScaleByAdamState(count, mean, square)

    scaling = optax.GradientTransformation(optax.scale_by_adam().init, update)
    return optax.chain(scaling, *then, optax.scale_by_learning_rate(learning_rate))


def map_layers(function: Callable[..., Any], *trees: Any) -> dict[str, Any]:
    """Map over trees that are nested by network and then layer, for the layers of the first."""
    return {
        name: {layer: function(*(tree[name][layer] for tree in trees)) for layer in layers}
        for name, layers in trees[0].items()
    }


def _for_each_layer(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        both = map_layers(inner.update, gradient, state, params)
        return map_layers(itemgetter(0), both), map_layers(itemgetter(1), both)

    return optax.GradientTransformation(lambda params: map_layers(inner.init, params), update)
