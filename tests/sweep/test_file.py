import pytest

from dd_rl import A2C, DQN, FrozenLake, InputError, Network, Roulette, Sweep, Variant
from dd_rl.sweep.file import parse_override

BASE = 'steps = 100\n[env]\nname = "FrozenLake"\n[agent]\nname = "dqn"\n'


@pytest.fixture
def read(tmp_path):
    def from_text(text, *overrides):
        (tmp_path / "sweep.toml").write_bytes(text.encode())
        return Sweep.from_file(tmp_path / "sweep.toml", dict(map(parse_override, overrides)))

    return from_text


def test_a_file_as_people_type_it_equals_a_clean_one(read):
    clean = 'steps = 100000\nagent.name = "double_dqn"\ngrid.agent.gamma = [1.0]\n'
    clean += 'env = {name = "FrozenLake", map = ["SF", "HG"]}'
    typed = '\ufeffSteps = 1e5\r\n[Env]\r\nName = "frozen lake"\r\nmap = """\r\nsf\r\nhg\r\n"""\r\n'
    typed += '[agent]\r\nname = "Double-DQN"\r\n[grid]\r\n"agent.gamma" = [1]\r\n'
    assert read(typed).resolved() == read(clean).resolved()


def test_files_and_objects_share_one_schema(read):
    text = """
        seeds = [3, 1]
        episodes = 10
        network.hidden = [4]
        env = [{name = "FrozenLake"}, {name = "FrozenLake", label = "big", map = "8x8"}]
        agent = [{name = "a2c", network = {hidden = [5]}}, {name = "dqn"}]
        variant = [{label = "as is"}, {label = "wide", network.hidden = [9], "agent.learning_rate" = 0.5}]
        [grid]
        optimizer.name = ["Adam", "sgd"]
        env.slippery = [true, false]
    """
    built = Sweep(
        seeds=[3, 1],
        episodes=10,
        network=Network(hidden=[4]),
        env=[FrozenLake(), FrozenLake(label="big", map="8x8")],
        agent=[A2C(network=Network(hidden=[5])), DQN()],
        variant=[
            Variant(label="as is"),
            Variant(label="wide", network=Network(hidden=[9]), agent={"learning_rate": 0.5}),
        ],
        grid={"optimizer.name": ["Adam", "sgd"], "env.slippery": [True, False]},
    )
    assert read(text).resolved() == built.resolved()
    assert built.axes == {
        "agent": ["a2c", "dqn"],
        "env": ["FrozenLake", "big"],
        "variant": ["as is", "wide"],
        "name": ["adam", "sgd"],
        "slippery": [True, False],
        "seed": [3, 1],
    }
    assert [setup.network.hidden for setup in built.setups[::4]] == [(5,), (9,)] * 2 + [(4,), (9,)] * 2
    assert [setup.agent.learning_rate for setup in built.setups[:8:4]] == [1e-3, 0.5]
    assert [(each.optimizer.name, each.env.slippery) for each in built.setups[1:3]] == [
        ("adam", False),
        ("sgd", True),
    ]


def test_axes_whose_names_clash_take_their_whole_keys(read):
    sweep = read(
        BASE + '[grid]\noptimizer.name = ["sgd"]\nenv.name = ["FrozenLake"]\nagent.buffer_size = [1e3]'
    )
    assert list(sweep.axes.items())[1:4] == [
        ("optimizer.name", ["sgd"]),
        ("env.name", ["FrozenLake"]),
        ("buffer_size", [1000]),
    ]


@pytest.mark.parametrize(
    "override", ["agent.network.hidden=[8]", "network={hidden=[8]}", "Network.Hidden=[8]"]
)
def test_an_override_reaches_a_swept_key_however_it_is_written(read, override):
    assert read(BASE + "[grid]\nnetwork.hidden = [[1], [2]]", override).axes["hidden"] == ["8"]


