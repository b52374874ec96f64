import pytest

from tdstream import BadInput
from tests.clients.files.reading import steps


def table(*rewards, delimiter=";"):
    rows = [("state", "reward", "next_state"), *(("a", f'"{reward}"', "") for reward in rewards)]
    return "\n".join(map(delimiter.join, rows))


@pytest.mark.parametrize(
    ("cells", "rewards"),
    [
        (["0,5", "1.234", "1.234,5"], [0.5, 1234, 1234.5]),
        (["0.5", "1,234", "1,234,567.5"], [0.5, 1234, 1234567.5]),
        (["1\u00a0234,5", "−2", "1,5E-03"], [1234.5, -2, 0.0015]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["True", "0", "+.5"], [1, 0, 0.5]),
    ],
)
def test_the_columns_own_numbers_tell_its_decimal_mark(save, cells, rewards):
    assert [row[1] for row in steps(save(table(*cells)))] == rewards


@pytest.mark.parametrize(("cell", "delimiter", "by_point"), [("1,234", ",", 1234), ("1.234", ";", 1.234)])
def test_a_number_that_reads_two_ways_needs_the_decimal_mark(save, cell, delimiter, by_point):
    path = save(table("7", cell, delimiter=delimiter))
    with pytest.raises(BadInput, match=f"line 3, column 'reward': '{cell}' .* --decimal"):
        steps(path)
    assert steps(path, decimal=".")[1][1] == by_point
    assert steps(path, decimal=",")[1][1] == {1234: 1.234, 1.234: 1234}[by_point]


@pytest.mark.parametrize("delimiter", ["\t", ";"])
def test_a_decimal_mark_holds_to_the_end_of_a_large_file(save, small_pieces, delimiter):
    for between in (5, 50):
        cells = ["0,5", *["7"] * between, "1.234", *["7"] * between, "1,234"]
        rewards = [row[1] for row in steps(save(table(*cells, delimiter=delimiter)))]
        assert [reward for reward in rewards if reward != 7] == [0.5, 1234, 1.234]
        with pytest.raises(BadInput, match="'0,5' doesn't use the column's decimal mark"):
            steps(save(table("1.5", *["7"] * between, "0,5", delimiter=delimiter)))


def test_a_column_with_both_decimal_marks_is_refused(save):
    with pytest.raises(BadInput, match=r"line 3.*'1\.5' doesn't use the column's decimal mark"):
        steps(save(table("0,5", "1.5")))


@pytest.mark.parametrize(
    ("names", "cells", "end"),
    [
        ("done", "1", "terminated"),
        ("done,TimeLimit.truncated", "1,1", "truncated"),
        ("terminated,truncated", "1,1", "terminated"),
        ("terminated,done", "0,1", "truncated"),
        ("terminated,truncated", ",", ""),
    ],
)
def test_flags_tell_an_ending_from_a_time_limit(save, names, cells, end):
    assert steps(save(f"s,r,s_next,{names}\na,1,b,{cells}\n"))[0][3] == end
