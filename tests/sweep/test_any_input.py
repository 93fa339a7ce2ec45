"""Whatever a sweep file holds, it gives a valid sweep or a clear error.

The examples are the same in every run. FUZZ=50 tries fifty times as many, and new ones.
"""

import copy
import json
import math
import os
import re
import tomllib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dd_rl import InputError, Network, Sweep, agents, envs, interventions, probes
from dd_rl.experience import Data
from dd_rl.optimizers import Optimizer
from dd_rl.settings import squash
from dd_rl.sweep.file import parse_override

FILES = [
    """
    seeds = 2
    episodes = 10
    probe_every = 5
    evaluate = true
    checkpoint_seconds = 1.5
    precision = "high"
    env = {name = "FrozenLake", map = ["SF", "HG"], slippery = false, max_steps_in_episode = 9}
    network = {hidden = [4, 4], activation = "tanh", layer_norm = true}
    optimizer = {name = "adamw", weight_decay = 0.1, max_grad_norm = 1, eps = 1e-5}
    [[agent]]
    name = "a2c"
    rollout_steps = 2
    network.hidden = [3]
    optimizer.name = "sgd"
    [[agent]]
    name = "ppo"
    label = "mine"
    minibatches = 2
    interventions = ["chain"]
    [grid]
    agent.learning_rate = [0.1, 0.2]
    network.hidden = [[], [2]]
    """,
    """
    seeds = [4, 1]
    steps = 100
    agent = {name = "double_dqn", replay_ratio = 0.5, buffer_size = 50, warmup_steps = 5}
    env = [{name = "Roulette", synchronous = false}, {name = "MaximizationBias", actions = 3}]
    probes = ["rank", {name = "churn", lags = [1, 2]}, {name = "dormancy", threshold = 0.1}, "sharpness"]
    interventions = [{name = "reset", every = 10, layers = 1}, {name = "priming", updates = 5}]
    [[variant]]
    label = "wide"
    network.hidden = [9]
    interventions.every = 20
    [[variant]]
    label = "plain"
    "agent.gamma" = 0.5
    interventions = [{name = "chain", batch_size = 4}]
    """,
    """
    steps = 100
    agent.name = "dqn"
    env.name = "FrozenLake"
    [grid]
    interventions = [[], ["handover"], [{name = "reset", layers = 1}], [{name = "reset", layers = 2}]]
    "interventions.every" = [10, 20]
    env.map = ["4x4", ["SG"]]
    """,
    """
    updates = 10
    agent = {name = "dqn", batch_size = 4}
    env = {name = "ProceduralLake", size = 4, levels = 3, test_levels = 2, slippery = 0.1, large_size = 5}
    data = {transitions = 20, sampling = "uniform", targets = "exact", full_batch = true}
    grid = {data.transitions = [5, 6], optimizer.name = ["sgd", "rmsprop"]}
    """,
    """
    episodes = 5
    agent = [
        {name = "double_q", estimators = 3},
        {name = "sarsa", learning_rate = 1, learning_rate_power = 0.8},
    ]
    grid = {agent.epsilon = [0, 0.5], env.slippery = [true, false]}
    env.name = "FrozenLake"
    """,
    """
    steps = 10
    agent = {name = "sac", tau = 0.1, interventions = [{name = "reset", networks = "critic", shrink = 0.5}]}
    env = {name = "Pendulum-v1", g = 9.0, max_steps_in_episode = 5}
    """,
]
TABLES = [tomllib.loads(text) for text in FILES]
BUILT_IN = {**agents.BUILT_IN, **envs.BUILT_IN, **interventions.BUILT_IN, **probes.BUILT_IN}
SECTIONS = {
    "agent": agents.BUILT_IN.values(),
    "env": envs.BUILT_IN.values(),
    "interventions": interventions.BUILT_IN.values(),
    "probes": probes.BUILT_IN.values(),
    "network": [Network],
    "optimizer": [Optimizer],
    "data": [Data],
}
DOTTED = sorted({f"{name}.{key}" for name in SECTIONS for cls in SECTIONS[name] for key in cls.model_fields})


