import math
import time

import numpy as np
import pytest

from tdstream_service.dashboard import history as history_module
from tdstream_service.dashboard import routes
from tdstream_service.dashboard.readings import Reading, Series
from tests.programs import eventually

LEARNERS = {"td": {"kind": "td0", "alpha": 0.5}, "mc": {"kind": "mc"}}
LOOP = [
    {"state": "A", "reward": 2, "next_state": "A"},
    {"state": "A", "reward": 2, "next_state": "A"},
    {"state": "A", "reward": 4, "terminated": True},
]


def history(client, stream, state=None):
    """The history, once it is whole, with the learners by name."""
    path = f"/dashboard/streams/{stream}/history" + (f"?state={state}" if state else "")
    eventually(lambda: not client.query(stream, [])["behind"])
    view = eventually(lambda: not (view := client.request("GET", path).json())["pending"] and view)
    return view | {learner["name"]: learner for learner in view["learners"]}


@pytest.fixture
def loop(client, name):
    client.configure(name, gamma=1, learners=LEARNERS)
    client.post(name, LOOP)
    return name


def test_within_one_batch_td_moves_at_each_step_and_monte_carlo_at_the_end(client, loop):
    view = history(client, loop)
    assert view["state"] == "A"
    assert view["td"]["position"] == view["mc"]["position"] == [1, 2, 3]
    assert view["td"]["value"] == [1, 2, 3]
    assert view["mc"]["value"] == [None, None, 8]
    assert view["mc"]["held"] == [1, 2, 0]
    assert view["first_ends"] == [3]


def test_the_td_error_is_that_of_the_latest_steps_under_the_present_values(client, loop):
    td = history(client, loop)["td"]  # with V(A) = 3, the errors are 2, 2 and 1
    assert td["td_mean"][-1] == pytest.approx(5 / 3)
    assert td["td_size"][-1] == pytest.approx(math.sqrt(3))


def test_exact_values_judge_only_the_learners_at_their_gamma(client, loop):
    history(client, loop)
    client.configure(loop, learners=LEARNERS | {"short": {"kind": "td0", "gamma": 0.5}})
    client.set_exact(loop, 1, {"A": 10, "never met": 3})
    view = history(client, loop)
    assert view["exact"] == [{"value": 10, "since": 0}]
    assert view["td"]["error"] == [9, 8, 7]
    assert view["short"]["error"] == [None] * 3


def test_steps_from_before_a_task_changed_are_judged_by_its_values_then(client, loop):
    client.set_exact(loop, 1, {"A": 10})
    client.set_exact(loop, 1, {"A": 0})
    client.post(loop, LOOP[:1])
    assert history(client, loop)["td"]["error"] == [9, 8, 7, 4]


def test_values_from_the_old_gamma_are_not_shown_under_the_new(client, loop):
    history(client, loop)
    client.configure(loop, gamma=0)
    view = history(client, loop)
    assert view["td"]["value"] == [1, 1.5, 2.75]
    assert view["mc"]["value"] == [None, None, 2]


def test_history_past_the_replay_is_kept_while_nobody_looks(client, service, loop, monkeypatch):
    monkeypatch.setattr(history_module.replay, "STEPS", 1)
    sampled, sample = [], history_module.History.sample

    def noted(self):
        head = self.stream.head
        ready = all(f.answered == head for f in self.stream.crew.roster.learners.values())
        sample(self)
        if self.stream.name == loop and ready:
            sampled.append(head)

    monkeypatch.setattr(history_module.History, "sample", noted)
    for head, step in enumerate(LOOP[:2], 4):
        client.post(loop, [step])
        eventually(lambda: head in sampled)  # noqa: B023
    view = history(client, loop)
    assert view["td"]["position"][-2:] == [4, 5]
    assert view["td"]["value"][-2:] == [4, 5]
    assert view["mc"]["held"][-2:] == [1, 2]

    sampled.clear()
    time.sleep(0.7)
    assert not sampled, "an idle stream was sampled"


def test_any_state_can_be_picked_and_one_never_met_has_no_values(client, name):
    client.configure(name, learners=LEARNERS)
    client.post(name, [{"state": f"s{k:03}", "reward": k, "terminated": True} for k in range(300)] * 2)
    td = history(client, name, "s299")["td"]
    assert list(dict.fromkeys(td["value"])) == [None, 149.5, 224.25]
    unknown = history(client, name, "nowhere")
    assert not unknown["seen"]
    assert set(unknown["td"]["value"]) == {None}


def test_a_stream_made_again_starts_a_new_history(client, loop):
    history(client, loop)
    client.delete(loop)
    client.configure(loop, learners=LEARNERS)
    assert history(client, loop)["td"]["value"] == []


def test_the_download_holds_each_matching_state_once_across_pages(client, name, monkeypatch):
    monkeypatch.setattr(routes, "_CSV_ROWS", 3)
    client.configure(name, learners={"mc": {"kind": "mc"}})
    client.post(name, [{"state": f"{s}{k}", "reward": k, "terminated": True} for k in range(7) for s in "ab"])
    eventually(lambda: not client.query(name, [])["behind"])
    lines = client.request("GET", f"/dashboard/streams/{name}/values.csv?search=b").text.splitlines()
    assert lines == ["state,value,visits,mc", *(f"b{k},{k}.0,1,{k}.0" for k in range(7))]


def test_a_long_series_keeps_its_start_its_latest_and_little_else():
    series = Series()
    for position in range(1, 50_001):
        series.add(Reading(position, {}, np.zeros(0), 0, 0, 0, 0))
    kept = [reading.position for reading in series.readings]
    assert len(kept) < 500
    assert kept[:8] == list(range(1, 9))
    assert kept[-60:] == list(range(49_941, 50_001))
    assert max(np.diff(np.log2(kept[8:]))) < 1 / 3  # a reading in every sixth of a doubling
