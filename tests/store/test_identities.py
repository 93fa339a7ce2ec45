"""Which sweeps may go on in a stored one's folder. Nothing trains: the manifests alone decide."""

import json
import re
import sys
from pathlib import Path

import gymnax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dd_rl
from dd_rl import InputError, Sweep
from dd_rl.identity import plain
from dd_rl.planning.plan import _manifest
from dd_rl.store.growth import new_numbers
from dd_rl.store.manifest import Manifest
from dd_rl.store.migrations.version_2 import class_digest

LAKE = {"name": "ProceduralLake", "size": 4, "levels": 10, "test_levels": 8}
SCRIPT = """
import argparse, pathlib
import jax.numpy as jnp, numpy as np
from gymnax.environments import environment, spaces

args = argparse.Namespace(cost={cost}, seeds={seeds})

class Corridor(environment.Environment):
    default_params = environment.EnvParams(max_steps_in_episode=20)
    def __init__(self, bonus=0):
        self.bonus = bonus
    def reset_env(self, key, params):
        return jnp.int32(0), environment.EnvState(time=0)
    def step_env(self, key, state, action, params):
        reward = self.bonus - args.cost + {extra}
        return jnp.int32(0), environment.EnvState(time=state.time + 1), reward, action == 1, {{}}
    def observation_space(self, params):
        return spaces.Discrete(1)
    def action_space(self, params):
        return spaces.Discrete(2)
"""


class Weighted(dd_rl.DQN):
    weights: object = None
    scale: float = 1


def sweep(**settings):
    return Sweep(**{"steps": 10, "agent": {"name": "dqn"}, "env": {"name": "FrozenLake"}, **settings})


def stored(made):
    return json.loads(_manifest(made, 1, None).model_dump_json())


def as_version_2(made, **sources):
    return {**stored(made), "format_version": 2, "identities": None, "sources": sources}


def numbers(old, new):
    manifest = Manifest.model_validate(stored(old) if isinstance(old, Sweep) else old)
    return new_numbers(Path("results"), manifest, new.described()).tolist()


