"""A stream across restarts and changes of settings."""

import sqlite3
from concurrent.futures import Future
from contextlib import closing

import numpy as np
import pytest
import sqlite_utils

from tdstream_schemas.batch import make_batch
from tdstream_schemas.messages import Query
from tdstream_service import Evaluator
from tdstream_service.intake.deliveries import Delivery
from tdstream_service.queries import table_reply, values_reply
from tdstream_service.storage.journal import Journal
from tdstream_service.stream import Stream

LEARNERS = {kind: {"kind": kind} for kind in ("td0", "nstep", "td_lambda", "mc", "lambda_return", "batch_td")}


def interleaved(steps, seed=0, reward=0.0, first_state=0):
    """Seven agents on ten states, most of them in mid-episode at any moment."""
    rng = np.random.default_rng(seed)
    paths = rng.integers(first_state, 10, (steps // 7 + 1, 7))
    size = paths[1:].size
    agents = np.tile(np.arange(7), len(paths) - 1)
    ends = {"terminated": rng.random(size) < 0.05, "truncated": rng.random(size) < 0.01}
    return make_batch(
        paths[:-1].ravel(), rng.normal(reward, 1, size), paths[1:].ravel(), agent=agents, **ends
    )


@pytest.fixture
def opened(tmp_path):
    Journal.new(tmp_path / "journal.db")
    return lambda: closing(Stream("test", tmp_path))


def send(stream, batch):
    done = Future()
    stream.intake.offer([Delivery("frames", None, batch, done.set_result)])
    assert done.result()[0].error is None


def table(stream):
    return table_reply(stream, Query(), None)["columns"]


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, column in expected.items():
        assert found[name] == pytest.approx(column, abs=1e-9), name


def evaluated(batch, **settings):
    with Evaluator(**settings) as evaluator:
        evaluator.send_columns(batch)
        return evaluator.values()


def test_a_restart_in_the_middle_of_episodes_resumes_from_the_checkpoint_and_changes_no_value(opened):
    batch = interleaved(2100)
    for start in range(0, 2100, 700):
        with opened() as stream:
            if start:
                assert {follower.needed_from for follower in stream.crew.roster.followers} == {start}
            stream.configure({"learners": LEARNERS, "follow": False})
            send(stream, batch.rows(slice(start, start + 700)))
    with opened() as stream:
        assert_same(table(stream), evaluated(batch, learners=LEARNERS, follow=False))


def test_many_small_commits_are_merged_and_replay_the_same(opened, tmp_path):
    batch = interleaved(700)
    with opened() as stream:
        for start in range(0, 700, 2):
            send(stream, batch.rows(slice(start, start + 2)))
        before = table(stream)
        assert stream.journal.select("SELECT count(*) FROM blocks")[0][0] < 128
    (tmp_path / "values.db").unlink()
    with opened() as stream:
        assert_same(table(stream), before)


def test_the_values_open_in_sqlite_utils_with_their_states_as_text(opened, tmp_path):
    with opened() as stream:
        stream.configure({"gamma": 1})
        send(stream, make_batch(["01", "1", "x"], [0.25, 2, 0], ["1", None, "y"], terminated=[0, 1, 0]))
        table(stream)
        stream.configure({"learners": {"mc": {"kind": "mc"}}})
    with closing(sqlite3.connect(tmp_path / "values.db")) as connection:
        assert list(sqlite_utils.Database(connection)["state_values"].rows) == [
            {"learner": "mc", "state": "01", "value": 2.25, "visits": 1},
            {"learner": "mc", "state": "1", "value": 2, "visits": 1},
        ]


def test_a_learner_added_or_changed_ends_with_the_values_it_would_have_had_from_the_start(opened):
    batch = interleaved(7000)
    learners = LEARNERS | {"short": {"kind": "td0", "gamma": 0.1}}
    with opened() as stream:
        send(stream, batch.rows(slice(0, 3000)))
        stream.configure({"gamma": 0.7, "learners": learners, "follow": False})
        send(stream, batch.rows(slice(3000, None)))
        assert_same(table(stream), evaluated(batch, gamma=0.7, learners=learners, follow=False))


def test_since_now_starts_a_learner_afresh():
    with Evaluator() as evaluator:
        evaluator.send("A", None, 10, terminated=True)
        evaluator.configure(learners={"all": {"kind": "mc"}, "new": {"kind": "mc", "since": "now"}})
        assert evaluator.value("A", "new") is None
        evaluator.send("A", None, 2, terminated=True)
        assert (evaluator.value("A", "all"), evaluator.value("A", "new")) == (6, 2)


def test_a_learner_that_cannot_catch_up_answers_with_what_it_has_and_says_how_far_behind(opened):
    with opened() as stream:
        send(stream, interleaved(70))
        table(stream)
        with stream.crew.roster.learners["batch_td"]._solving:
            send(stream, interleaved(70))
            assert values_reply(stream, Query(learners=["mc"]))["behind"] == {}
            reply = values_reply(stream, Query())
        assert reply["behind"] == {"batch_td": 70}
        assert reply["values"][0]["estimates"]["batch_td"]["value"] is not None


class TestFollowing:
    """Rewards go from a mean of 0 to a mean of 5, and state 0 is never seen again."""

    @pytest.fixture
    def changed(self, opened):
        with opened() as stream:
            stream.configure({"gamma": 0, "learners": LEARNERS | {"mean": {"kind": "td0", "alpha": "mean"}}})
            send(stream, interleaved(21_000))
            self.before = table(stream)
            send(stream, interleaved(7000, seed=1, reward=5, first_state=1))
            self.after = table(stream)
        return opened

    def test_default_learners_describe_the_present_and_a_chosen_step_size_keeps_its_definition(self, changed):
        present = np.array(self.after["state"]) != "0"
        for name in LEARNERS:
            assert np.array(self.after[name])[present] == pytest.approx(5, abs=0.6), name
        assert np.array(self.after["mean"])[present] == pytest.approx(1.35, abs=0.3)

    def test_a_state_not_seen_since_keeps_its_earlier_estimate_marked_as_old(self, changed):
        with changed() as stream:
            reply = values_reply(stream, Query(states=["0", "1"]), None)
        gone, present = (row["estimates"] for row in reply["values"])
        assert gone["td0"]["value"] == self.before["td0"][self.before["state"].index("0")]
        assert (gone["td0"].get("old"), gone["mean"].get("old"), present["td0"].get("old")) == (
            True,
            None,
            None,
        )
        assert 20_000 < reply["window"]["start"] < 27_000 and reply["window"]["changed_at"] == 28_000

    def test_a_restart_and_a_replay_give_the_same_values(self, changed, tmp_path):
        with changed() as stream:
            assert_same(table(stream), self.after)
        (tmp_path / "values.db").unlink()
        with changed() as stream:
            assert_same(table(stream), self.after)

    def test_turning_it_off_brings_back_the_whole_history_and_the_notice(self, changed):
        with changed() as stream:
            stream.configure({"follow": False})
            whole = table(stream)
            assert whole["batch_td"] == pytest.approx(whole["mean"])
            assert "changed" in {notice["kind"] for notice in stream.status()["notices"]}
            stream.configure({"follow": True})
            assert_same(table(stream), self.after)

    def test_queries_are_answered_during_a_move(self, changed):
        with changed() as stream:
            follower = stream.crew.roster.learners["td0"]
            table(stream)
            stream.crew.close(save=False)  # so that the move is made by hand, and stops halfway
            follower.moves = [*follower.moves, (28_000, 27_000)]
            follower.advance(stream.journal, 28_000)
            assert follower.cursor == 27_000
            reply = table_reply(stream, Query(learners=["td0"], wait=False))
            assert (reply["columns"]["td0"], reply["behind"]) == (self.after["td0"], {})
