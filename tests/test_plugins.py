from dd_rl.plugins import source_digests

CELL = """
SCALE = 2
def helper(x):
    return x + 1
class Mine:
    def act(self, x):
        return [helper(each) * SCALE for each in x]
unrelated = 5
"""


def digest(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return source_digests(namespace["Mine"])


def test_a_notebook_class_is_known_by_the_code_that_it_uses():
    assert digest(CELL) == digest("\n\n" + CELL.replace("unrelated = 5", "unrelated = 6"))
    for old, new in [("SCALE = 2", "SCALE = 3"), ("x + 1", "x - 1"), ("* SCALE", "/ SCALE")]:
        assert digest(CELL) != digest(CELL.replace(old, new))
