from tests.clients.files.reading import read

HEADER = "episode,state,reward,next_state,terminated\n"


def ends(path, **options):
    rows, notes = read(path, **options)
    return [row[3] for row in rows], notes


def test_an_episode_that_the_next_one_follows_is_truncated_and_the_last_stays_open(save, small_pieces):
    flags, notes = ends(save(HEADER + "1,a,0,b,0\n1,b,0,c,0\n2,a,0,,1\n3,a,0,b,0\n"))
    assert flags == ["", "truncated", "terminated", ""]
    assert "1 episode stopped with no flag" in notes and "1 episode unfinished" in notes


def test_unfinished_episodes_that_interleave_all_stay_open(save):
    flags, notes = ends(save(HEADER + "1,a,0,b,0\n2,a,0,b,0\n3,a,0,,1\n1,b,0,c,0\n"))
    assert flags == ["", "", "terminated", ""]
    assert "2 episodes unfinished" in notes


def test_in_a_log_that_flags_no_end_every_episode_stops_at_its_last_row(save):
    path = save("episode,s,r,s_next\n1,a,0,b\n2,a,0,b\n1,b,0,c\n")
    assert ends(path)[0] == ["", "truncated", "truncated"]


def test_without_a_flag_column_a_missing_next_state_ends_the_episode(save):
    assert ends(save("s,r,s_next\na,0,b\nb,1,\n")) == (["", "terminated"], "")


def test_a_skipped_row_cuts_its_own_trajectory_even_where_the_states_line_up(save, small_pieces):
    path = save(HEADER + "1,a,1,a,0\n2,x,1,y,0\n" + "3,z,0,,1\n" * 6 + "1,a,oops,a,0\n1,a,1,,1\n2,y,1,,1\n")
    flags, notes = ends(path, skip_bad_rows=True)
    assert flags == ["truncated", ""] + ["terminated"] * 8
    assert "skipped 1 bad row, first line 10, column 'reward'" in notes
