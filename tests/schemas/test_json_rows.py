import json

import pytest

from tdstream_schemas.batch import TERMINATED, TRUNCATED
from tdstream_schemas.errors import BadInput
from tdstream_schemas.json_rows import batch_of, joined, read_json

USUAL = [{"state": n, "reward": 0.5, "next_state": n + 1} for n in range(1000)]


def read(*messages, agent=None):
    return batch_of(joined([read_json(json.dumps(message).encode(), agent) for message in messages]), False)


def last(column):
    codes, keys = column.spelled()
    return keys[codes[-1]]


def test_fields_and_spellings_that_first_appear_late_in_a_long_array_count():
    late = {"s": "x", "r": 2, "a": "up", "s_next": "y", "done": True, "episode": 7, "agent": "b", "note": 1}
    batch = read([*USUAL, late], agent="a")
    assert [last(column) for column in (batch.state, batch.action, batch.episode, batch.agent)] == [
        "x",
        "up",
        "7",
        "b",
    ]
    assert (batch.reward[-1], batch.flags[-1], batch.flags[:-1].any()) == (2, TERMINATED, False)
    assert batch.agent.keys[batch.agent.codes[0]] == "a"


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ({"reward": float("nan")}, r"reward\[1000\] must be a finite"),
        ({"reward": None}, r"reward\[1000\] is missing"),
        ({"terminated": "soon"}, r"terminated\[1000\] must be true or false"),
    ],
)
def test_a_bad_row_late_in_a_long_array_is_named(late, message):
    with pytest.raises(BadInput, match=message):
        read([*USUAL, USUAL[0] | late])


def test_messages_with_different_fields_join_row_for_row():
    batch = read(USUAL[:2], [], USUAL[2] | {"truncated": True, "action": "up"}, USUAL)
    assert batch.state.codes.tolist() == [0, 1, 2, *range(1000)]
    assert batch.flags.tolist() == [0, 0, TRUNCATED] + [0] * 1000
    assert (~batch.action.missing()).nonzero()[0].tolist() == [2]
