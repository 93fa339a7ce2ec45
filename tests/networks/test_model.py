import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.signal import correlate

from dd_rl.networks import Head, Network
from dd_rl.networks.model import Model
from dd_rl.networks.padding import envelope, extent_of
from dd_rl.networks.shapes import Extent
from dd_rl.spaces import Box, Discrete, Spaces

HEADS, SEED = {"q": Head(3)}, jnp.uint32(1)


def test_first_parameters_are_uniform_within_the_fan_in_bound():
    model = Model(Network(hidden=[400, 100]), HEADS, Spaces(Box((25,)), Discrete(3)))
    for layer, fan_in in zip(model.initial_params(SEED)["q"].values(), [25, 400, 100], strict=True):
        scaled = np.concatenate([layer["kernel"], layer["bias"]], axis=None) * np.sqrt(fan_in)
        assert 0.98 < np.abs(scaled).max() < 1
        assert scaled.std() == pytest.approx(np.sqrt(1 / 3), rel=0.08)


@pytest.mark.parametrize("hidden", [[3], [9, 2], [2, 9], [4, 4, 4]])
def test_a_padded_network_starts_as_the_stand_alone_one(hidden):
    spaces, network = Spaces(Box((5,)), Discrete(3)), Network(hidden=hidden)
    outer = envelope([network, Network(hidden=[10, 3, 6])])
    padded = Model(
        outer, HEADS, spaces, jax.tree.map(lambda each: each[0], Extent.stacked([extent_of(network, outer)]))
    )
    alone, inputs = Model(network, HEADS, spaces), jax.random.normal(jax.random.key(0), (2, 7, 5))
    params = [model.initial_params(SEED) for model in (padded, alone)]
    nonzero = [
        np.sort(flat[flat != 0])
        for flat in (np.concatenate(jax.tree.leaves(each), axis=None) for each in params)
    ]
    np.testing.assert_allclose(*nonzero, rtol=1e-6)
    np.testing.assert_allclose(
        padded.functions(params[0])["q"](inputs), alone.functions(params[1])["q"](inputs), atol=1e-6
    )


@pytest.mark.parametrize("states", [6, 300])
@pytest.mark.parametrize("hidden", [[], [5, 4]])
def test_tables_lookups_and_one_hot_rows_agree_in_outputs_and_gradients(states, hidden):
    indices, network = jnp.array([[0, 5, 5], [2, 1, 5]]), Network(hidden=hidden)
    discrete, box = (Spaces(space, Discrete(3)) for space in (Discrete(states), Box((states,))))
    params = Model(network, HEADS, box).initial_params(SEED)

    def run(model, inputs):
        return jax.value_and_grad(lambda p: jnp.sin(model.functions(model.view(p))["q"](inputs)).sum())(
            params
        )

    expected = run(Model(network, HEADS, box), jax.nn.one_hot(indices, states))
    for tabulated in (False, True):
        found = run(Model(network, HEADS, discrete, tabulated=tabulated), indices)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


def test_a_convolutional_network_with_layer_norm_equals_scipys():
    network = Network(channels=[4], hidden=[5], kernel_size=2, activation="tanh", layer_norm=True)
    model, random = Model(network, HEADS, Spaces(Box((5, 4, 3)), Discrete(3))), np.random.default_rng(0)
    params = jax.tree.map(lambda array: random.normal(size=array.shape), model.initial_params(SEED))
    image, layers = random.normal(size=(5, 4, 3)), params["q"]

    def activate(x, name):
        x = x + layers[name]["bias"]
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return np.tanh(x * layers[f"{name}_norm"]["scale"] + layers[f"{name}_norm"]["bias"])

    maps = np.concatenate(
        [correlate(image, layers["conv_0"]["kernel"][..., each], "valid") for each in range(4)], -1
    )
    features = activate(np.tensordot(activate(maps, "conv_0"), layers["hidden_0"]["kernel"], 3), "hidden_0")
    expected = features @ layers["output"]["kernel"] + layers["output"]["bias"]
    np.testing.assert_allclose(model.functions(params)["q"](image), expected, atol=1e-4)
