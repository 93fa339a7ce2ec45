import json
import re

import pytest

import dd_rl
from dd_rl import InputError, Sweep
from dd_rl.store.growth import new_numbers
from dd_rl.store.manifest import Manifest
from tests.helpers import ROOT


def sweep(**settings):
    return Sweep(**{"agent": {"name": "dqn"}, "env": {"name": "FrozenLake"}, "steps": 10, **settings})


def kinds(made):
    return [[each.kind() for each in setup.interventions] for setup in made.setups]


def test_labels_add_only_what_tells_lists_apart():
    lists = [
        [],
        [{"name": "Reset", "every": 2e4}],
        [{"name": "reset", "every": 20_000, "layers": 2}],
        [{"name": "reset", "layers": "all"}, {"name": "CHAIN", "coefficient": "auto"}],
        dd_rl.Chain(label="gentle", beta=0.001),
    ]
    labels = ["none", "reset", "reset(layers=2)", "reset+chain", "gentle"]
    made = sweep(grid={"interventions": lists})
    assert made.axes["interventions"] == labels
    assert Sweep(**made.resolved()).axes == made.axes


def test_the_strongest_list_applies_and_tabular_agents_skip_the_sweep_s():
    agents = [{"name": "dqn"}, {"name": "a2c", "interventions": []}, dd_rl.PPO(interventions=[dd_rl.Reset()])]
    made = sweep(agent=[*agents, {"name": "sarsa"}], interventions=["chain"])
    assert kinds(made) == kinds(Sweep(**made.resolved())) == [["chain"], [], ["reset"], []]
    assert (
        kinds(sweep(agent=agents, variant={"label": "a", "interventions": ["priming"]})) == [["priming"]] * 3
    )


def test_a_setting_of_an_intervention_is_an_axis_and_numbers_share_a_program():
    made = sweep(
        interventions=["reset", "chain"],
        grid={"interventions.layers": [1, 2], "interventions.beta": [0.1, 1]},
    )
    assert list(made.axes) == ["agent", "layers", "beta", "seed"]
    assert [(reset.layers, chain.beta) for reset, chain in (each.interventions for each in made.setups)][
        1
    ] == (1, 1)
    assert len({setup.structure() for setup in made.setups}) == 1


def test_a_baseline_crosses_with_a_setting_and_named_defaults_keep_their_names():
    made = sweep(grid={"interventions": [[], [dd_rl.Reset]], "interventions.layers": [1, "all"]})
    assert (made.axes["interventions"], made.axes["layers"]) == (["none", "reset"], ["1", "all"])
    assert Sweep(**json.loads(json.dumps(made.resolved()))).axes == made.axes
    assert made.idle_interventions() == [
        "Note: reset first acts at step 200,000, and no run goes on from there."
    ]


def test_set_reaches_every_list_in_the_file(tmp_path):
    file = tmp_path / "sweep.toml"
    file.write_text(
        'steps = 99\nprobes = ["churn", "rank"]\nenv.name = "FrozenLake"\nagent.name = "dqn"\n'
        'grid.interventions = [[], ["reset", "chain"]]'
    )
    made = Sweep.from_file(file, {"interventions.every": 30, "probes.lags": [4]})
    assert (made.setups[1].interventions[0].every, made.setups[0].lags, made.idle_interventions()) == (
        30,
        (4,),
        [],
    )
    assert kinds(Sweep.from_file(file, {"interventions": {"name": "chain"}})) == [["chain"]]
    assert Sweep.from_file(file, {"probes": "churn"}).probes == (dd_rl.Churn(),)
    with pytest.raises(InputError, match="none of the interventions"):
        Sweep.from_file(file, {"interventions.at": 30})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"interventions": ["rest"]}, "did you mean 'reset'"),
        ({"interventions": [{"every": 5}]}, "interventions[1].name: is missing"),
        ({"interventions": [["reset"]]}, "go under [grid]"),
        ({"interventions": [{"name": "reset", "layers": 0}]}, "interventions[1].layers"),
        ({"interventions": [{"name": "reset", "every": 9, "until": 8}]}, "until: is before"),
        ({"interventions": [{"name": "reset", "networks": "actor"}]}, "dqn has no actor"),
        (
            {"interventions": [{"name": "reset", "networks": "actor"}], "agent": dd_rl.A2C()},
            "are one network",
        ),
        (
            {"interventions": [{"name": "reset", "clear_buffer": True}], "agent": dd_rl.A2C()},
            "no replay buffer",
        ),
        ({"interventions": [{"name": "reset", "clear_buffer": True, "every": 900}]}, "would never learn"),
        ({"interventions": [{"name": "chain", "coefficient": 1, "beta": 1}]}, "keep one"),
        ({"grid": {"interventions": [["chain"], [{"name": "chain"}]]}}, "'chain' appears twice"),
        ({"grid": {"interventions": [[], ["chain"]]}, "agent": dd_rl.Sarsa()}, "is tabular"),
        (
            {"grid": {"interventions.every": [1, 2]}, "interventions": ["chain"]},
            "none of the interventions has",
        ),
        ({"grid": {"interventions": [[], ["rest"]]}}, "grid.interventions[1].name"),
        ({"probes": ["rank", "Rank"]}, "'rank' appears twice"),
        ({"interventions": {"name": "chain", "networks": "critic"}, "agent": dd_rl.PPO()}, "no penalty"),
        ({"probes": ["sharp"]}, "did you mean 'sharpness'"),
        ({"probes": [{"name": "churn", "lags": [0]}]}, "lags[1]"),
        ({"probes": ["churn", {"name": "churn", "lags": [3]}]}, "the same lags"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        sweep(**settings)


def test_a_sweep_stored_before_interventions_existed_is_the_same_sweep(tmp_path):
    stored = Manifest.read(ROOT / "tests" / "store" / "version_1")
    new_numbers(tmp_path, stored, Sweep(**stored.sweep).described())
    with pytest.raises(InputError, match="interventions was unset"):
        new_numbers(tmp_path, stored, Sweep(**stored.sweep, interventions="chain").described())
