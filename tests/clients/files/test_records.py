import json

import pandas as pd
import pytest

from tdstream import BadInput
from tests.clients.files.reading import CLEAN, INPUTS, read, steps

RECORDS = [
    {"state": 1, "reward": 0.5, "next_state": 2.0},
    {"reward": "1.5", "state": 2, "terminated": True},
    {"state": True, "reward": 0, "next_state": "2", "terminated": None},
    {"state": 2, "reward": 3, "next_state": None, "terminated": True, "info": {"reward": 9}},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FRAME = pd.read_csv(INPUTS / "clean.csv")
SAVED = {
    "lines": LINES,
    "windows and blank lines": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "envelope": json.dumps({"producer": "p", "transitions": RECORDS}),
    "columns with NaN": json.dumps(FRAME.to_dict("list")),
    "pandas": FRAME.to_json(),
    "pandas table": FRAME.to_json(orient="table"),
}


@pytest.mark.parametrize("how", SAVED)
def test_records_read_the_same_however_they_were_saved(save, how):
    assert steps(save(SAVED[how])) == CLEAN


def test_a_field_that_first_appears_late_counts(save, small_pieces):
    late = '{"state": 1, "reward": 0, "next_state": 2, "truncated": true}\n'
    assert steps(save(LINES + late)) == [*CLEAN, ("1", 0, "2", "truncated")]


def test_thousands_of_lines_read_alike_whether_or_not_their_neighbours_are_odd(save):
    odd = '{"state": 1, "reward": 0, "next_state": 2, "truncated": true, "a\\"b": NaN}\n\n'
    path = save(LINES * 600 + odd + LINES * 600)
    assert steps(path) == [*CLEAN * 600, ("1", 0, "2", "truncated"), *CLEAN * 600]
    with pytest.raises(BadInput, match="line 2401, column 'reward': is missing"):
        read(save(LINES * 600 + '{"state": 1, "terminated": true}'))


def test_strings_stay_strings_and_values_become_keys(save):
    states = ["(1, 0)", " 2.0", [1.0, False], {"y": 1, "x": "é"}, 2**70, 0.1]
    path = save("".join(json.dumps({"s": state, "r": 0, "done": 1}) + "\n" for state in states))
    assert [row[0] for row in steps(path)] == [
        "(1, 0)",
        " 2.0",
        "[1,0]",
        '{"x":"é","y":1}',
        str(2**70),
        "0.1",
    ]


def test_a_string_that_spells_a_whole_number_as_a_float_is_pointed_out(save):
    rows, notes = read(save(LINES.replace("2.0", '"2.0"')))
    assert rows[0][2] == "2.0" and "'2.0' is a string, so it is another state than the number 2" in notes


def test_a_role_may_first_appear_after_thousands_of_other_names(save):
    records = [{"s": 1, "r": 0, "s_next": 1, f"tag{number}": 1} for number in range(3000)]
    records.append({"s": 1, "r": 0, "s_next": 1, "Timeouts": True, "who": "x"})
    path = save("\n".join(map(json.dumps, records)))
    assert [row[3] for row in steps(path, columns={"agent": "who"})[-2:]] == ["", "truncated"]


def test_field_names_are_never_paths(save):
    path = save(json.dumps({"a/b~'\"$.*": "x", "r": 1, "done": 1}))
    assert steps(path, columns={"state": "a/b~'\"$.*"}) == [("x", 1, None, "terminated")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINES + '\n{"state": 1, "rew', "line 6 is not a JSON object"),
        (LINES + '{"state": 1, "reward": NaN, "terminated": true}', "line 5, column 'reward': 'NaN'"),
        (LINES + '{"state": [NaN], "reward": 1, "terminated": true}', "line 5, column 'state'.*not a finite"),
        (LINES + '{"state": 1, "Reward": 1}', "'reward', 'Reward' could each be"),
        (json.dumps([*RECORDS, 7]), "record 5 is not a JSON object"),
        (json.dumps(RECORDS)[:-1], "cut short"),
        ('{"obs": [1, 2, 3], "rewards": [1, 1], "dones": [0, 1]}', "different lengths: obs 3, rewards 2"),
    ],
)
def test_a_bad_record_is_named_with_its_cause(save, text, message):
    with pytest.raises(BadInput, match=message):
        read(save(text))
