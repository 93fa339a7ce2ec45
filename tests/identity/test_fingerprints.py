"""A fingerprint changes with all that the user's code reaches, and with nothing else."""

import importlib
import linecache
import os
import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dd_rl.identity.fingerprints import changes, fingerprint
from tests.helpers import ROOT

IMPORTS = """
import argparse, collections, dataclasses, enum, functools, logging, os, pathlib, threading, types
import jax, jax.numpy as jnp, numpy as np, optax, pydantic
from flax import linen, struct
"""
# A script, and what its method returns. That reaches the number USED, and not the number SPARE.
SCRIPTS = {
    "argparse": ("args = argparse.Namespace(cost=USED, size=SPARE)", "args.cost * x.size"),
    "argparse, passed on": (
        "args = argparse.Namespace(cost=USED, seeds=SPARE)\ndef cost(given): return given.cost",
        "cost(args)",
    ),
    "argparse, as a dict": ("args = argparse.Namespace(cost=USED)", "sum(vars(args).values())"),
    "a computed attribute": ("args = types.SimpleNamespace(cost_1=USED)", "getattr(args, f'cost_{x}')"),
    "getattr": ("args = types.SimpleNamespace(cost=USED, seeds=SPARE)", "getattr(args, 'cost', 0)"),
    "a dict": ("C = {'env': {'cost': USED, 'a': SPARE}, 'seeds': SPARE}", "C['env']['cost']"),
    "a dict's get": ("C = {'cost': USED, 'seeds': SPARE}", "C.get('cost', 0)"),
    "a whole dict": ("C = {'cost': USED}", "C[x]"),
    "either of two": ("a, b = (types.SimpleNamespace(cost=c) for c in (USED, 1))", "(a if x else b).cost"),
    "a config class": ("class C:\n cost = USED\n seeds = SPARE", "C.cost"),
    "a config class's object": ("class C:\n cost = USED\n seeds = SPARE", "C().cost"),
    "a dataclass": (
        "@dataclasses.dataclass(slots=True)\nclass C:\n cost: float = 0\n seeds: int = SPARE\n"
        " def twice(self): return 2 * self.cost\nc = C(USED)",
        "c.twice()",
    ),
    "a default factory": (
        "@dataclasses.dataclass\nclass C:\n cost: list = dataclasses.field(default_factory=lambda: [USED])",
        "C().cost",
    ),
    "flax's dataclass": ("@struct.dataclass\nclass C:\n cost: float = USED", "C()"),
    "a flax module": (
        "class N(linen.Module):\n width: int\n @linen.compact\n def __call__(self, x): return x\nn = N(USED)",
        "n.apply({}, x)",
    ),
    "a flax module's code": (
        "class N(linen.Module):\n @linen.compact\n def __call__(self, x): return x + USED",
        "N().apply({}, x)",
    ),
    "pydantic": ("class C(pydantic.BaseModel):\n cost: float = USED\n seeds: int = SPARE", "C().cost"),
    "pydantic's private": ("class C(pydantic.BaseModel):\n _cost = pydantic.PrivateAttr(USED)", "C()._cost"),
    "a named tuple": ("c = collections.namedtuple('C', 'cost')(USED)", "jax.tree.leaves(c)"),
    "an enum": ("class E(enum.Enum):\n A = USED", "E.A.value"),
    "a closure": ("def make(cost, seeds): return lambda: cost\nf = make(USED, SPARE)", "f()"),
    "two closures": ("def make(cost): return lambda: cost\nfs = [make(1), make(USED)]", "[f() for f in fs]"),
    "a default": ("def f(x, cost=USED): return cost", "f(x)"),
    "a partial": ("f = functools.partial(pow, exp=USED)", "f(x)"),
    "jit": ("@jax.jit\ndef f(x): return x * USED\n@jax.jit\ndef g(x): return SPARE", "f(x)"),
    "vmap's axis": ("def g(x): return x\nf = jax.vmap(g, in_axes=USED)", "f(x)"),
    "jit of a partial": ("f = jax.jit(functools.partial(jnp.clip, max=USED))", "f(x)"),
    "a custom gradient": (
        "@jax.custom_jvp\ndef f(x): return x\n@f.defjvp\ndef g(a, b): return a[0], USED * b[0]",
        "f(x)",
    ),
    "a cached function": ("@functools.cache\ndef f(): return USED", "f()"),
    "a decorator": (
        "def scaled(f):\n @functools.wraps(f)\n def g(): return f() * USED\n return g\n"
        "@scaled\ndef f(): return 1",
        "f()",
    ),
    "a library's closure": ("f = optax.linear_schedule(USED, 0, 10)", "f(x)"),
    "a library's function": ("f = {3: jax.nn.relu, 4: jnp.tanh}[USED]", "f(x)"),
    "a random generator": ("random = np.random.default_rng(USED)", "random.normal()"),
    "a random key": ("key = jax.random.key(USED)", "key"),
    "one number of many": ("table = np.zeros(5000); table[2500] = USED", "table[x]"),
    "one object of many": (
        "cs = [types.SimpleNamespace(cost=USED * (i == 70), seeds=SPARE) for i in range(99)]",
        "cs[x].cost",
    ),
    "a cycle": ("ring = [USED]; ring.append(ring)", "ring"),
    "recursion": ("def f(x): return g(x)\ndef g(x): return f(x - 1) if x else USED", "f(x)"),
    "a method of a base": (
        "class B:\n def cost(self): return USED\n def draw(self): return SPARE\nclass C(B): pass",
        "C().cost()",
    ),
    "a variable at import": ("os.environ['COST'] = 'USED'; cost = float(os.environ['COST'])", "cost"),
    "a variable in a method": ("os.environ.update(COST='USED', SEEDS='SPARE')", "os.environ['COST']"),
    "a variable in a helper": (
        "os.environ['COST'] = 'USED'\ndef option(name): return os.getenv(name, 0)",
        "option('COST')",
    ),
    "a file in a method": (
        "np.save(pathlib.Path(__file__).parent / 'costs.npy', [USED])",
        "np.load(pathlib.Path(__file__).parent / 'costs.npy')",
    ),
    "a file in a folder": (
        "(DATA := pathlib.Path(__file__).parent / 'data').mkdir(); np.save(DATA / 'costs.npy', [USED])",
        "np.load(f'{DATA}/costs.npy')",
    ),
    "a global with the root's name": ("env = USED", "env"),
    "a setter": ("def choose(x):\n global cost\n cost = x\nchoose(USED)", "cost, choose"),
    "a method named add": ("class C:\n def add(self): return USED\nc = C()", "c.add()"),
    "an override on an object": (
        "class C(dict):\n cost = 3\nc = C()\nif USED > 3: c.cost = 4",
        "[c][0].cost",
    ),
    "an override in a class": ("class B:\n cost = 3\nclass C(B):\n if USED > 3: cost = 4", "C().cost"),
    "plumbing": ("lock, log, cost = threading.Lock(), logging.getLogger('a'), USED", "lock, log, cost"),
    "a cache": ("seen, cost = {1: SPARE}, USED\ndef f(x):\n seen[x] = cost\n return seen[x]", "f(x)"),
}


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Run a script from a new folder, and give the fingerprint of its class `Mine`."""
    monkeypatch.setenv("COST", "")
    monkeypatch.setenv("SEEDS", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(script, **modules):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        for name, text in {**modules, "script": script}.items():
            (folder / f"{name}.py").write_text(dedent(text))
        sys.path.insert(0, str(folder))
        try:
            return fingerprint({"env": importlib.import_module("script").Mine}).entries
        finally:
            sys.path.remove(str(folder))
            for name in ("script", *modules):
                sys.modules.pop(name, None)

    return run


def script(name, used=3, spare=1):
    start, result = SCRIPTS[name]
    text = f"{IMPORTS}{start}\nclass Mine:\n def step(self, x):\n  return {result}\n"
    return text.replace("USED", str(used)).replace("SPARE", str(spare))


@pytest.mark.parametrize("name", SCRIPTS)
def test_what_the_code_reaches_counts_and_nothing_else(entries, name):
    first = entries(script(name))
    assert changes(first, entries(script(name, used=4)))
    assert first == entries("# A remark, which moves every line.\n\n" + script(name, spare=2))


def test_the_changes_are_named(entries):
    first, text = entries(script("argparse")), script("argparse", used=0.5)
    assert changes(first, entries(text)) == ["script.args.cost was 3 and is now 0.5"]
    edited = script("argparse").replace("* x.size", "/ x.size")
    assert changes(first, entries(edited)) == ["the code of script.Mine.step differs"]
    added = script("argparse") + " def is_terminal(self): return True\n"
    assert changes(first, entries(added)) == ["the code of class script.Mine differs"]


@pytest.mark.parametrize(
    "use",
    [
        "import helper\nclass Mine:\n def step(self): return helper.cost()",
        "from helper import cost as c\nclass Mine:\n def step(self): return c()",
        "import helper\nclass Mine:\n def step(self, module=helper): return module.cost()",
        "class Mine:\n def step(self):\n  import helper\n  return helper.cost()",
        "class Mine:\n def step(self):\n  from helper import cost\n  return cost()",
    ],
)
def test_helpers_in_other_modules_count(entries, use):
    helper = "SCALE = 2\ndef cost(): return SCALE + 1\ndef plot(): return 7"
    first = entries(use, helper=helper)
    assert first == entries(use, helper=helper.replace("7", "8"))
    for old, new in [("2", "3"), ("+", "-")]:
        assert changes(first, entries(use, helper=helper.replace(old, new)))


def test_remarks_annotations_layout_and_local_names_do_not_count(entries):
    plain = """
        class Mine:
            def reset(self): return 0
            def step(self, x):
                y = [each + 1 for each in x]
                return y
    """
    dressed = '''
        class Mine:
            """Mine."""
            def render(self): return "new"
            def step(self, x: list) -> list:
                """Count on."""
                result: list = [
                    (number + 1)  # one more
                    for number in x
                ]
                return result
            def reset(self):
                return 0
    '''
    assert entries(plain) == entries(dressed)


def test_code_without_a_source_is_known_by_its_bytecode():
    def typed(text):
        namespace = {"__name__": "__main__"}
        exec(text, namespace)
        return fingerprint({"env": namespace["step"]}).entries

    text = "def step(x):\n if x:\n  x += 1\n x *= 2\n return x"
    assert typed(text) == typed("\n" + text.replace("\n if", '\n "Remark."\n if'))
    assert changes(typed(text), typed(text.replace(" x *=", "  x *=")))


def test_what_counts_is_the_code_that_was_imported(entries, tmp_path):
    text = "class Mine:\n def step(self): return 51\n"
    editing = f"{text}import pathlib\npathlib.Path(__file__).write_text({text.replace('51', '52')!r})"
    assert changes(entries(editing), entries(text.replace("51", "52")))


def test_an_upgraded_library_does_not_count_but_its_objects_attributes_do(entries, tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(site)

    def installed(code, size):
        (site / "arcade.py").write_text(code)
        sys.modules.pop("arcade", None)
        return entries(
            f"import arcade\ngame = arcade.Game({size})\n"
            "class Mine(arcade.Game):\n def step(self): return game.play(), arcade.score(arcade.BONUS)"
        )

    old = "BONUS = 1\ndef score(x): return x\nclass Game:\n def __init__(self, n): self.size = n"
    new = old.replace("1", "2").replace("return x", "return +x") + "; self.added = 0"
    assert changes(installed(old, 5), installed(new, 5)) == []
    assert changes(installed(old, 5), installed(new, 6)) == ["script.game.size was 5 and is now 6"]


def test_another_process_gives_the_same(tmp_path):
    (tmp_path / "script.py").write_text(
        dedent("""
            import functools, json
            from dd_rl.identity.fingerprints import fingerprint
            class Tile: pass
            NAMES = {"lava", "ice", "goal", "wall"}
            TILES = {name: Tile() for name in NAMES}
            SHARED = dict.fromkeys(NAMES, [object(), functools.partial(lambda a: a, 1)])
            def step(x): return x in {"a", "b", "c"}, NAMES, TILES, SHARED
            print(json.dumps(fingerprint({"env": step}).entries, sort_keys=True))
        """)
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, tmp_path / "script.py"],
            env={**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": str(ROOT)},
        )
        for seed in "12"
    }
    assert len(outputs) == 1


expressions = st.recursive(
    st.sampled_from(["x", "1", "1.0", "True", "'1'", "None", "(1,)", "[1]"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "<", "and"]), inner)
        | st.builds("f({}, k={})".format, inner, inner)
    ),
    max_leaves=3,
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(expressions, expressions, st.integers(0, 3))
def test_two_notebook_cells_agree_exactly_if_their_code_does(first, second, blank_lines):
    def cell(expression, before=""):
        text = f"{before}def step(x):\n    return {expression}\n"
        name, namespace = f"<cell {hash(text)}>", {"__name__": "__main__"}
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
        exec(compile(text, name, "exec"), namespace)
        return fingerprint({"env": namespace["step"]}).entries

    assert bool(changes(cell(first), cell(second, "\n" * blank_lines))) == (first != second)


def test_large_arrays_of_one_shape_differ_by_their_type():
    first, second = (fingerprint({"a": np.zeros(9, kind)}).entries for kind in ("int32", "float32"))
    assert changes(first, second) == ["a differs"]
