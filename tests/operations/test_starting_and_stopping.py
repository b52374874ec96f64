import contextlib
import shutil
import socket
import sqlite3

import psutil
import pytest

from tdstream import Producer
from tdstream_service.catalog import SERVICE_ID
from tdstream_service.stream import VALUES
from tests.operations.bare import count, publish
from tests.operations.warm import WarmService, tdstream
from tests.programs import eventually, free_port

pytestmark = pytest.mark.broker


def refusal(data, *options):
    """The one line with which a service declines to run."""
    status, output = tdstream("serve", "--data", data, "--http-port", 0, "--mqtt-port", 0, *options)
    assert status == 1 and len(output.splitlines()) == 1, output
    return output


def test_a_second_service_on_the_same_folder_exits(queued):
    assert f"another tdstream service is using {queued.data}" in refusal(queued.data)


@pytest.mark.parametrize("streams", ["*", "lake", "la*"])
def test_a_second_service_for_the_same_stream_exits_and_the_first_goes_on(queued, tmp_path, streams):
    before = queued.client.configure("lake")["transitions"]
    assert "already serves the stream" in refusal(
        tmp_path, "--broker", queued.broker_url, "--streams", streams
    )
    with Producer("lake", queued.broker_url) as producer:
        producer.send(0, None, 1.0, terminated=True)
    assert count(queued.client, "lake") == before + 1


def test_a_copy_of_a_running_services_folder_is_not_served_on_its_broker(mosquitto, tmp_path):
    with WarmService(tmp_path / "one", mosquitto.url, "--streams", "a") as first:
        (tmp_path / "two").mkdir()
        shutil.copy(first.data / SERVICE_ID, tmp_path / "two")
        assert "a copy of this data folder" in refusal(
            tmp_path / "two", "--broker", mosquitto.url, "--streams", "b"
        )


@pytest.mark.parametrize("option", ["--http-port", "--mqtt-port"])
def test_a_taken_port_is_named_with_the_option_that_changes_it(tmp_path, option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = refusal(tmp_path, option, port)
    assert f"127.0.0.1:{port}" in line and option in line


def test_a_broker_that_cannot_be_reached_is_named_without_its_password(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    line = refusal(tmp_path, "--broker", f"mqtt://me:hunter2@{address}")
    assert f"can't reach the broker at mqtt://{address}" in line and "hunter2" not in line


@pytest.mark.parametrize("how", ["interrupt", "terminate"])
def test_ctrl_c_and_sigterm_take_what_the_broker_accepted_and_checkpoint_it(tmp_path, how):
    with WarmService(tmp_path / "data") as service:
        (relay,) = psutil.Process(service.process.pid).children()
        publish(service.broker_url, "lake", range(1000))
        getattr(service.process, how)()
        assert service.process.wait(60) == 0
    assert not relay.is_running() and "Traceback" not in service.log.read_text()
    with contextlib.closing(sqlite3.connect(service.data / "lake" / VALUES)) as values:
        counts = values.execute("SELECT learner, count(*) FROM state_values WHERE value > 0 GROUP BY 1")
        assert dict(counts) == dict.fromkeys(["td_lambda", "td0", "mc", "batch_td"], 1000)


def test_health_is_red_while_the_broker_is_away(queued):
    queued.mosquitto.kill()
    eventually(lambda: not queued.is_ready())
    queued.mosquitto.start()
    eventually(queued.is_ready)
