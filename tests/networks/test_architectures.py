"""The built-in networks: residual blocks, strides, first values, sides, shared trunks and hidden units."""

import subprocess
import sys
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from dd_rl import Head, Network
from dd_rl.networks.model import Model
from dd_rl.networks.padding import envelope, extent_of
from dd_rl.networks.shapes import Extent
from dd_rl.spaces import Box, Discrete, Spaces

SEED, Q = jnp.uint32(1), {"q": Head(3)}
VECTORS, IMAGES = Spaces(Box((5,)), Box((2,))), Spaces(Box((9, 8, 2)), Box((2,)))
ACTOR_CRITIC = {"actor": Head(2), "critic": Head(1, takes_action=True)}
ROLES = {"actor": ("actor",), "critic": ("critic",)}
WINDOWS = {"kernel_size": [3, 2], "stride": [2, 1]}


def model_of(settings, heads=Q, spaces=VECTORS, beside=None):
    """Padded so as to hold `beside` too, if that is given."""
    network = Network(**settings).fitted(spaces.observation)
    if beside is None:
        return Model(network, heads, spaces, roles=ROLES)
    outer = envelope([network, Network(**settings | beside).fitted(spaces.observation)])
    extent = jax.tree.map(lambda each: each[0], Extent.stacked([extent_of(network, outer)]))
    return Model(outer, heads, spaces, extent, roles=ROLES)


def batch(spaces, rows=7):
    random = np.random.default_rng(0)
    return [
        random.normal(size=(rows, *each.shape)).astype("f4") for each in (spaces.observation, spaces.action)
    ]


def first_params(model):
    return jax.device_get(jax.jit(model.initial_params)(SEED))


@pytest.mark.parametrize(
    ("settings", "beside", "spaces"),
    [
        ({"name": "residual", "hidden": [3], "init": "lecun"}, {"hidden": [5, 5]}, VECTORS),
        (
            {"channels": [2, 3], **WINDOWS, "hidden": [4], "init": "orthogonal", "critic": {"hidden": [30]}},
            {"channels": [4, 5], "hidden": [6, 3], "critic": {"hidden": [31, 2]}},
            IMAGES,
        ),
    ],
)
def test_a_padded_network_has_the_stand_alone_ones_values_and_gradients(settings, beside, spaces):
    def results(model):
        def loss(params):
            functions = model.functions(params).values()
            return sum(jnp.sin(function(*batch(spaces))).sum() for function in functions)

        params = model.initial_params(SEED)
        return params, jax.grad(loss)(params)

    models = model_of(settings, ACTOR_CRITIC, spaces), model_of(settings, ACTOR_CRITIC, spaces, beside)
    for alone, padded in zip(*jax.device_get(jax.jit(lambda: [*map(results, models)])()), strict=True):
        alone = flatten_dict(alone)
        for path, array in flatten_dict(padded).items():
            expected = np.zeros_like(array)
            if path in alone:
                expected[tuple(map(slice, alone[path].shape))] = alone[path]
            np.testing.assert_allclose(array, expected, atol=2e-5, err_msg=str(path))
            assert not array[expected == 0].any()


