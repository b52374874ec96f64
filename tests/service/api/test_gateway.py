import pytest

from tdstream import Client
from tdstream_schemas.batch import make_batch
from tdstream_schemas.frames import Content, encode_body, frame
from tdstream_service.server import Server
from tests.programs import Mosquitto, eventually
from tests.wire import Wire

pytestmark = pytest.mark.broker


@pytest.fixture(scope="module", params=["embedded", "mosquitto"])
def served(request, service, tmp_path_factory):
    """A plain MQTT client and an HTTP client of one service."""
    if request.param == "embedded":
        with Wire(service.broker_url) as wire:
            yield wire, Client(service.url)
        return
    with Mosquitto(tmp_path_factory.mktemp("broker")) as broker, Wire(broker.url) as wire:
        wire.publish("tdstream/retained/transitions", {"s": 1, "r": 1, "done": True}, retain=True)
        with Server(tmp_path_factory.mktemp("data"), http_port=0, broker=broker.url) as server:
            yield wire, Client(server.url)


def status_at(client, name, **counts):
    return eventually(
        lambda: [s for s in client.streams() if s["stream"] == name and counts.items() <= s.items()]
    )[0]


def test_the_agent_is_the_fields_else_the_topics_else_the_producers_else_unnamed(served, name):
    wire, client = served
    step, topic = {"s": "A", "r": 0, "s_next": "B"}, f"tdstream/{name}/transitions"
    wire.publish(f"{topic}/x", step)
    wire.publish(f"{topic}/x", [step | {"agent": "y"}])
    wire.publish(topic, {"producer": "z", "seq": 0, "transitions": [step]})
    wire.publish(topic, step)
    assert status_at(client, name, transitions=4)["open_episodes"] == 4
    wire.publish(topic, [{"s": "B", "r": 1, "done": True, "agent": agent} for agent in ("x", "y", "z", None)])
    status = status_at(client, name, transitions=8)
    assert (status["open_episodes"], status["episodes"], status["cuts"]) == (0, 4, 0)


def test_a_bad_message_is_answered_on_the_errors_topic_and_its_neighbours_count(served, name):
    wire, client = served
    error = wire.listen(f"tdstream/{name}/errors/robot")
    good = {"s": "A", "r": 1, "done": True}
    for message in [good, {"s": "A", "r": 1}, good, b"\xff", good]:
        wire.publish(f"tdstream/{name}/transitions/robot", message)
    assert "next_state is missing" in error()["detail"]
    assert "not valid JSON" in error()["detail"]
    assert status_at(client, name, transitions=3)["rejected"] == 2


def test_a_bad_stream_name_is_answered_and_makes_no_stream(served):
    wire, client = served
    error = wire.listen("tdstream/../errors")
    wire.publish("tdstream/../transitions", {"s": "A", "r": 1, "done": True})
    assert "is not a name" in error()["detail"]
    assert not {"..", "retained"} & {stream["stream"] for stream in client.streams()}


def test_a_query_over_mqtt_gets_the_http_reply_with_its_id(served, name):
    wire, client = served
    answer = wire.listen(f"tdstream/{name}/answer/me")
    wire.publish(f"tdstream/{name}/query/me", {"states": ["A"], "id": 1})
    missing = answer()
    assert missing["id"] == 1 and "there is no" in missing["detail"]
    client.post(name, [{"s": [1, 2], "r": 3, "done": True}])
    wire.publish(f"tdstream/{name}/query/me", {"states": [[1.0, 2]], "id": "q"})
    assert answer() == client.query(name, [(1, 2)]) | {"id": "q"}


def test_more_bare_messages_than_the_broker_keeps_in_flight_all_count(served, name):
    wire, client = served
    for n in range(2500):
        wire._client.publish(
            f"tdstream/{name}/transitions", f'{{"s": {n}, "r": 0, "s_next": {n + 1}}}', qos=1
        )
    assert status_at(client, name, transitions=2500)["cuts"] == 0


def test_frames_that_share_a_receipt_keep_their_notice_and_their_refusal(served, name):
    wire, client = served
    receipt = wire.listen(f"tdstream/{name}/receipts/p")
    step = make_batch([0], [1.0], [0], terminated=True)
    bodies = [encode_body(Content(step, gamma=0.5 if seq == 20 else 1)) for seq in range(50)]
    bodies[30] = b"not MessagePack"
    for seq, body in enumerate(bodies):  # with `first`, no later receipt repeats the refusal
        wire._client.publish(f"tdstream/{name}/frames/p", frame(body, seq, first=seq))
    receipts = [receipt()]
    while receipts[-1]["seq"] < 49:
        receipts.append(receipt())
    assert [each["seq"] for each in receipts if "notice" in each] == [20]
    assert {refusal["seq"] for each in receipts for refusal in each["refused"]} == {30}
    assert status_at(client, name, transitions=49)["rejected"] == 1
