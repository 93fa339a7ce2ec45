"""A small network, a user's chain, and a plain optax loop."""

import jax
import numpy as np
import optax


def _normal(seed, *leading):
    draw = np.random.default_rng(seed).standard_normal
    shapes = {
        "actor": {"hidden_0": {"kernel": (3, 4), "bias": (4,)}, "output": {"kernel": (4, 2), "bias": (2,)}},
        "spread": {"values": (2,)},
    }
    return jax.tree.map(
        lambda shape: draw((*leading, *shape), np.float32), shapes, is_leaf=lambda each: type(each) is tuple
    )


PARAMS = _normal(0)


def gradients():
    """Those of three steps."""
    return _normal(1, 3)


def coupled(learning_rate, limit=1.0):
    """Its clipping ties the layers together."""
    clip = optax.clip_by_global_norm(limit)
    return optax.chain(optax.scale_by_adam(), clip, optax.scale_by_learning_rate(learning_rate))


def train(optimizer):
    """The parameters and the optimiser's state after those steps."""

    def step(carry, gradient):
        params, state = carry
        steps, state = optimizer.update(gradient, state, params)
        return (optax.apply_updates(params, steps), state), None

    return jax.lax.scan(step, (PARAMS, optimizer.init(PARAMS)), gradients())[0]
