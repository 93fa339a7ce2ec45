"""The `[network]` table in a sweep. Nothing trains."""

import flax.linen as nn
import pytest

import dd_rl
from dd_rl import InputError, Network, Sweep, Variant
from tests.networks.modules import Nested, Plain, Unfit, Watcher

PLAIN = "tests.networks.modules:Plain"
BREAKOUT = {"name": "Breakout-MinAtar"}


def sweep(**settings):
    return Sweep(**{"steps": 10, "env": dd_rl.FrozenLake(), "agent": dd_rl.PPO(), **settings})


def shapes(built):
    return [setup.architecture().shapes() for setup in built.setups]


def test_a_module_can_be_given_in_any_of_these_ways():
    expected = sweep(network={"name": PLAIN, "hidden": 3}).resolved()["agent"]
    assert expected[0]["network"] == {"name": PLAIN, "hidden": 3, "depth": 2, "init": "uniform"}
    for network in (Plain(3), {"name": Plain, "Hidden": 3.0}, Network(name=Plain(4), hidden=3)):
        assert sweep(network=network).resolved()["agent"] == expected
    assert (
        sweep(agent=dd_rl.PPO(network=Plain(3)), network={"layer_norm": True}).resolved()["agent"] == expected
    )
    own = sweep(agent={"name": "ppo", "network": {"hidden": 3}}, network=Plain)
    assert own.resolved()["agent"] == expected
    assert sweep(network=nn.Sequential([nn.Dense(2), nn.relu])).setups[0].parameters() == 2 * 34 + 12 + 3


@pytest.mark.parametrize(
    ("settings", "axes", "parameters"),
    [
        ({"network": Nested, "grid": {"network.width": [1, 2]}}, {"width": [1, 2]}, [52, 101]),
        (
            {"network": Plain(1, 1), "grid": {"network.activation": ["jax.nn:relu", "jax.nn:elu"]}},
            {"activation": ["jax.nn:relu", "jax.nn:elu"]},
            [44, 44],
        ),
        (
            {"network": {"layer_norm": False}, "grid": {"network.name": ["mlp", PLAIN]}},
            {"name": ["mlp", PLAIN]},
            [10_821, 323],
        ),
        (
            {"network": {"hidden": [1]}, "grid": {"network.critic.hidden": [[], [2]]}},
            {"hidden": ["none", "2"]},
            [25 + 17, 25 + 37],
        ),
        (
            {"network": {"critic": {"activation": "elu"}}, "grid": {"network.hidden": [[1], [2]]}},
            {"hidden": ["1", "2"]},
            [44, 83],
        ),
        (
            {"network": Plain(1, 1), "grid": {"network.actor.hidden": [1], "network.critic.hidden": [1, 2]}},
            {"network.actor.hidden": [1], "network.critic.hidden": [1, 2]},
            [44, 25 + 37],
        ),
        (
            {"network": {"hidden": [1]}, "variant": [Variant(label="own", network={"critic": Plain(2, 1)})]},
            {"variant": ["own"]},
            [25 + 37],
        ),
        (
            {"network": {"hidden": [], "channels": [1, 1]}, "grid": {"network.stride": [1, [2, 1]]}}
            | {"env": BREAKOUT},
            {"stride": ["1", "2/1"]},
            [2 * 47 + 4 * 37, 2 * 47 + 4 * 5],
        ),
    ],
)
def test_settings_are_axes_and_survive_resolving(settings, axes, parameters):
    built = sweep(**settings)
    assert {name: built.axes[name] for name in built.axes.keys() - {"agent", "seed"}} == axes
    assert [setup.parameters() for setup in built.setups] == parameters
    again = Sweep(**built.resolved())
    assert (again.resolved(), shapes(again)) == (built.resolved(), shapes(built))
    assert again.described().identities == built.described().identities


def test_modules_of_one_class_along_an_axis_are_told_apart_by_their_fields():
    built = sweep(grid={"network.name": [Plain(2), Plain(3, 1)]})
    assert built.axes["name"] == ["Plain(hidden=2)", "Plain(hidden=3, depth=1)"]
    assert Sweep(**built.resolved()).axes == built.axes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": {"name": "resnet"}}, "network.name: 'resnet' is unknown"),
        ({"grid": {"network.name": ["mlp", 3]}}, "network.name: 3 is unknown"),
        ({"network": {"name": "dd_rl:Head"}}, "network.name: .* is not a subclass of flax.linen.Module"),
        (
            {"network": {"name": PLAIN, "hiden": 3}},
            "network.hiden: Plain has no such key; did you mean 'hidden'",
        ),
        ({"network": {"name": PLAIN, "hidden": [3]}}, "network.hidden: should be a valid integer"),
        ({"network": {"name": PLAIN, "activation": "relu"}}, "network.activation: should name a function"),
        ({"network": Nested}, "network.width: is missing"),
        ({"network": Unfit("batch norm")}, "network.name: .*Unfit has nn.BatchNorm"),
        ({"network": Unfit("dropout")}, "has dropout"),
        ({"network": Unfit("noise")}, "draws random numbers"),
        ({"network": Unfit("state")}, "keeps variables under 'counts'"),
        ({"network": Unfit("batch mean")}, "mixes the observations of a batch"),
        ({"network": Unfit("pair")}, "should return one array"),
        ({"network": Unfit("bfloat16")}, "not an array of float32"),
        ({"network": Unfit("shapes")}, r"running the network .* failed: TypeError.*modules.py, line"),
        (
            {"network": {"name": "residual", "hidden": [4, 8]}},
            "network.hidden: residual blocks have one width",
        ),
        ({"network": {"init": "xavier"}}, "network.init: 'xavier' is unknown"),
        ({"network": {"stride": [1, 0]}}, r"network.stride\[2\]: should be greater"),
        ({"network": {"stride": [1, 2]}, "env": BREAKOUT}, "network.stride: has 2 entries"),
        ({"network": {"channels": [1, 1], "stride": 4}, "env": BREAKOUT}, "leave nothing of a 10×10 image"),
        ({"grid": {"network.critic.stride": [1, 2]}}, "grid.network.critic.stride: has no effect"),
        (
            {"network": {"critic": {"hidden": [2]}}, "grid": {"network.hidden": [[1], [2]]}}
            | {"agent": dd_rl.DQN()},
            "grid.network.hidden: has no effect, since network.critic sets its own",
        ),
        ({"network": {"critic": {"hidden": [0]}}}, r"network.critic.hidden\[1\]: should be greater"),
        ({"network": {"critic": {"actor": {}}}}, "network.critic.actor: a side has no sides"),
        ({"network": {"actor": {"hidden": [2]}}, "agent": dd_rl.DQN()}, "network.actor: dqn has no actor"),
        (
            {"network": {"critic": {"hidden": [2]}}, "agent": dd_rl.A2C()},
            "network.critic: .* are one network",
        ),
        ({"agent": Watcher(trunk_of="v")}, "uses the trunk of 'v', which should be another Head"),
        ({"agent": Watcher(targets=("reward",))}, "name both in its Target"),
        ({"agent": Watcher(), "network": {"critic": {"hidden": [2]}}}, "so they cannot differ there"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        sweep(**settings)
