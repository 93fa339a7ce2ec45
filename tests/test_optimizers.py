from functools import partial

import chex
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from dd_rl import Optimizer

WEIGHTS, GRADIENT = np.float32([2, -1]), np.float32([3, -4])


@pytest.mark.parametrize(
    ("settings", "direction"),
    [
        ({"name": "sgd"}, GRADIENT),
        ({"name": "sgd", "max_grad_norm": 1}, GRADIENT / 5),
        ({"name": "sgd", "weight_decay": 0.5}, GRADIENT + 0.5 * WEIGHTS),
        ({"name": "adam"}, [1, -1]),
        ({"name": "adam", "weight_decay": 0.5}, [1, -1]),
        ({"name": "AdamW", "weight_decay": 0.5}, [1, -1] + 0.5 * WEIGHTS),
        ({"name": "adamw"}, [1, -1] + 0.01 * WEIGHTS),
        ({"name": "rmsprop"}, np.array([1, -1]) / np.sqrt(0.1)),
    ],
)
def test_the_first_step_has_its_closed_form(settings, direction):
    optimizer, weights = Optimizer(**settings).build(0.1), jnp.array(WEIGHTS)
    step, _ = optimizer.update(jnp.array(GRADIENT), optimizer.init(weights), weights)
    np.testing.assert_allclose(step, -0.1 * np.array(direction), rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "reference"), [("adam", optax.adam), ("adamw", partial(optax.adamw, weight_decay=0.01))]
)
def test_adam_has_optaxs_steps_and_state(name, reference):
    optimizers = Optimizer(name=name, eps=1e-3).build(0.1), optax.chain(reference(0.1, eps=1e-3))
    states = [each.init(WEIGHTS) for each in optimizers]
    for size in (1e-3, 0, -2, 1):
        ours, theirs = (
            each.update(size * GRADIENT, state, WEIGHTS)
            for each, state in zip(optimizers, states, strict=True)
        )
        chex.assert_trees_all_close(ours, theirs, rtol=1e-4)
        states = [ours[1], theirs[1]]
