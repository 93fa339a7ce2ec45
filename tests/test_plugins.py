from dd_rl import Sweep
from dd_rl.plugins import source_digests

CELL = """
SCALE = 2
class Options:
    def __init__(self, cost):
        self.cost = cost
def helper(x):
    return x + 1
class Mine:
    def act(self, x):
        return [helper(each) * SCALE for each in x]
    options = Options(0.5)
unrelated = 5
"""


def digest(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return source_digests(namespace["Mine"])


def test_a_notebook_class_is_known_by_the_code_that_it_uses():
    assert digest(CELL) == digest("\n\n" + CELL.replace("unrelated = 5", "unrelated = 6"))
    for old, new in [("SCALE = 2", "SCALE = 3"), ("x + 1", "x - 1"), ("* SCALE", "/ SCALE"), ("0.5", "0.6")]:
        assert digest(CELL) != digest(CELL.replace(old, new))


def test_each_sweep_file_gets_the_module_beside_it_as_it_is_now(tmp_path):
    def read(folder, gamma):
        (folder := tmp_path / folder).mkdir(exist_ok=True)
        (folder / "own.py").write_text(f"import dd_rl\nclass Own(dd_rl.DQN):\n    gamma: float = {gamma}")
        (folder / "s.toml").write_text('steps = 1\nagent.name = "own:Own"\nenv.name = "FrozenLake"')
        return Sweep.from_file(folder / "s.toml")

    sweeps = [read("a", 0.1), read("b", 0.2), read("b", 0.3)]
    assert [sweep.setups[0].agent.gamma for sweep in sweeps] == [0.1, 0.2, 0.3]
    assert len({sweep.sources["own:Own"] for sweep in sweeps}) == 3
