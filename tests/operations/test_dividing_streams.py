import contextlib

import pytest

from tdstream import Client
from tdstream.brokers import parse_brokers
from tdstream.link import Link
from tdstream_schemas.errors import NotFound
from tests.operations.bare import count, publish
from tests.operations.traffic import Agents
from tests.operations.warm import WarmService
from tests.programs import Mosquitto, Nats, eventually, free_port

pytestmark = pytest.mark.broker


def served(client):
    return [stream["stream"] for stream in client.streams()]


def test_names_subscribe_exactly_and_globs_filter_in_the_service(tmp_path):
    with (
        Mosquitto(tmp_path / "mosquitto", "allow_anonymous true\nlog_type all") as broker,
        WarmService(tmp_path / "named", broker.url, "--streams", "lake,Pond") as named,
        WarmService(tmp_path / "globbed", broker.url, "--streams", "sea-*") as globbed,
        Client(named.url) as by_name,
        Client(globbed.url) as by_glob,
    ):
        for stream in ("nobodys", "sea-1", "lake", "pond"):
            publish(broker.url, stream, range(3))
        eventually(lambda: count(by_name, "pond") == count(by_glob, "sea-1") == 3)
        assert (served(by_name), served(by_glob)) == (["lake", "pond"], ["sea-1"])
        with pytest.raises(NotFound, match="not among this service's streams"):
            by_name.configure("sea-1")
    assert sent_to(named, broker) == {"lake", "pond"}


def test_a_service_that_is_given_fewer_streams_stops_getting_the_others(tmp_path):
    with Mosquitto(tmp_path / "mosquitto", "allow_anonymous true\nlog_type all") as broker:
        with WarmService(tmp_path / "data", broker.url):
            pass
        with (
            WarmService(tmp_path / "data", broker.url, "--streams", "lake") as service,
            Client(service.url) as client,
        ):
            for stream in ("pond", "lake"):
                publish(broker.url, stream, range(3))
            eventually(lambda: count(client, "lake") == 3)
    assert sent_to(service, broker) == {"lake"}


def sent_to(service, broker):
    """The streams whose messages the broker's log shows going to the service."""
    sending = f"Sending PUBLISH to {(service.data / 'service.id').read_text().strip()} "
    return {line.split("/")[1] for line in broker.log.read_text().splitlines() if sending in line}


def test_two_services_on_a_nats_cluster_lose_nothing_when_their_node_is_killed(tmp_path):
    routes = [free_port() for _ in range(3)]
    with contextlib.ExitStack() as stack:
        nodes = [stack.enter_context(Nats(tmp_path / f"node{index}", index, routes)) for index in range(3)]

        def addresses(first):
            return ",".join(node.url for node in nodes[first:] + nodes[:first])

        for index, node in enumerate(nodes):  # a node serves MQTT only once the cluster has a leader
            link = Link(parse_brokers(node.url), f"probe{index}", {"probe": 0}, print)
            link.start()
            stack.callback(link.close)
            assert link.ready.wait(90), link.problem
        services = {
            "lake": WarmService(tmp_path / "one", addresses(0), "--streams", "lake"),
            "sea-1": WarmService(tmp_path / "two", addresses(1), "--streams", "sea-*"),
        }
        clients = {
            stream: stack.enter_context(Client(stack.enter_context(s).url)) for stream, s in services.items()
        }

        def see_progress():
            for stream, client in clients.items():
                wanted = count(client, stream) + 3000
                eventually(
                    lambda stream=stream, client=client, wanted=wanted: count(client, stream) > wanted, 120
                )

        with Agents("lake", addresses(2)) as lake, Agents("sea-1", addresses(0)) as sea:
            see_progress()
            nodes[0].kill()  # the node of one service, and of the other's agents
            see_progress()
        for agents in (lake, sea):
            agents.check(clients[agents.stream])
            assert served(clients[agents.stream]) == [agents.stream]
