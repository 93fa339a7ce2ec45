"""The `[optimizer]` table in a sweep."""

import inspect
import json
import re
import subprocess
import sys
from functools import partial

import chex
import jax
import jax.numpy as jnp
import optax
import pytest

import dd_rl
from dd_rl import InputError, Optimizer
from dd_rl.backends import CPU
from dd_rl.optimizers import known
from dd_rl.planning.planner import plan_groups
from tests.helpers import ROOT, assert_same_params, one_run, policy_of
from tests.optimizers.examples import coupled

BASE = {"agent": {"name": "dqn"}, "env": {"name": "FrozenLake"}, "steps": 10_000}


def sweep(**settings):
    return dd_rl.Sweep(**BASE | settings)


def group_count(**settings):
    return len(plan_groups(sweep(**settings), "padded", 1, CPU()))


def branching(learning_rate, momentum=0.0, scale=1.0):
    return optax.sgd(scale * learning_rate, momentum if momentum > 0 else None)


def by_network(learning_rate):
    return optax.partition({"only": optax.sgd(learning_rate)}, {"q": "only"})


def decay(spent):
    return 1 - spent / 2


def only_kernels(params):
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"name": "loin"}, "optimizer.name: 'loin' is unknown; did you mean 'lion'"),
        ({"name": "lion", "b3": 0.5}, "optimizer.b3: lion has no such key"),
        ({"momentum": 0.5}, "optimizer.momentum: adam has no such key; choose from .* b1"),
        ({"beta2": 0.5}, "did you mean 'b2'"),
        ({"name": coupled, "learning_rate": 1}, "did you mean 'agent.learning_rate'"),
        ({"b2": 1}, "optimizer.b2: should be a number that is at least 0 and less than 1"),
        ({"b2": float("nan")}, "optimizer.b2: should be a finite number"),
        ({"nesterov": "no"}, "optimizer.nesterov: should be true or false"),
        ({"name": "muon", "ns_steps": 2.5}, "optimizer.ns_steps: should be a whole number"),
        ({"name": "muon", "ns_coeffs": "best"}, "optimizer.name: trying muon failed: .*best"),
        ({"name": "optax:lbfgs"}, "optimizer.name: lbfgs searches along a line"),
        ({"name": "optax:missing"}, "optimizer.name: importing 'optax:missing'"),
        ({"name": optax.adam(0.1)}, "should be a function .* not the optimiser that it returns"),
        ({"name": lambda rate: None}, "should take the argument `learning_rate`"),
        ({"name": lambda learning_rate: None}, "should return an optax.GradientTransformation"),
        ({"name": lambda learning_rate, size: None}, "optimizer.size: is missing"),
        ({"name": lambda learning_rate: optax.sgd(float(learning_rate))}, "trying .*test_table.py, line"),
        ({"name": lambda learning_rate: optax.polyak_sgd(learning_rate)}, "trying .* 'value'"),
        ({"schedule": "cosine"}, 'optimizer.schedule: should be "module:function"'),
        ({"schedule": lambda spent: 1 if spent < 0.5 else 0}, "optimizer.schedule: calling .* JAX array"),
        ({"schedule": lambda spent: 1 / spent}, "gives inf at 0"),
        ({"schedule": lambda spent: jnp.ones(2)}, "should return one number"),
    ],
)
def test_a_mistake_is_explained(table, message):
    with pytest.raises(InputError, match=message):
        sweep(optimizer=table)


@pytest.mark.parametrize("name", known.BASIC)
def test_the_basic_four_have_optaxs_arguments(name):
    parameters = inspect.signature(getattr(optax, name)).parameters
    theirs = {key: each.default for key, each in parameters.items() if key != "learning_rate"}
    assert known.BASIC[name] == theirs | ({"weight_decay": 0.01} if name == "adamw" else {})