def test_the_resolved_sweep_is_the_one_that_runs(read):
    default, relu = (read(BASE, "agent.name=ppo", *more) for more in ([], ["network.activation=relu"]))
    (agent,) = default.resolved()["agent"]
    assert (agent["network"]["activation"], agent["optimizer"]["max_grad_norm"]) == ("tanh", 0.5)
    assert relu.resolved() != default.resolved()
    for sweep in (default, relu):
        again = Sweep(**sweep.resolved()).setups[0]
        assert (dict(again.network), dict(again.optimizer)) == (
            dict(sweep.setups[0].network),
            dict(sweep.setups[0].optimizer),
        )


def test_a_variant_given_as_an_object_keeps_its_kind():
    settings = {"steps": 1, "agent": DQN(), "env": FrozenLake()}
    assert Sweep(**settings, variant=[Variant(label="a", env=Roulette())]).setups[0].env.kind() == "Roulette"
    with pytest.raises(InputError, match="cannot vary here"):
        Sweep(**settings, variant=[Variant(label="a", agent=A2C())])


def test_a_variants_label_may_be_spelled_like_any_key(read):
    assert read(BASE + '[[Variant]]\nLabel = "wide"').axes["variant"] == ["wide"]


def test_overrides(read):
    text = (
        BASE.replace("[agent]", '[[agent]]\nname = "a2c"\n[[agent]]') + "[grid]\nnetwork.hidden = [[1], [2]]"
    )
    sweep = read(
        text,
        "episodes=5",
        "agent.learning_rate=3e-4",
        "env.map=8x8",
        "network.hidden=[7]",
        "grid.agent.gamma=[0.5]",
    )
    assert (sweep.steps, sweep.episodes, sweep.env.map) == (None, 5, "8x8")
    assert [agent.learning_rate for agent in sweep.agents] == [3e-4, 3e-4]
    assert (sweep.axes["hidden"], sweep.axes["gamma"]) == (["7"], [0.5])


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("sedes = 3\n" + BASE, [], r"sedes: .*did you mean 'seeds'"),
        (BASE + "learning_rat = 0.1", [], r"agent.learning_rat: .*did you mean 'learning_rate'"),
        (BASE + "[network]\nhiden = [3]", [], r"network.hiden: .*did you mean 'hidden'"),
        (BASE + "[grid]\nhidden = [[3]]", [], r"hidden: .*did you mean 'network.hidden'"),
        (BASE + "[grid]\nagent.gama = [0.5]", [], r"agent.gama: .*did you mean 'gamma'"),
        (BASE + "[grid]\nagent.rollout_steps = [2]", [], r"agent.rollout_steps: DQN has no such key"),
        (BASE + "[grid]\nagent.gamma = []", [], r"grid.agent.gamma: should be a list of at least one"),
        (BASE + "[grid]\nagent.gamma = [1, 1.0]", [], r"grid.agent.gamma: 1.0 appears twice"),
        (BASE + "[grid]\nnetwork.hidden = [64, 64]", [], r"network.hidden: should be a valid list, not 64"),
        (BASE + '[grid]\nagent.name = ["a2c"]', [], r"agent.name: .*\[\[agent\]\]"),
        (BASE + '[[variant]]\nlabel = "a"\nagent.gamma = 1\n[grid]\nagent.gamma = [0.5]', [], "both"),
        (BASE + "[[variant]]\nagent.gamma = 1", [], r"variant\[1\].label: is missing"),
        (BASE + '[[variant]]\nlabel = "a"\nagent.gamma = 1', ["agent.gamma=0.5"], "would not reach"),
        (BASE, ["agent.name=dqm"], r"agent.name: .*did you mean 'dqn'"),
        (BASE, ["agent=[{name='dqn'}, {name='DQN'}]"], r"agent: 'dqn' appears twice; .*label"),
        (BASE, ["agent=[{name='dqn'}, {name='a2c', gamma=2}]"], r"agent\[2\].gamma: .* 1, not 2"),
        (BASE, ["agent=[]"], "agent: is empty"),
        (BASE, ["agent=dqn"], "agent: should be a table"),
        (BASE, ["agent.learning_rate=0"], "greater than 0"),
        (BASE, ["agent.learning_rate=nan"], "finite"),
        (BASE, ["agent.batch_size=true"], "valid integer, not True"),
        (BASE, ["steps=1.5"], "steps: should be a valid integer"),
        (BASE, ["seeds=[1, 2, 1]"], "seeds: 1 appears twice"),
        (BASE, ["seeds=1e12"], "seeds: should be less than"),
        (BASE, ["network.hidden=[1e6]"], r"network.hidden\[1\]: should be less than"),
        (BASE, ["env.map=['SF', 'G']"], "env.map: row 2 has 1 tiles"),
        (BASE, ["env.map=['SX', 'GF']"], "env.map: row 1 holds 'X'"),
        (BASE, ["env.map=['FF', 'GF']"], "env.map: has no start"),
        (BASE, ["env.name=FrozenLak"], "env.name: .*did you mean 'FrozenLake'"),
        (BASE, ["env.name=CartPole-v1", "env.gravty=3"], "env.gravty: .*did you mean 'gravity'"),
        (BASE, ["env.name=CartPole-v1", "env.gravity=heavy"], "env.gravity: should be a valid number"),
        (
            BASE,
            ["env.name=Pendulum-v1"],
            "dqn cannot act in Pendulum-v1; agents that can: a2c, ppo, sac, td3$",
        ),
        (BASE, ["env.name=CartPole-v1", "agent.name=sarsa"], "agents that can: a2c, ppo, dqn, double_dqn$"),
        (BASE, ["agent.name=sarsa", "grid.network.hidden=[[1]]"], "network: sarsa is tabular"),
        (BASE, ["agent.name=ppo", "agent.minibatches=7"], "agent.minibatches: 7 should divide"),
        (BASE, ["agent.replay_ratio=2", "agent.update_every=2"], "agent.replay_ratio: .*keep one"),
        (BASE, ["agent.replay_ratio=0.45"], "agent.replay_ratio: .*nearest that has is 0.444"),
        (BASE, ["agent.name=sarsa", "agent.learning_rate_power=1"], "agent.learning_rate: is needed"),
        (BASE, ["env.name=MemoryChain-bsuite", "env.memory_length=2.5"], "memory_length: .*integer"),
        (BASE, ["network.channels=[4]"], "network.channels: convolutions need images"),
        (BASE, ["probes=['churm']"], r"probes\[1\].name: 'churm' is unknown"),
        (BASE, ["env.name=nowhere:Lake"], "No module named 'nowhere'"),
        (BASE, ["optimizer.name=rmsporp"], "optimizer.name: .*did you mean 'rmsprop'"),
        ("episodes = 3\n" + BASE, [], "exactly one of"),
        ("steps =\xa03", [], "not valid TOML.*non-breaking spaces"),
        ("steps = = 3", [], "not valid TOML.*line 1"),
        (BASE + "gamma = .9\n", [], "not valid TOML.*line 6.* in 'gamma = .9'"),
        (BASE, ["agent.gamma=.9"], "agent.gamma: .*such as 0.5 or 3e-4, not the text '.9'"),
        (BASE, ['env.map="""S F\nH G"""'], "env.map: row 1 holds ' '"),
        (BASE, ["variant=wide"], r"variant\[1\]: should be a table"),
        ('"" = 1\n' + BASE, [], '"": Sweep has no such key'),
        (
            BASE + '[[variant]]\nlabel = "a"\nnetwork.hidden = [1]\nagent.network.hidden = [2]',
            [],
            "set twice",
        ),
        (BASE + '[[variant]]\nlabel = "a"\nenv.map.x = nan\n[grid]\nenv.map = ["4x4"]', [], "both"),
        (BASE + 'interventions = ["rest"]\n[grid]\ninterventions = [[]]', [], "did you mean 'reset'"),
        (
            BASE,
            ['variant=[{label="a", interventions=["reset"]}, {label="b", interventions.every=nan}]'],
            r"interventions\[1\].every: should be",
        ),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(read, text, overrides, message):
    with pytest.raises(InputError, match=f"sweep.toml: .*{message}"):
        read(text, *overrides)
