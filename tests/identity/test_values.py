import json

import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dd_rl.identity import identity, plain

seeded = settings(max_examples=200, derandomize=True, database=None, deadline=None)
data = st.recursive(
    st.sampled_from([True, False, 0, 1, 0.0, 1.0, 0.1, float("nan"), float("inf"), "1", "True", "nan", None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=2,
)


@seeded
@given(data, data)
def test_values_are_identical_exactly_if_their_json_is(first, second):
    texts = [json.dumps(each, sort_keys=True) for each in (first, second)]
    assert (identity(first) == identity(second)) == (texts[0] == texts[1])
    assert identity(json.loads(json.dumps(plain(first)))) == identity(first)


@seeded
@given(st.integers(0, 2999), st.sampled_from(["float32", "float64", "int32", "bool"]))
def test_large_arrays_that_differ_in_one_place_differ(place, kind):
    first = np.zeros((50, 60), kind)
    second = first.copy()
    assert identity(first) == identity(np.asfortranarray(second))
    second.flat[place] = 1
    assert identity(first) != identity(second)
    assert plain(first) != plain(second)


def test_an_object_equals_only_itself_and_is_written_as_its_name():
    first, second = (lambda: 0 for _ in range(2))
    assert identity([first]) == identity((first,)) != identity([second])
    assert plain({"a": (np.int32(1), jnp.ones(1), {2, 1}, len)}) == {
        "a": [1, [1.0], [1, 2], "<builtins:len>"]
    }
