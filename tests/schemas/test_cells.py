import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdstream_schemas.cells import cell_key
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
words = st.text(st.characters(codec="utf-8", exclude_categories=["M"]), max_size=4).filter(
    lambda text: unicodedata.is_normalized("NFC", text)
)
numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans()


def containers(inner):
    return st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(words, inner, max_size=3)


@pytest.mark.parametrize(
    ("cell", "key"),
    [
        (" 2.0 ", "2"),
        ("-0.0", "0"),
        ("TRUE", "1"),
        ("1e+05", "100000"),
        ("5.000000000000000000e-01", "0.5"),
        ("(np.int64(2), np.True_)", "[2,1]"),
        ("[[1. 0.]\n [0. 1.]]", "[[1,0],[0,1]]"),
        ("array([1, 0], dtype=int8)", "[1,0]"),
        ("tensor([1., 0.], device='cuda:0')", "[1,0]"),
        ("{'y': 2, 'x': (None,)}", '{"x":[null],"y":2}'),
        ('["a\\/b"]', '["a/b"]'),
        ("e\u0301", "\u00e9"),
    ],
)
def test_a_printed_value_has_the_key_of_the_value(cell, key):
    assert cell_key(cell) == key


@pytest.mark.parametrize(
    "text",
    [
        *("01", "1.10", "12e3", "None", "(not set)", "(0, 1]", "[...]", "[1] [2]", "[007]", "[10:30]"),
        *("{1, 2}", "{1: : }", "[truefalse]", "np.log(2)", "['\\d']", "[" + "1" * 4000 + "x]"),
    ],
    ids=lambda text: text[:12],
)
def test_text_that_no_program_prints_for_a_value_stays_as_it_is(text):
    assert cell_key(text) == text


@pytest.mark.parametrize(
    ("cell", "cause"),
    [(str(np.arange(2000)), "shortened"), ("[nan  1.]", "not a finite"), ("[" * 99 + "]" * 99, "nested")],
    ids=["shortened", "nan", "nested"],
)
def test_a_value_that_has_no_key_is_refused(cell, cause):
    with pytest.raises(BadInput, match=cause):
        cell_key(cell)


@quick
@given(numbers | containers(st.recursive(numbers | words | st.none(), containers, max_leaves=5)))
def test_any_value_printed_by_python_or_json_or_as_a_key_reads_back(value):
    key = state_key(value)
    assert cell_key(repr(value)) == cell_key(json.dumps(value)) == cell_key(key) == key


@quick
@given(
    st.lists(st.sampled_from([*"[](){}:, '\"\\1.-e", "...", "np.", "array(", "True", "None", "nan"])).map(
        "".join
    )
)
def test_any_text_has_a_key_that_reads_as_itself_or_is_refused(text):
    try:
        key = cell_key(text)
    except BadInput:
        return
    assert cell_key(key) == key
