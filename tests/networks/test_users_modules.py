"""A user's flax module as the network, and an agent whose networks share a trunk."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dd_rl
from dd_rl import Head, InputError, Network
from dd_rl.networks.model import Model
from dd_rl.planning.plan import Plan
from dd_rl.spaces import Box, Spaces
from tests.helpers import NEURAL_AGENTS, QUICK_AGENTS, assert_same_params, playing, policy_of
from tests.networks.modules import Convolutional, Nested, Watcher

SEED, QUICK_DQN = jnp.uint32(1), QUICK_AGENTS[2]
IMAGES = Spaces(Box((6, 5, 2)), Box((2,)))


def model_of(module, heads):
    return Model(Network(name=module).fitted(IMAGES.observation), heads, IMAGES)


def test_it_computes_what_plain_flax_does_and_shows_its_units():
    model = model_of(Convolutional, {"q": Head(3), "critic": Head(1, takes_action=True)})
    images = np.random.default_rng(0).normal(size=(7, 6, 5, 2)).astype("f4")

    def ours(params):
        return jnp.sin(model.functions({"q": params})["q"](images)).sum()

    def plain(params):
        features = Convolutional().apply({"params": params}, images)
        return jnp.sin(features @ params["output"]["kernel"] + params["output"]["bias"]).sum()

    params = jax.jit(model.initial_params)(SEED)
    assert_same_params(*(jax.jit(jax.value_and_grad(each))(params["q"]) for each in (ours, plain)))
    activity = jax.eval_shape(lambda: model.activity("critic", params, images, jnp.ones((7, 2))))
    assert [outputs.shape for outputs, _ in activity.layers] == [(105, 4), (56, 4), (7, 5), (7, 256)]
    assert model.trunk("q").whole.cost().multiply_adds == 15 * 12 * 4 + 8 * 8 * 4 + 32 * 5 + 5 * 3


def test_its_layers_are_flattened_and_keep_their_order():
    model = model_of(Nested(3), {"q": Head(3)})
    places = {layer.name: model.place(layer.name) for layer in model.layers("q")}
    assert places == {"module": 4, "inner.Dense_0": 3, "module.output": 2, "LayerNorm_0": 2, "output": 1}
    assert not model.network.knows_its_units()


def test_every_neural_agent_takes_it():
    """Planning traces the whole of training where the sweep has a user's code."""
    for agent in {each["name"]: each for each in NEURAL_AGENTS}.values():
        if agent["name"] not in ("dqn", "double_dqn"):  # these train below
            Plan.of(dd_rl.Sweep(steps=10, network=Nested(2), **playing(agent)))


def test_redo_refuses_it_before_training():
    with pytest.raises(InputError, match="your module cannot say which weights"):
        Plan.of(dd_rl.Sweep(steps=10, network=Nested(2), interventions=["redo"], **playing(QUICK_DQN)))


MODULE = """
import flax.linen as nn

class Net(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x):
        return nn.relu(nn.Dense(self.width, kernel_init=nn.initializers.orthogonal())(x))
"""
SWEEP = """
seeds = 2
steps = 100
probe_every = 50
network = {name = "own_network:Net", width = 5}
agent = {name = "dqn", batch_size = 8, warmup_steps = 20, target_every = 30}
env = {name = "FrozenLake", map = ["SFF", "HFG"]}
probes = [{name = "churn", lags = [1]}, {name = "sharpness", every = 100}, "dormancy", "rank"]
interventions = [{name = "reset", every = 60, layers = 1}, "chain"]
"""


def test_it_trains_from_a_file_and_is_loaded_only_when_supplied(tmp_path):
    file, out = tmp_path / "sweep.toml", tmp_path / "out"
    (tmp_path / "own_network.py").write_text(MODULE)
    file.write_text(SWEEP)
    results = dd_rl.run(dd_rl.Sweep.from_file(file), out, progress=False)
    for name in ("dormant_fraction", "effective_rank", "sharpness", "gradient_norm"):
        assert np.isfinite(results[name].sel(step=100)).all()
    assert (results.parameters == 7 * 5 + 6 * 4).all()

    del sys.modules["own_network"]
    bare = dd_rl.load_policy(out, seed=1)
    assert "own_network" not in sys.modules
    with pytest.raises(InputError, match=r"own_network:Net.*sweep=FILE_OR_SWEEP"):
        bare(0)
    first, last = bare.params["q"]["Dense_0"], bare.params["q"]["output"]
    assert first["bias"].any()  # it started as zeros
    expected = np.maximum(first["kernel"] + first["bias"], 0) @ last["kernel"] + last["bias"]
    np.testing.assert_allclose(dd_rl.load_policy(out, sweep=file, seed=1)(range(6)), expected, atol=1e-5)

    narrower = dd_rl.Sweep.from_file(file, {"network.width": 4})  # it supplies the code, and not the fields
    np.testing.assert_allclose(dd_rl.load_policy(out, sweep=narrower, seed=1)(range(6)), expected, atol=1e-5)
    with pytest.raises(InputError, match="has no network like"):
        dd_rl.load_policy(
            out, sweep=dd_rl.Sweep.from_file(file, {"network.name": "tests.networks.modules:Nested"}), seed=1
        )
    with pytest.raises(InputError, match=r"network.width was 5 and is now 4"):
        dd_rl.run(narrower, out)
    (tmp_path / "own_network.py").write_text(MODULE.replace("relu", "tanh"))
    with pytest.raises(InputError, match="the source of own_network:Net has changed"):
        dd_rl.run(dd_rl.Sweep.from_file(file), out)
    with pytest.raises(InputError, match="its network has changed since the training"):
        dd_rl.load_policy(out, sweep=file, seed=1)


def test_a_network_on_anothers_trunk_leaves_it_to_train_as_it_would_alone(train):
    settings = {key: value for key, value in QUICK_DQN.items() if key != "name"}
    results = train(
        "padded",
        agent=Watcher(**settings),
        steps=100,
        grid={"network.hidden": [[3], [4, 5]], "agent.reward_coef": [0, 1]},
        interventions=[{"name": "reset", "every": 60, "layers": 2}],
    )
    both, alone = (policy_of(results, reward_coef=each, hidden="3") for each in (1, 0))
    assert_same_params(both.params["q"], alone.params["q"])
    assert (both.params["reward"]["output"]["bias"] != alone.params["reward"]["output"]["bias"]).all()
    (last,), first = both.params["reward"].values(), both.params["q"]["hidden_0"]
    expected = np.maximum(first["kernel"] + first["bias"], 0) @ last["kernel"] + last["bias"]
    np.testing.assert_allclose(both(range(16)), expected, atol=1e-5)


def test_a_sweep_over_the_critics_width_pads_the_critic_alone(train):
    grid = {"network.critic.hidden": [[2], [5, 3]]}
    results = train("padded", agent=QUICK_AGENTS[4], steps=32, network={"hidden": [4]}, grid=grid)
    assert results.parameters.values.ravel().tolist() == [88 + 37, 88 + 107]
    params = policy_of(results, hidden="2").params
    assert [params[side]["output"]["kernel"].shape for side in ("actor", "critic")] == [(4, 4), (2, 1)]
