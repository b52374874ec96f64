import pytest

from tests.clients.files.reading import INPUTS, read, steps


def test_rows_are_never_paired_across_an_episodes_end():
    rows, notes = read(INPUTS / "flat-arrays.csv")
    assert rows == [("0", 1, "1", "truncated"), ("7", 2, "8", ""), ("8", 4, None, "terminated")]
    assert "1 row with no known next state" in notes


@pytest.mark.parametrize("spell", [str, "s{}".format])
def test_rows_are_paired_across_the_seams_between_pieces(save, small_pieces, spell):
    path = save("obs,reward,done\n" + "".join(f"{spell(n)},{n},0\n" for n in range(20)))
    assert steps(path) == [(spell(n), n, spell(n + 1), "") for n in range(19)]


def test_each_agents_rows_are_paired_with_its_own(save, small_pieces):
    path = save("env_id,obs,reward,done\n0,a,1,0\n1,x,2,0\n1,y,3,1\n0,b,4,0\n1,z,5,1\n0,c,6,1\n")
    assert [row[::2] for row in steps(path)] == [
        ("x", "y"),
        ("y", None),
        ("a", "b"),
        ("z", None),
        ("b", "c"),
        ("c", None),
    ]


def test_a_skipped_row_is_a_next_state_only_if_its_state_is_known(save):
    path = save("obs,reward,done\n1,1,0\n2,nan,0\n3,1,0\n4,1,0\n,1,0\n6,1,1\n")
    assert steps(path, skip_bad_rows=True) == [
        ("1", 1, "2", "truncated"),
        ("3", 1, "4", "truncated"),
        ("6", 1, None, "terminated"),
    ]
