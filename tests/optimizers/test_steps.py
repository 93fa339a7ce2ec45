from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from dd_rl import InputError, Optimizer
from dd_rl.optimizers import known
from tests.optimizers.examples import PARAMS, coupled, gradients, train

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


@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        ({"name": "adam", "b1": 0.5, "b2": 0.9}, optax.adam(0.1, 0.5, 0.9)),
        ({"name": "adamw", "nesterov": True}, optax.adamw(0.1, nesterov=True, weight_decay=0.01)),
        ({"name": optax.adamw}, optax.adamw(0.1)),
        ({"name": "sgd", "momentum": 0.9}, optax.sgd(0.1, 0.9)),
        ({"name": "lion", "weight_decay": 0.3}, optax.lion(0.1, weight_decay=0.3)),
        ({"name": "adafactor", "min_dim_size_to_factor": 2}, optax.adafactor(0.1, 2)),
        (
            {"name": "muon", "max_grad_norm": 1},
            optax.chain(optax.clip_by_global_norm(1), optax.contrib.muon(0.1)),
        ),
        ({"name": "noisy_sgd", "key": 3}, optax.noisy_sgd(0.1, key=3)),
        (
            {"name": coupled, "limit": 0.3, "weight_decay": 0.1},
            optax.chain(optax.add_decayed_weights(0.1), coupled(0.1, 0.3)),
        ),
    ],
    ids=lambda each: str(getattr(each["name"], "__name__", each["name"])) if isinstance(each, dict) else "",
)
def test_it_equals_a_plain_optax_loop_also_when_resettable(settings, reference):
    table = Optimizer(**settings).checked()

    def trained(rate, numbers):
        own = table.with_numbers(numbers)
        return train(own.build(rate))[0], train(own.build(rate, resettable=True))[0], train(reference)[0]

    chex.assert_trees_all_close(*jax.jit(trained)(0.1, table.numbers()), atol=1e-5)


@pytest.mark.filterwarnings("ignore:`optimistic_adam` is deprecated")
@pytest.mark.parametrize("name", known.optax_optimizers())
def test_each_of_optaxs_has_a_state_that_a_loop_can_carry_or_is_refused(name):
    if name in known.REFUSED:
        with pytest.raises(InputError, match=f"optimizer.name: {name} .*; choose another"):
            Optimizer(name=name).checked()
        return
    table = Optimizer(name=name).checked()

    def states(rate, numbers):
        optimizer = table.with_numbers(numbers).build(rate)
        first = optimizer.init(PARAMS)
        return first, optimizer.update(PARAMS, first, PARAMS)[1]

    first, later = jax.eval_shape(states, 0.1, table.numbers())
    assert first == later
    assert all(leaf.size and leaf.dtype.kind in "biuf" for leaf in jax.tree.leaves(first))


@pytest.mark.filterwarnings("ignore:`optimistic_adam` is deprecated")
def test_those_listed_as_elementwise_are_not_changed_by_padding():
    def layer(padding, weights, gradients):
        return jnp.pad(weights, (0, padding)), jnp.pad(gradients, ((0, 0), (0, padding)))

    for name in sorted(known.ELEMENTWISE):  # not compiled, since they are made of the same few operations
        optimizer, trained = known.optax_optimizers()[name](0.1), []
        for padding in (0, 1):
            weights, steps = layer(padding, WEIGHTS, np.outer([1, 2, -1], GRADIENT).astype(np.float32))
            state = optimizer.init(weights)
            for gradient in steps:
                step, state = optimizer.update(gradient, state, weights)
                weights += step
            trained.append(weights)
        np.testing.assert_allclose(trained[1], [*trained[0], 0], rtol=1e-6, err_msg=name)


def test_a_state_with_empty_arrays_keys_and_changing_types_is_made_plain():
    def awkward(learning_rate):
        def update(gradient, state, params=None):
            empty, key, total = state
            key, own = jax.random.split(key)
            total = total + jax.random.uniform(own, (2,))
            return jax.tree.map(lambda g: g * (total.sum() + empty.sum()), gradient), (empty, key, total)

        return optax.GradientTransformation(
            lambda _: (jnp.zeros(0), jax.random.key(1, impl="rbg"), 0), update
        )

    params, state = jax.jit(lambda: train(Optimizer(name=awkward).build(0.1)))()
    assert [leaf.dtype for leaf in jax.tree.leaves(state)] == [np.uint32, np.float32]
    plain, expected = awkward(0.1), PARAMS
    state = plain.init(PARAMS)
    for index in range(3):
        step, state = plain.update(jax.tree.map(lambda each, index=index: each[index], gradients()), state)
        expected = optax.apply_updates(expected, step)
    chex.assert_trees_all_close(params, expected, rtol=1e-4)


@pytest.mark.parametrize("resettable", [False, True])
def test_networks_with_their_own_rates_are_clipped_together(resettable):
    rates = {"actor": 0.1, "spread": 0.5}
    ours = Optimizer(name="sgd", momentum=0.5, max_grad_norm=1).build(rates, resettable)
    by_name = optax.partition(
        {name: optax.sgd(rate, 0.5) for name, rate in rates.items()}, {n: n for n in rates}
    )
    reference = optax.chain(optax.clip_by_global_norm(1), by_name)
    chex.assert_trees_all_close(*jax.jit(lambda: (train(ours)[0], train(reference)[0]))(), atol=1e-6)


def test_one_that_decomposes_matrices_takes_its_runs_in_turn():
    table = Optimizer(name="galore", rank=1, scale=1.0).checked()

    def lowered(make):
        """For two runs with different gradients, rates and scales."""
        trained = jax.vmap(lambda number: train(optax.chain(optax.scale(number), make(number)))[0])
        return jax.jit(trained).lower(numbers)

    numbers = np.float32([0.1, 0.2])
    ours = lowered(lambda number: table.with_numbers({"scale": number}).build(number))
    theirs = lowered(lambda number: optax.contrib.galore(number, rank=1, scale=number))
    assert ['num_batch_dims = "1"' in each.as_text() for each in (ours, theirs)] == [False, True]
    chex.assert_trees_all_close(ours.compile()(numbers), theirs.compile()(numbers), atol=1e-5)