class Literal(str):
    """TOML as it is written."""


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(lines(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    if isinstance(value, Literal | float):
        return str(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def lines(table):
    return [f"{toml(key)} = {toml(value)}" for key, value in table.items()]


def places(item, path=()):
    """The path and value of everything inside a table."""
    pairs = item.items() if isinstance(item, dict) else enumerate(item) if isinstance(item, list) else ()
    for key, value in pairs:
        yield (*path, key), value
        yield from places(value, (*path, key))


def at(item, path):
    return at(item[path[0]], path[1:]) if path else item


words = st.sampled_from([*BUILT_IN, "none", "all", "both", "actor", "8x8", "", " ", ":", "a:b", "é" * 5000])
odd_keys = st.sampled_from(["", ".", "a.", ".a", "agent.", "self", "model_config", "_axes", "a." * 2000])
keys = st.one_of(
    st.sampled_from(list(Sweep.model_fields)),
    st.sampled_from(DOTTED),
    st.sampled_from(DOTTED).map(lambda key: key.partition(".")[2]),
    st.builds(
        "{}.{}".format, st.sampled_from(["agent", "grid", "variant", *DOTTED]), st.sampled_from(DOTTED)
    ),
    st.sampled_from(DOTTED).map(lambda key: key.upper().replace("_", "-")),
    odd_keys,
    st.text(max_size=4),
)
extremes = [2**31, 2**32, 2**63, -(2**63), 10**400, 1e308, 1e39, 5e-324, -0.0, math.inf, -math.inf, math.nan]
literals = ["1979-05-27", "07:32:00", "9" * 5000, "0x" + "f" * 5000, "[" * 2000 + "]" * 2000]
literals += ["[" * 300 + "]" * 300, "{" + "a." * 1200 + "a = 1}"]
scalars = st.one_of(
    st.sampled_from([0, 1, 2, 3, -1, 0.5, 1.0, 1e5, True, False]),
    st.sampled_from(extremes),
    st.sampled_from(literals).map(Literal),
    words,
    st.text(st.characters(codec="utf-8", exclude_characters=":"), max_size=4),  # a colon would import
)
values = st.one_of(
    scalars,
    st.sampled_from([value for table in TABLES for _, value in places(table)]).map(copy.deepcopy),
    st.lists(scalars, max_size=3),
    st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
        max_leaves=3,
    ),
)


@st.composite
def edited_tables(draw):
    table = copy.deepcopy(draw(st.sampled_from(TABLES)))
    for _ in range(draw(st.sampled_from([1, 1, 2, 3]))):
        path, value = draw(st.sampled_from(list(places(table))))
        parent, key = at(table, path[:-1]), path[-1]
        edit = draw(st.sampled_from(["replace", "add", "remove", "rename", "list", "repeat"]))
        if edit == "remove":
            del parent[key]
        elif edit == "list":
            parent[key] = [value]
        elif edit == "repeat" and isinstance(parent, list):
            parent.append(copy.deepcopy(value))
        elif edit == "rename" and isinstance(parent, dict):
            parent[draw(keys)] = parent.pop(key)
        elif edit == "add" and isinstance(parent, dict):
            parent[draw(keys)] = draw(values)
        else:
            parent[key] = draw(values)
    return table


def examples(count):
    times = int(os.environ.get("FUZZ", 1))
    return settings(
        max_examples=count * times,
        derandomize=times == 1,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("mes études") / "sweep é.toml"


def cells(sweep):
    return [
        [
            part.resolved()
            for part in (each.agent, each.env, each.network, each.optimizer, *each.interventions)
        ]
        for each in sweep.setups
    ]


def check(path, content, *overrides):
    path.write_bytes(content)
    try:
        sweep = Sweep.from_file(path, dict(map(parse_override, overrides)))
    except InputError as error:
        message = str(error)
        assert not re.search("validation error|Tuple|Sequence|instance|sys\\.|[Rr]ecursion", message)
        if not message.startswith("--set "):
            assert message.startswith(f"{path}: ")
            message = message.removeprefix(f"{path}: ")
            assert message.startswith(("is not valid TOML", "is not UTF-8", "nests", "holds")) or names_a_key(
                message, content.decode() + "".join(overrides)
            )
        return
    data = json.loads(json.dumps(sweep.resolved(), allow_nan=False))
    again = Sweep(**data)
    assert (again.resolved(), again.axes, cells(again)) == (data, sweep.axes, cells(sweep))
    assert math.prod(map(len, sweep.axes.values())) == sweep.runs


def names_a_key(message, text):
    """Whether it starts with a key of the sweep or of the text, or is about the choice of budget."""
    key, colon, _ = message.removeprefix("--set ").partition(": ")
    first = re.match(r"\w*", squash(key), re.ASCII)[0]
    return "`steps`" in message or (colon and key and first in squash(" ".join([*Sweep.model_fields, text])))


@pytest.mark.parametrize("text", FILES, ids=range(len(FILES)))
def test_the_unedited_files_are_valid(path, text):
    check(path, text.encode())
    Sweep.from_file(path)


def test_an_axis_over_built_in_environments_is_rebuilt():
    grid = {"env.name": ["FrozenLake", "Roulette"]}
    sweep = Sweep(steps=1, agent={"name": "dqn"}, env={"name": "FrozenLake"}, grid=grid)
    assert cells(Sweep(**sweep.resolved())) == cells(sweep)


@examples(400)
@given(edited_tables())
def test_any_edit_of_a_file(path, table):
    check(path, "\n".join(lines(table)).encode())


@st.composite
def changed_settings(draw):
    """A file and overrides that change settings which it has, often to values that are valid."""
    table, overrides = copy.deepcopy(draw(st.sampled_from(TABLES))), []
    named = {BUILT_IN.get(value) for _, value in places(table) if isinstance(value, str)}
    named |= {Network, Optimizer, *[Data] * ("data" in table)}
    fields = [
        (f"{section}.{key}", field.default)
        for section, classes in SECTIONS.items()
        for cls in classes
        if cls in named
        for key, field in cls.model_fields.items()
    ]
    for number in range(draw(st.integers(1, 2))):
        key, default = draw(st.sampled_from(fields))
        usual = list(default) if isinstance(default, tuple) else 1 if default is None else default
        value = draw(draw(st.sampled_from([st.just(usual), st.sampled_from([0, 0.5, 2]), values])))
        where = draw(st.sampled_from(["set", "grid", "variant"]))
        if where == "set":
            overrides.append(f"{key}={toml(value)}")
        elif where == "grid":
            table.setdefault("grid", {})[key] = [value]
        else:
            table.setdefault("variant", []).append({"label": str(number), key: value})
    return table, overrides


@examples(400)
@given(changed_settings())
def test_any_value_of_a_setting(path, changed):
    table, overrides = changed
    check(path, "\n".join(lines(table)).encode(), *overrides)


@examples(200)
@given(
    st.sampled_from(FILES),
    st.lists(st.builds("{}={}".format, keys, values.map(toml) | words), min_size=1, max_size=2),
)
def test_any_override(path, text, overrides):
    check(path, text.encode(), *overrides)


@examples(100)
@given(
    edited_tables(),
    st.sampled_from(
        [
            "seeds=3",
            "steps=5",
            "interventions.every=7",
            "probes.every=7",
            "network.hidden=[2]",
            "grid.agent.gamma=[1]",
        ]
    ),
)
def test_an_override_of_any_file(path, table, override):
    check(path, "\n".join(lines(table)).encode(), override)


@examples(150)
@given(st.sampled_from(FILES), st.integers(0, 700), st.integers(0, 20), st.binary(max_size=6))
def test_any_bytes(path, text, start, length, new):
    old = text.encode()
    start %= len(old)
    check(path, old[:start] + new + old[start + length :])