def refused(old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        numbers(old, new)


def corridor(cost=0.05, seeds=1, extra=0):
    namespace = {"__name__": "__main__"}
    exec(SCRIPT.format(cost=cost, seeds=seeds, extra=extra), namespace)
    return namespace["Corridor"]


@pytest.mark.parametrize("store", [stored, as_version_2])
def test_true_is_not_one(store):
    old = store(sweep(env=LAKE, grid={"env.slippery": [True]}))
    refused(old, sweep(env=LAKE, grid={"env.slippery": [1.0, 0.0]}), "grid.env.slippery no longer has [True]")
    assert numbers(old, sweep(env=LAKE, grid={"env.slippery": [1.0, True]})) == [1]
    old, new = (sweep(env=LAKE, variant={"label": "a", "env.slippery": each}) for each in (True, 1))
    refused(store(old), new, "env.slippery was True and is now 1")


def test_a_run_is_what_it_resolves_to_however_it_was_written():
    old = sweep(grid={"agent.gamma": [1], "optimizer.name": ["SGD"], "agent.buffer_size": [1e3]})
    grid = {"agent.gamma": [0.5, 1.0], "optimizer.name": ["sgd"], "Agent.Buffer-Size": [1000]}
    assert numbers(old, sweep(agent={"name": "dqn", "gamma": 0.1}, grid=grid)) == [1]
    assert numbers(sweep(agent=Weighted()), sweep(agent=Weighted(scale=1.0))) == [0]
    assert numbers(*(sweep(agent=Weighted(scale=float("inf"))) for _ in range(2))) == [0]


def test_large_arrays_that_differ_in_one_place_share_nothing():
    first, second = np.zeros(3000), np.zeros(3000)
    second[1500] = 1
    both = sweep(agent=Weighted(), grid={"agent.weights": [first, second]})
    assert [setup.agent.weights.sum() for setup in both.setups] == [0, 1]
    assert len({setup.structure() for setup in both.setups}) == 2
    assert all(len(label) < 40 for label in both.axes["weights"])
    old, new = (sweep(agent=Weighted(weights=each)) for each in (first, second))
    refused(old, new, "agent[1].weights[1501] was 0.0 and is now 1.0")


def test_a_function_or_a_file_as_a_setting_is_compared_by_what_it_holds(tmp_path):
    old, same, new = (sweep(agent=Weighted(weights=lambda cost=cost: cost)) for cost in (1, 1, 2))
    assert numbers(old, same) == [0]
    refused(old, new, "agent.weights.cost was 1 and is now 2")
    (file := tmp_path / "weights.txt").write_text("1")
    old = sweep(agent=Weighted(weights=str(file)))
    file.write_text("2")
    refused(old, sweep(agent=Weighted(weights=str(file))), "weights.txt differs")


@pytest.mark.parametrize("store", [stored, as_version_2])
def test_a_setting_that_a_later_release_adds_does_not_block(store):
    def without(value, later=("tau", "target_every", "layer_norm", "eps", "shrink", "evaluate", "slippery")):
        if isinstance(value, dict):
            return {key: without(each) for key, each in value.items() if key not in later}
        return [without(each) for each in value] if isinstance(value, list) else value

    old = without(store(sweep(interventions="reset")))
    assert numbers(old, sweep(interventions="reset", seeds=[1, 0])) == [1]
    refused(
        old, sweep(interventions="reset", agent={"name": "dqn", "target_every": 7}), "was 500 and is now 7"
    )
    refused(old, sweep(interventions="reset", evaluate=True), "evaluate was False and is now True")


def test_a_script_grows_with_its_unused_options_and_not_with_those_that_it_uses():
    old = stored(sweep(env={"name": corridor()}))
    assert numbers(old, sweep(env={"name": corridor(seeds=4)}, seeds=4)) == [0]
    refused(old, sweep(env={"name": corridor(cost=0.5)}, seeds=4), "args.cost was 0.05 and is now 0.5")


def test_a_value_that_only_tracing_shows_is_compared_under_the_same_libraries(tmp_path, monkeypatch):
    def reading(reward):
        np.save(tmp_path / "level_1.npy", reward)
        extra = f"np.load({str(tmp_path)!r} + '/level_%d' % 1 + '.np' + 'y'.lower())"
        return sweep(env={"name": corridor(extra=extra)})

    old = stored(reading(1.0))
    assert numbers(old, reading(1.0)) == [0]
    refused(old, reading(2.0), "it computes with other values")
    (tmp_path / "jax-99.dist-info").mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    assert numbers(old, reading(2.0)) == [0]


@pytest.mark.parametrize("make", [corridor(), lambda size: gymnax.make("DeepSea-bsuite", size=size)[0]])
def test_two_objects_of_one_class_are_two_environments(make):
    def pair(first, second):
        return sweep(env=[{"name": make(first), "label": "a"}, {"name": make(second), "label": "b"}])

    old = pair(4, 5)
    assert len({setup.structure() for setup in old.setups}) == 2
    assert bool(old.sources) == isinstance(make, type)
    assert numbers(old, pair(4, 5)) == [0, 1]
    refused(old, pair(5, 4), "was 4 and is now 5")


def test_built_ins_have_no_fingerprints():
    made = sweep(env=[LAKE, {"name": "CartPole-v1"}], interventions="reset", probes="rank")
    assert (made.sources, made.described().identities.fingerprints) == ({}, [])


def test_format_2_goes_by_its_own_digests_and_stored_attributes():
    cls = corridor()
    old = as_version_2(sweep(env=cls(1)), **{"__main__:Corridor": class_digest(cls)})
    old["sweep"]["env"]["instance"] = {"bonus": 1}
    assert numbers(old, sweep(env=corridor()(1), seeds=2)) == [0]
    refused(old, sweep(env=corridor()(2)), "env.bonus was 1 and is now 2")
    refused(old, sweep(env=corridor(extra=1)(1)), "the source of __main__:Corridor has changed")


def test_format_2_runs_that_ignored_update_every_are_not_continued():
    made = sweep(agent={"name": "dqn", "replay_ratio": 2}, variant={"label": "a", "agent.update_every": 4})
    refused(as_version_2(made), made, "ignored agent.update_every")
    old = as_version_2(made := sweep(agent={"name": "dqn", "replay_ratio": 2}))
    old["sweep"]["agent"][0]["update_every"] = 4
    assert numbers(old, made) == [0]


def subsets(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=3, unique_by=repr)


axes = st.fixed_dictionaries(
    {
        "seeds": subsets([0, 1]),
        "env.slippery": subsets([True, 1.0, 0.5]),
        "interventions": subsets([[], [{"name": "reset"}], [{"name": "reset", "layers": 1}]]),
    }
)


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(axes, axes, st.booleans(), st.sampled_from([stored, as_version_2]))
def test_a_sweep_grows_exactly_if_it_keeps_every_run(before, after, keeping, store):
    def runs(made):
        return [
            json.dumps(plain([setup.env, setup.interventions, seed]))
            for setup in made.setups
            for seed in made.seeds
        ]

    if keeping:
        after = {key: list({repr(each): each for each in after[key] + before[key]}.values()) for key in after}
    old, new = (
        sweep(env=LAKE, seeds=each["seeds"], grid={key: each[key] for key in sorted(each) if key != "seeds"})
        for each in (before, after)
    )
    if set(runs(old)) <= set(runs(new)):
        assert [runs(new)[number] for number in numbers(store(old), new)] == runs(old)
    else:
        refused(store(old), new, "holds a different sweep: ")
