import time

import pytest

from tdstream import BadInput, Client, Conflict, Producer, Refused
from tdstream_service.server import Server
from tests.programs import eventually
from tests.wire import Wire

CLICKS = [("u1", "home"), ("u1", "cart"), ("u1", "purchase"), ("u2", "home"), ("u2", "cart"), ("u3", "home")]


def values(client, name):
    table = client.values(name)
    return dict(zip(table["state"], table["value"], strict=True))


def test_clicks_from_three_servers_give_the_chance_of_a_purchase(service, client, name):
    status = client.configure(name, goal=["purchase"], idle_timeout=60)
    assert (status["gamma"], status["primary"], status["follow"]) == (1, "mc", False)
    servers = [Producer(name, service.broker_url, agent=f"web-{n}") for n in range(3)]
    for n, (session, page) in enumerate([*CLICKS, ("u1", "home"), ("u1", "purchase")]):
        servers[n % 3].event(session, page)
        servers[n % 3].flush()
    for server in servers:
        server.close()
    assert client.stream(name)["open_episodes"] == 2
    client.configure(name, idle_timeout=0.05)
    eventually(lambda: client.stream(name)["episodes"] == 3)
    assert values(client, name) == pytest.approx({"home": 1 / 3, "cart": 0.5, "purchase": 1})


def test_events_are_refused_until_the_stream_has_an_idle_timeout(service, client, name):
    with pytest.raises(Refused, match="every value is 1"), Producer(name, service.broker_url) as producer:
        producer.event("u1", "home")
    status = client.configure(name, idle_timeout="never")
    assert (status["gamma"], status["primary"], status["rejected"]) == (1, "mc", 1)


def test_a_named_states_reward_replaces_the_events_own(service, client, name):
    client.configure(name, rewards={"fee": -2}, idle_timeout="never")
    with Wire(service.broker_url) as wire:
        wire.publish(
            f"tdstream/{name}/events/shop",
            [{"episode": 1, "state": "a", "reward": 5}, {"episode": 1, "s": "fee", "r": 9}],
        )
    eventually(lambda: client.stream(name)["transitions"])
    client.post(name, [{"episode": "1", "state": "bye", "terminated": True}], events=True)
    assert values(client, name) == {"a": 3, "fee": -2, "bye": 0}


def test_an_event_must_name_its_session(client, name):
    client.configure(name, idle_timeout=5)
    for event in ({"state": "a"}, {"state": "a", "episode": None}):
        with pytest.raises(BadInput, match="episode"):
            client.post(name, [event], events=True)


def test_a_goal_cannot_change_under_steps_that_were_paired_for_it(client, name):
    client.configure(name, goal=["b"], idle_timeout="never")
    client.post(name, [{"episode": 1, "state": "a"}], events=True)
    with pytest.raises(Conflict, match="goal"):
        client.configure(name, goal=["c"])


def test_time_that_the_service_was_down_ends_no_session(tmp_path, mosquitto):
    with Server(tmp_path / "data", http_port=0, broker=mosquitto.url) as server, Client(server.url) as client:
        client.configure("shop", goal=["purchase"], idle_timeout=60)
        client.post("shop", [{"episode": "u1", "state": "home"}], events=True)
    time.sleep(2)
    with Server(tmp_path / "data", http_port=0, broker=mosquitto.url) as server, Client(server.url) as client:
        client.configure("shop", idle_timeout=2)
        time.sleep(0.2)
        client.post("shop", [{"episode": "u1", "state": "purchase"}], events=True)
        assert client.value("shop", "home") == 1


def test_time_that_the_broker_was_down_ends_no_session(tmp_path, mosquitto):
    with Server(tmp_path / "data", http_port=0, broker=mosquitto.url) as server, Client(server.url) as client:
        client.configure("shop", goal=["purchase"], idle_timeout=2)
        client.post("shop", [{"episode": "u1", "state": "home"}], events=True)
        mosquitto.kill()
        time.sleep(2.5)
        client.post("shop", [{"episode": "u1", "state": "purchase"}], events=True)
        assert client.value("shop", "home") == 1


def test_a_reward_that_is_not_a_number_is_not_taken_for_a_missing_one(client, name):
    client.configure(name, idle_timeout="never")
    with pytest.raises(BadInput, match="reward must be a finite"):
        client.post(name, [{"episode": 1, "state": "a", "reward": float("nan")}], events=True)
