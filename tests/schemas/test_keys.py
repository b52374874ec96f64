import enum

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdstream import BadInput, state_key
from tdstream_schemas.batch import key_column


class Colour(enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("1", [1, 1.0, True, np.int64(1), np.float32(1), np.True_, np.array(1), "1"]),
        ("0", [0, -0.0, False]),
        ("[11,6,0]", [(11, 6, False), [11, 6, 0], np.array([11.0, 6.0, 0.0]), (np.int8(11), 6.0, np.False_)]),
        ('{"a":[1],"b":"x"}', [{"b": "x", "a": (1,)}, {"a": [1.0], "b": "x"}]),
        ("01", ["01"]),
        ("1.10", ["1.10"]),
        ("red", [Colour.RED, np.str_("red")]),
        ("18446744073709551616", [2**64, 2.0**64]),
    ],
)
def test_equal_values_have_one_key(key, values):
    assert {state_key(value) for value in values} == {key}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "missing"),
        ([float("inf")], "not a finite number"),
        (b"x", "is a bytes"),
        ("x" * 4097, "longer than 4,096"),
        (np.zeros((210, 160, 3)), "longer than 4,096"),
        ("\ud800", "not valid Unicode"),
    ],
    ids=range(6),
)
def test_what_cannot_be_a_key_is_refused_with_its_cause(value, cause):
    with pytest.raises(BadInput, match=cause):
        state_key(value)


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(BadInput, match="nested"):
        state_key(loop)


scalars = (
    st.integers() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=3)
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(scalars | st.lists(scalars, max_size=2) | st.tuples(scalars), min_size=1, max_size=6))
def test_a_column_has_the_keys_of_its_values(values):
    codes, keys = key_column("state", values).spelled()
    assert [keys[code] for code in codes] == [state_key(value) for value in values]


@pytest.mark.parametrize(
    "array",
    [
        np.array([3, -128, 127], np.int8),
        np.array([2**63 + 1, 5], np.uint64),
        np.array([-(2**63), 2**63 - 1]),
        np.array([2.0**63, 1.0]),
        np.array([0.5, 2.0], np.float32),
        np.array([[1.0, 0.0], [2.0, 1.5]]),
        np.array(["a", "01"]),
        np.array([True, False]),
    ],
    ids=str,
)
def test_an_array_has_the_keys_of_its_rows(array):
    codes, keys = key_column("state", array).spelled()
    assert [keys[code] for code in codes] == [state_key(row) for row in array]
