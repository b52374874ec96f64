import os
import threading
import time

from tdstream_service.learners.td0 import TD0
from tests.operations import loads
from tests.programs import eventually


def test_many_agents_connected_at_once_all_count(queued):
    loads.many_agents(queued.client, queued.broker_url, 50)


def test_a_hundred_thousand_open_episodes_outlast_a_kill(queued):
    loads.open_episodes(queued.client, queued.broker_url, 100_000, lambda: (queued.kill(), queued.start()))


def test_streams_made_at_once_keep_their_steps_apart(queued):
    loads.many_streams(queued.client, queued.broker_url, 10)


def test_a_stalled_learner_holds_its_producers_back_and_shows_as_lag(service, client, name, monkeypatch):
    def learn(learner, steps, learn=TD0.learn):
        going.wait()
        learn(learner, steps)

    def stalled():
        before = sample()
        time.sleep(0.5)
        return before.stored and sample()[:2] == before[:2] and before

    going = threading.Event()
    client.configure(name, learners={"td0": {"kind": "td0"}})
    monkeypatch.setattr(TD0, "learn", learn)
    with loads.flooding(client, service.broker_url, os.getpid(), name, producers=1) as sample:
        try:
            held = eventually(stalled)
        finally:
            going.set()
    assert held.lag == held.stored < 500_000 and held.sent < 2_000_000


def test_a_stream_forgets_producers_that_have_long_been_silent(service, client, name, monkeypatch):
    def send(producer):
        envelope = {"producer": producer, "seq": 0, "transitions": [{"s": 0, "r": 1, "terminated": True}]}
        client.request("POST", f"/v1/streams/{name}/transitions", envelope)
        return [row[0] for row in service.catalog.get(name).journal.select("SELECT id FROM producers")]

    monkeypatch.setattr("tdstream_service.intake.intake._HOUR", 0)
    assert send("gone") == ["gone"]
    monkeypatch.setattr("tdstream_schemas.limits.RESEND_SECONDS", 0.2)
    eventually(lambda: send("present") == ["present"])