def test_residual_blocks_and_strides_equal_plain_flax():
    class Reference(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.relu(nn.Conv(2, (3, 3), 2, "VALID", name="conv_0")(x))
            x = nn.relu(nn.Conv(3, (2, 2), 1, "VALID", name="conv_1")(x))
            x = nn.DenseGeneral(4, (1, 2, 3), name="embedding")(x)
            for name in ("block_0", "block_1"):
                inner = nn.relu(nn.Dense(16, name=f"{name}_in")(nn.LayerNorm(name=f"{name}_norm")(x)))
                x += nn.Dense(4, name=f"{name}_out")(inner)
            return nn.Dense(3, name="output")(nn.LayerNorm(name="final_norm")(x))

    model = model_of({"name": "residual", "hidden": [4, 4], "channels": [2, 3], **WINDOWS}, Q, IMAGES)
    images, random = batch(IMAGES)[0], np.random.default_rng(0)
    shapes = jax.eval_shape(model.initial_params, SEED)
    params = jax.tree.map(lambda each: random.normal(size=each.shape).astype("f4"), shapes)
    found = jax.jit(lambda params: model.functions(params)["q"](images))(params)
    np.testing.assert_allclose(found, jax.jit(Reference().apply)({"params": params["q"]}, images), atol=1e-3)
    assert model.size().parameters == sum(array.size for array in jax.tree.leaves(params))
    assert [model.place(layer) for layer in ("output", "final_norm", "block_1_out", "conv_0")] == [1, 2, 2, 8]


def test_orthogonal_and_lecun_first_values():
    heads, spaces = {"actor": Head(2), "critic": Head(1), "both": Head(3)}, Spaces(Box((5,)), Discrete(2))
    model = model_of({"hidden": [12, 4], "init": "orthogonal"}, heads, spaces)
    params = first_params(replace(model, roles={side: (side, "both") for side in ROLES}))
    wide, tall = (params["actor"][layer]["kernel"] for layer in ("hidden_0", "hidden_1"))
    np.testing.assert_allclose(wide @ wide.T, 2 * np.eye(5), atol=1e-5)
    np.testing.assert_allclose(tall.T @ tall, 2 * np.eye(4), atol=1e-5)
    gains = np.concatenate([np.linalg.norm(params[name]["output"]["kernel"], axis=0) for name in heads])
    np.testing.assert_allclose(gains, [0.01, 0.01, 1, 0.01, 0.01, 1], rtol=1e-4)

    lecun = first_params(model_of({"hidden": [100, 200], "init": "lecun"}))["q"]["hidden_1"]
    assert (10 * lecun["kernel"]).std() == pytest.approx(1, rel=0.02)
    assert 2.2 < np.abs(10 * lecun["kernel"]).max() < 2.28
    assert not lecun["bias"].any()
    assert not params["actor"]["hidden_0"]["bias"].any()


@pytest.mark.parametrize("tabulated", [False, True])
def test_a_dueling_head_centres_the_advantages_of_the_actions_that_exist(tabulated):
    spaces = Spaces(Discrete(2), Discrete(3), allowed=((True, True, True), (True, False, True)))
    model = Model(Network(hidden=[]), {"q": Head(3, per_action=True, dueling=True)}, spaces, None, tabulated)
    params = {"q": {"output": {"kernel": jnp.array([[1.0, 2, 6, 10], [1, 50, 3, 20]]), "bias": jnp.zeros(4)}}}
    values = jax.jit(lambda: model.functions(model.view(params))["q"](jnp.arange(2)))()
    np.testing.assert_allclose(values, [[8, 9, 13], [19, -np.inf, 21]], rtol=1e-6)


@pytest.mark.parametrize("trains_trunk", [False, True])
def test_an_actor_shares_the_convolutions_of_a_critic_that_takes_actions(trains_trunk):
    heads = {**ACTOR_CRITIC, "actor": Head(2, trunk_of="critic", trains_trunk=trains_trunk)}
    model = model_of({"channels": [3], "hidden": [4], "actor": {"hidden": [2]}}, heads, IMAGES)
    model.check("it", ())
    params, (images, actions) = first_params(model), batch(IMAGES)
    assert sorted(params["actor"]) == ["hidden_0", "output"]
    gradient = jax.jit(jax.grad(lambda params: model.functions(params)["actor"](images).sum()))(params)
    assert gradient["actor"]["hidden_0"]["kernel"].any()
    assert gradient["critic"]["conv_0"]["kernel"].any() == trains_trunk

    def widths():  # the actor reads the channels too, so they cannot be changed within the critic alone
        return [[each.real.sum() for each in model.units(name, params, images, actions)] for name in heads]

    assert jax.jit(widths)() == [[2], [0, 4]]


@pytest.mark.parametrize(
    ("settings", "beside", "spaces", "real"),
    [
        ({"hidden": [4, 3], "channels": [2]}, {"hidden": [5, 6, 4], "channels": [3]}, IMAGES, [2, 4, 3, 0]),
        ({"name": "residual", "hidden": [2]}, {"hidden": [3, 3]}, VECTORS, [8, 0]),
    ],
)
def test_cutting_the_weights_into_or_out_of_a_unit_does_the_same(settings, beside, spaces, real):
    model = model_of({**settings, "activation": "tanh"}, ACTOR_CRITIC, spaces, beside)

    def outputs(params, masks):
        cut = {
            layer: {name: jnp.where(masks.get(layer, {}).get(name, False), 0, own[name]) for name in own}
            for layer, own in params["critic"].items()
        }
        return model.functions({"critic": cut})["critic"](*batch(spaces))

    @jax.jit
    def compare():
        params, found = model.initial_params(SEED), []
        for units in model.units("critic", params, *batch(spaces)):
            flags = jnp.arange(len(units.real)) % 2 == 1
            masks = {}, units.incoming(flags), units.outgoing(flags)
            found.append((units.real.sum(), *(outputs(params, each) for each in masks)))
        return found

    for expected, (count, whole, silenced, unread) in zip(real, compare(), strict=True):
        assert count == expected
        np.testing.assert_allclose(silenced, unread, atol=1e-6)
        assert np.allclose(whole, unread, atol=1e-6) == (count == 0)


def test_checking_and_sizing_built_in_networks_needs_no_jax():
    script = """if True:
        import sys, dd_rl
        network = {"name": "residual", "init": "orthogonal", "critic": {"hidden": [2]}, "hidden": [1]}
        sweep = dd_rl.Sweep(steps=1, env={"name": "FrozenLake"}, agent={"name": "ppo"}, network=network)
        print(sweep.setups[0].parameters(), "jax" in sys.modules)"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stdout == f"{(17 + 2 + 8 + 5 + 2 + 8) + (34 + 4 + 24 + 18 + 4 + 3)} False\n", output.stderr
