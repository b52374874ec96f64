import subprocess
import time

import psutil
import pytest

from tdstream import Client
from tests.operations.bare import count, lines, publish, publisher
from tests.operations.warm import WarmService
from tests.programs import eventually

pytestmark = pytest.mark.broker


def test_messages_published_to_mosquitto_while_the_service_is_down_arrive_once(queued, name):
    assert queued.stop() == 0
    publish(queued.broker_url, name, range(3000))
    queued.start()
    eventually(lambda: count(queued.client, name, "states") == 3000)
    assert count(queued.client, name) == 3000


def test_messages_published_to_mosquitto_while_the_service_is_killed_all_arrive(queued, name):
    command = publisher(queued.broker_url, f"tdstream/{name}/transitions/pub", "-l", "-q", "1")
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as pub:
        for start in (0, 10_000):
            pub.stdin.write(lines(range(start, start + 10_000)))
            pub.stdin.flush()
            eventually(lambda start=start: count(queued.client, name) > start)
            queued.kill()
            queued.start()
    eventually(lambda: count(queued.client, name, "states") == 20_000, 60)


@pytest.mark.parametrize("qos", [0, 1])
def test_the_embedded_broker_delivers_all_that_a_client_sent_before_it_hung_up(service, client, name, qos):
    publish(service.broker_url, name, range(1000), qos)
    eventually(lambda: count(client, name) >= 1000)
    assert client.values(name)["state"] == list(map(str, range(1000)))


def test_the_embedded_broker_makes_publishers_wait_for_a_stalled_service(tmp_path):
    (tmp_path / "lines").write_text(lines(range(600)).replace("}", " " * 250_000 + "}"))
    with WarmService(tmp_path / "data") as service, Client(service.url) as client:
        process = psutil.Process(service.process.pid)
        (relay,) = process.children()
        before = relay.memory_info().rss
        process.suspend()
        command = publisher(service.broker_url, "tdstream/lake/transitions", "-l", "-q", "1")
        with (tmp_path / "lines").open() as source, subprocess.Popen(command, stdin=source) as pub:
            eventually(lambda: relay.memory_info().rss > before + 30e6)
            time.sleep(1)
            waiting, grown = pub.poll() is None, relay.memory_info().rss - before
            process.resume()
        assert waiting and grown < 100e6  # of the 150 MB sent
        eventually(lambda: count(client, "lake") == 600)
