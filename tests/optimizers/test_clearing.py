from functools import cache

import chex
import jax
import numpy as np
import optax
import pytest

from dd_rl import Optimizer
from tests.optimizers.examples import PARAMS, coupled, train

RATES = {"actor": 0.1, "spread": 0.2}


@cache
def trained(name, by_network=False):
    """A state after three steps, and a function that clears it."""
    table, rate = Optimizer(name=name).checked(), RATES if by_network else 0.1
    params, state = jax.jit(lambda: train(table.build(rate, resettable=True)))()
    return state, lambda chosen: table.cleared(state, params, chosen, rate)


def counts(state):
    return [int(count) for _, count in optax.tree.get_all_with_path(state, "count")]


def zeros_in_moments(state):
    """Where the first moments are zero, in the order of the parameters."""
    moments = [mu for _, mu in optax.tree.get_all_with_path(state, "mu")]
    return [(leaf == 0).tolist() for leaf in jax.tree.leaves(moments)]


def only(layer, **masks):
    expected = jax.tree.map(lambda leaf: np.zeros(leaf.shape, bool), PARAMS)
    for array, mask in masks.items():
        expected["actor"][layer][array] |= mask
    return [leaf.tolist() for leaf in jax.tree.leaves(expected)]


@pytest.mark.parametrize("name", ["adam", coupled])
def test_nothing_chosen_changes_nothing(name):
    state, cleared = trained(name)
    chex.assert_trees_all_equal(state, cleared({}), cleared({"actor": {"output": np.False_}}))


@pytest.mark.parametrize(("name", "expected"), [("adam", [3, 0, 3]), (coupled, [3])])
def test_a_layer_starts_afresh_with_any_step_count_of_its_own(name, expected):
    state = trained(name)[1]({"actor": {"output": np.True_, "hidden_0": np.False_}})
    assert zeros_in_moments(state) == only("output", kernel=True, bias=True)
    assert counts(state) == expected


@pytest.mark.parametrize("name", ["adam", coupled])
def test_a_mask_clears_those_moments_alone(name):
    units = np.array([True, False, False, True])
    state = trained(name)[1]({"actor": {"hidden_0": {"kernel": units}}})
    assert zeros_in_moments(state) == only("hidden_0", kernel=units)
    assert set(counts(state)) == {3}


def test_a_shared_step_count_starts_afresh_with_the_last_of_its_layers():
    actor = {"actor": {"hidden_0": np.True_, "output": np.True_}}
    assert counts(trained(coupled)[1](actor)) == [3]
    assert counts(trained(coupled)[1]({**actor, "spread": {"values": np.True_}})) == [0]
    assert counts(trained(coupled, by_network=True)[1](actor)) == [0, 3]
