import random
from datetime import datetime

import pytest

from tdstream import BadInput
from tests.clients.files.reading import CLICKS, INPUTS, read, sessions

HEADER = "session;time;event\n"


def one_session(*times):
    """Events a, b, c at these times, written last first."""
    return HEADER + "".join(
        reversed([f"u;{time};{event}\n" for time, event in zip(times, "abc", strict=False)])
    )


def test_events_in_any_row_order_come_out_by_session_and_time(save, small_pieces):
    header, *rows = (INPUTS / "clicks.csv").read_text().splitlines()
    assert sessions(INPUTS / "clicks.csv") == sessions(save("\n".join([header, *rows[::-1]]))) == CLICKS


@pytest.mark.parametrize("scale", [1, 0.001, 1e9])
def test_a_shuffled_log_comes_out_as_a_stable_sort_gives_it(save, scale):
    rng = random.Random(0)
    rows = [(f"u{rng.randrange(40)}", rng.randrange(-30, 30) * scale, f"e{n}") for n in range(2000)]
    expected = {}
    for session, _, event in sorted(rows, key=lambda row: row[1]):
        expected.setdefault(session, []).append(event)
    path = save(
        "session,time,event\n" + "".join(f"{session},{time},{event}\n" for session, time, event in rows)
    )
    assert sessions(path) == list(map(" ".join, expected.values()))


def test_ties_and_logs_without_times_keep_file_order(save):
    assert sessions(save(HEADER + "u;1;z\nv;1;x\nu;1;a\nu;0;m\n")) == ["m z a", "x"]
    assert sessions(save("case,activity\n9,z\n1,x\n9.0,a\n")) == ["z a", "x"]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%d %I:%M %p",
        "%Y-%m-%d %H:%M:%S,%f",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y %H:%M:%S",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %H:%M",
        "%b %d, %Y, %I:%M%p",
    ],
)
def test_dates_are_ordered_however_they_are_spelled(save, form):
    times = datetime(2026, 1, 31, 9), datetime(2026, 2, 1, 11), datetime(2026, 2, 1, 13)
    assert sessions(save(one_session(*(time.strftime(form) for time in times)))) == ["a b c"]


@pytest.mark.parametrize(
    "times",
    [
        ("2026-10-25T02:30:00+02:00", "2026-10-25 02:10:00 +0100", "2026-10-25 01:20:00 UTC"),
        ("31/01/2026 09:00 +0530", "31/01/2026 04:00Z", "30/01/2026 23:30 -05:00"),
        ("2026-03-01T09:00:00.09", "2026-03-01T09:00:00.100", "2026-03-01T09:00:00.100001"),
        ("2026-03-01 09:00:00", "2026-03-01 11:00:00.5+01:00", "2026-03-01 12:00:00+01:00"),
        ("2026-03-01 11:00:00 AM", "2026-03-01 12:00:00 PM", "2026-03-01 01:00:00 PM"),
        ("2026-03-01 10:00:00+01:00", "2026-03-01 09:30:00", "2026-03-01 11:00:00+01:00"),
        ("12:05 AM", "11:00 AM", "12:00 PM"),
        ("9", "10", "100"),
        ("46082,4", "46082,45", "46083"),
        ("1772355600000000001", "1772355600000000002", "1772355600000000003"),
        ("9:05", "10:00:30", "1:00 PM"),
        ("01/03/2026 09:00", "01/03/2026 10:00", "02/03/2026 08:00"),
    ],
)
def test_times_are_compared_as_times_and_not_as_text(save, times):
    assert sessions(save(one_session(*times))) == ["a b c"]


def test_dates_whose_order_hangs_on_day_or_month_need_the_format(save):
    path = save(one_session("02/01/2026", "01/02/2026"))
    with pytest.raises(BadInput, match=r"day or the month first.*--time-format"):
        read(path)
    assert sessions(path, time_format="%d/%m/%Y") == ["a b"]
    assert sessions(path, time_format="%m/%d/%Y") == ["b a"]


@pytest.mark.parametrize(
    ("form", "times"),
    [
        ("%y%m%d %H", ("260301 09", "260301 10")),
        ("%d|%m|%Y %H:%M:%S.%f", ("01|03|2026 09:00:00.25", "01|03|2026 09:00:00.3")),
        ("%d|%m|%Y %H:%M:%S,%f", ("01|03|2026 09:00:00,25", "01|03|2026 09:00:00,3")),
        ("%d/%b/%Y:%H:%M:%S %z", ("01/Mar/2026:09:00:00 +0100", "01/Mar/2026:08:30:00 Z")),
    ],
)
def test_a_time_format_means_what_it_does_in_python(save, form, times):
    assert datetime.strptime(times[0], form) < datetime.strptime(times[1], form)
    assert sessions(save(one_session(*times)), time_format=form) == ["a b"]


def test_a_time_format_with_a_zones_name_is_refused(save):
    with pytest.raises(BadInput, match="%Z is not read"):
        read(save(one_session("09:00 CEST", "08:30 CET")), time_format="%H:%M %Z")


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("13/01/2026", "01/13/2026"), "day first and others the month"),
        (("2026-03-01", "noon", "2026-03-01"), "line 3, column 'time': 'noon' is no time"),
        (("2026-03-01 09:00:00 EST", "2026-03-01"), "line 3, column 'time'"),
        (("26-03-02", "26-04-01"), "line 2, column 'time'.*--time-format"),
        (("26/03/31", "26/04/01"), "line 2, column 'time'.*--time-format"),
        (("2026-03-01", "09:00"), "dates and times of day"),
    ],
)
def test_times_that_cannot_be_ordered_are_refused(save, times, message):
    with pytest.raises(BadInput, match=message):
        read(save(one_session(*times)))


def test_files_given_together_are_one_log_and_a_copy_counts_once(save):
    march, april = (
        HEADER + "7;2026-03-31 23:59;home\n",
        HEADER + "7;2026-04-01 00:01;cart\nx;2026-04-02;home\n",
    )
    paths = save(april), save(april), save(march)
    assert sessions(*paths) == ["home cart", "home"]
    assert "counts once" in read(*paths)[1]


def test_open_ends_truncates_each_session():
    assert sessions(INPUTS / "clicks.csv", open_ends=True) == [f"{session} ..." for session in CLICKS]


def test_a_skipped_event_cuts_its_session(save, small_pieces):
    path = save("session,time,event,reward\nu,1,a,\nu,2,b,\nu,3,,\nu,4,c,\nu,5,d,oops\nu,6,e,\n,7,x,\n")
    assert sessions(path, skip_bad_rows=True) == ["a b ...", "c d ...", "e"]


def test_episodes_that_agents_number_for_themselves_stay_apart(save):
    assert sessions(save("agent,episode,state\n1,1,a\n2,1,x\n1,1,b\n")) == ["a b", "x"]


def test_events_and_transitions_are_not_fed_together():
    with pytest.raises(BadInput, match="feed them apart"):
        read(INPUTS / "clicks.csv", INPUTS / "clean.csv")


@pytest.mark.parametrize("label", ["u{}", " u {}", "{}.0"])
def test_a_session_whose_events_lie_far_apart_is_still_one(save, label):
    rows = [f"{label.format(n)},{time},{page}" for time, page in ((2, "b"), (1, "a")) for n in range(20_000)]
    assert sessions(save("\n".join(["session,time,event", *rows]))) == ["a b"] * 20_000
