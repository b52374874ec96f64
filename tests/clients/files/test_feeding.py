import gzip

import pandas as pd
import pytest

import tdstream
from tdstream import BadInput, Client, Conflict, NotFound, Unavailable
from tdstream.files import deliveries
from tests.clients.files.reading import HEADER, INPUTS, values

CLICKS = INPUTS / "clicks.csv"
FUNNEL = pytest.approx({"home": 1 / 3, "cart": 0.5, "purchase": 1})


@pytest.fixture
def feed(service, name):
    return lambda *paths, **options: tdstream.feed(name, *paths, url=service.url, **options)


def walk(rows, reward=1):
    """Episodes of five steps."""
    return HEADER + "".join(f"{n % 5},{reward * n},{n % 5 + 1},{n % 5 == 4}\n" for n in range(rows))


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        *(
            (file, {"1": 2.5, "2": 2.25})
            for file in ("clean.csv", "pandas.csv", "spreadsheet.csv", "short-names.tsv")
        ),
        ("tuples.csv", {"[1,0]": 2.5, "[2,1]": 2.25}),
        ("flat-arrays.csv", {"0": 1, "7": 6, "8": 4}),
    ],
)
def test_files_as_people_save_them_give_the_right_values(feed, client, name, file, expected):
    feed(INPUTS / file, gamma=1)
    assert values(client, name) == pytest.approx(expected)
    assert client.stream(name)["cuts"] == 0


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("nan-reward.csv", "line 3, column 'reward': 'NaN' must be a finite"),
        ("shortened-array.csv", "line 2, column 'state': .* shortened"),
    ],
)
def test_one_bad_row_keeps_every_file_out(feed, client, name, file, message):
    with pytest.raises(BadInput, match=f"{file}: {message}"):
        feed(INPUTS / "clean.csv", INPUTS / file)
    with pytest.raises(NotFound):
        client.stream(name)


def test_a_goal_gives_the_chance_of_reaching_it(feed, client, name):
    feed(CLICKS, goal="purchase")
    assert values(client, name) == FUNNEL
    assert client.value(name, "home") == pytest.approx(1 / 3)


def test_the_rest_of_a_session_after_its_goal_is_passed_over(feed, client, name):
    feed(CLICKS, goal=["cart"], rewards={"home": -0.5})
    assert values(client, name) == pytest.approx({"home": 2 / 3 - 0.5, "cart": 1})


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        (CLICKS, {}, "every value would be 0"),
        (CLICKS, {"goal": ["Purchased"]}, "no event is 'Purchased'; did you mean 'purchase'"),
        (INPUTS / "clean.csv", {"goal": [2]}, "for event logs"),
    ],
)
def test_a_goal_that_cannot_work_is_refused_before_the_stream_is_made(
    feed, client, name, file, options, message
):
    with pytest.raises(BadInput, match=message):
        feed(file, **options)
    with pytest.raises(NotFound):
        client.stream(name)


def test_the_same_rows_again_add_nothing_in_any_format(feed, client, name, save, tmp_path):
    clean = INPUTS / "clean.csv"
    pd.read_csv(clean).to_parquet(tmp_path / "log.parquet")
    assert feed(clean, clean).added == 4
    for path in (
        save(gzip.compress(clean.read_bytes())),
        INPUTS / "spreadsheet.csv",
        tmp_path / "log.parquet",
    ):
        fed = feed(path)
        assert (fed.added, fed.already) == (0, 4)
        assert "nothing new" in fed.report[-1]
    assert client.stream(name)["transitions"] == 4


@pytest.mark.parametrize("flat", [False, True])
def test_a_log_that_grows_in_mid_episode_gives_the_values_of_the_whole(
    feed, client, name, save, service, flat
):
    columns = {"next_state": ""} if flat else {}
    added = [feed(save(walk(rows), "log.csv"), columns=columns).added for rows in (7, 23, 40)]
    tdstream.feed(f"{name}-whole", save(walk(40)), url=service.url)
    assert added == ([6, 16, 18] if flat else [7, 16, 17])
    for learner in ("mc", "td_lambda"):
        assert values(client, name, learner) == pytest.approx(values(client, f"{name}-whole", learner))


@pytest.mark.parametrize(("file", "options"), [(INPUTS / "clean.csv", {}), (CLICKS, {"goal": "purchase"})])
@pytest.mark.parametrize("committed", [False, True])
def test_an_interrupted_feed_resumes(feed, client, name, monkeypatch, file, options, committed):
    post, posts = Client.post_batch, iter(range(100))

    def failing(*arguments, **named):
        fails = next(posts) == 1
        if committed or not fails:
            post(*arguments, **named)
        if fails:
            raise Unavailable("no reply")

    monkeypatch.setattr(deliveries, "FRAME_STEPS", 1)
    monkeypatch.setattr(Client, "post_batch", failing)
    with pytest.raises(Unavailable, match="The same command goes on"):
        feed(file, gamma=1, **options)
    assert feed(file).already == 1 + committed
    assert values(client, name) == (FUNNEL if options else {"1": 2.5, "2": 2.25})
    assert client.stream(name)["transitions"] == (6 if options else 4)


def test_two_feeds_of_one_file_at_once_count_it_once(feed, client, name):
    def meanwhile(line):
        if "no known next state" in line:  # said once the feed has read the bookmarks
            feed(INPUTS / "flat-arrays.csv")

    with pytest.raises(Conflict):
        feed(INPUTS / "flat-arrays.csv", say=meanwhile)
    assert client.stream(name)["transitions"] == 3


def test_an_edited_or_shortened_log_is_not_counted_again_unasked(feed, client, name, save):
    feed(save(walk(100)))
    edited = save(walk(100).replace("0,90,", "0,-1,"))
    for path in (edited, save(walk(80))):
        with pytest.raises(Conflict, match=r"were fed before.*--new-episodes"):
            feed(path)
    assert feed(edited, new_sessions=True).added == 100
    assert feed(save(walk(100, reward=2))).added == 100  # one first row in common is a coincidence


def test_episodes_of_different_logs_never_join(feed, client, name, save):
    feed(save(HEADER + "a,1,b,false\n"), save(HEADER + "b,5,,true\n"), gamma=1)
    assert values(client, name) == {"a": None, "b": 5}


def test_a_further_event_log_needs_the_users_word(feed, client, name, save):
    april = save(CLICKS.read_text().replace("-03-", "-04-"))
    feed(CLICKS, goal="purchase")
    assert feed(CLICKS, goal="purchase", new_sessions=True).added == 0
    with pytest.raises(Conflict, match="--new-sessions"):
        feed(april)
    with pytest.raises(Conflict, match="some of these files were fed before"):
        feed(CLICKS, april, new_sessions=True)
    assert feed(april, new_sessions=True).added == 6
    assert feed(april, CLICKS).added == 0
    assert values(client, name) == FUNNEL
    assert client.stream(name)["episodes"] == 6


def test_long_states_go_in_messages_that_fit(feed, client, name, save):
    rows = "".join(f"{'é' * 4000}{n},1,,true\n" for n in range(2200))
    assert feed(save(HEADER + rows)).added == client.stream(name)["transitions"] == 2200