def test_the_basic_four_are_checked_without_jax():
    variants = [
        {"label": "a", "optimizer": {"name": "AdamW", "b2": 0.9}},
        {"label": "b", "optimizer": {"name": "sgd", "momentum": 0.9}},
    ]
    script = (
        f"import dd_rl, sys; dd_rl.Sweep(**{BASE}, variant={variants}).remarks(); print('jax' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT) == "False\n"


def test_floats_share_a_program_unless_the_function_branches_on_them():
    assert (
        group_count(optimizer={"name": "lion"}, grid={"optimizer.b1": [0, 0.5], "optimizer.b2": [0.8, 0.9]})
        == 1
    )
    grid = {"optimizer.momentum": [0, 0.5], "optimizer.scale": [1, 2, 3]}
    assert group_count(optimizer={"name": branching}, grid=grid) == 2


@pytest.mark.parametrize(
    ("table", "groups"),
    [
        ({"name": "lion", "schedule": decay}, 1),
        ({"name": "adafactor"}, 2),
        ({"name": coupled}, 2),
        ({"name": by_network}, 2),
        ({"name": "adamw", "mask": only_kernels}, 2),
    ],
)
def test_only_elementwise_optimisers_are_padded(table, groups):
    assert group_count(optimizer=table, grid={"network.hidden": [[4], [8]]}) == groups


def test_each_name_on_an_axis_has_its_own_defaults_also_when_rebuilt():
    names = ["adam", "rmsprop", "adafactor", "lion"]
    first = sweep(agent=[{"name": "dqn"}, {"name": "ppo"}], grid={"optimizer.name": names})
    for each in (first, dd_rl.Sweep(**json.loads(json.dumps(first.resolved())))):
        assert [setup.optimizer.eps for setup in each.setups] == [
            1e-8,
            1e-8,
            None,
            None,
            1e-5,
            1e-5,
            None,
            None,
        ]
        assert [setup.optimizer.max_grad_norm for setup in each.setups] == [None] * 4 + [0.5] * 4
        assert each.resolved() == first.resolved()
        assert each.remarks() == []


def test_functions_are_rebuilt_from_their_names():
    first = sweep(
        grid={"optimizer.schedule": ["none", "jax.numpy:cos"], "optimizer.name": [optax.nadamw, coupled]}
    )
    assert first.axes["schedule"] == ["none", "jax.numpy:cos"]
    assert first.setups[0].optimizer.name == "nadamw"
    again = dd_rl.Sweep(**json.loads(json.dumps(first.resolved())))
    assert again.axes == first.axes
    assert again.setups[3].optimizer.code() == {"name": coupled, "schedule": jnp.cos}


def test_a_function_without_a_name_of_its_own_is_not_rebuilt_as_another():
    resolved = sweep(optimizer={"name": partial(coupled, limit=2.0)}).resolved()
    with pytest.raises(InputError, match="give the function itself"):
        dd_rl.Sweep(**resolved)


def test_a_default_that_is_written_out_is_the_same_run():
    assert sweep(optimizer={"b2": 0.999}).described().identities == sweep().described().identities


def test_what_has_no_effect_is_said():
    assert sweep(optimizer={"name": "lion", "eps": 0.1}).remarks() == [
        "Note: optimizer.eps has no effect, since lion has no ε."
    ]
    assert sweep(optimizer={"name": "rprop", "schedule": decay}).remarks() == [
        "Note: optimizer.schedule has no effect, since rprop reads the learning rate only at the start."
    ]


@pytest.mark.parametrize(
    ("table", "reference"),
    [
        ({"name": "muon", "beta": 0.5}, lambda rate: optax.contrib.muon(rate, beta=0.5)),
        ({"name": coupled, "limit": 0.5}, lambda rate: coupled(rate, 0.5)),
    ],
    ids=["muon", "own"],
)
def test_a_sweep_equals_a_plain_optax_loop(train, table, reference):
    updates, agent = 12, dd_rl.DQN(learning_rate=0.01, gamma=0.9)
    settings = {"agent": agent, "updates": updates, "steps": None, "network": {"hidden": [8]}}
    settings["data"] = {"transitions": 40, "sampling": "uniform", "targets": "exact", "full_batch": True}
    results = train(**settings, optimizer=Optimizer(**table, schedule=decay))

    _, state = one_run(**settings)
    data, env = state.actor.memory["data"], dd_rl.FrozenLake()
    optimal = env.mdp().action_values(env.mdp().values(None, 0.9), 0.9)

    def loss(params):
        hidden, output = params["q"]["hidden_0"], params["q"]["output"]
        values = jax.nn.relu(hidden["kernel"] + hidden["bias"]) @ output["kernel"] + output["bias"]
        return optax.l2_loss((values - optimal)[data.observation, data.action]).mean()

    optimizer = reference(lambda count: 0.01 * decay(count / updates))

    @jax.jit
    def step(params, state):
        steps, state = optimizer.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, steps), state

    params = state.learner.params
    state = optimizer.init(params)
    for _ in range(updates):
        params, state = step(params, state)
    assert_same_params(policy_of(results).params, params)


def test_the_manuals_example_runs_and_its_functions_are_part_of_what_a_run_is(tmp_path):
    manual = (ROOT / "docs/optimizers.md").read_text(encoding="utf-8")
    code, text = (re.findall(rf"```{kind}\n(.*?)```", manual, re.S)[-1] for kind in ("python", "toml"))
    (tmp_path / "sweep.toml").write_text(text.replace("mine:", "my_optimizer:"))

    def run(code, **changes):
        (tmp_path / "my_optimizer.py").write_text(code)
        small = {"steps": 60, "agent.warmup_steps": 10, "interventions": [{"name": "reset", "every": 40}]}
        sweep = dd_rl.Sweep.from_file(tmp_path / "sweep.toml", small | changes)
        return dd_rl.run(sweep, tmp_path / "out", progress=False)

    results = run(code)
    with pytest.raises(AssertionError):
        chex.assert_trees_all_close(*(policy_of(results, decay=each).params for each in (0.5, 0.9)))
    run(code + "\n# Only a comment.\n")
    with pytest.raises(InputError, match=r"was 60 and is now 90.*follows optimizer.schedule"):
        run(code, steps=90)
    for old, new, name in [("0.05", "0.1", "schedule"), ("trace", "ema", "name")]:
        with pytest.raises(InputError, match=f"the code of optimizer.{name} differs"):
            run(code.replace(old, new))
