import os
import subprocess
from urllib.parse import quote

import httpx
import psutil
import pytest

from tdstream import Client, Producer
from tdstream.brokers import parse_brokers
from tdstream.link import Link
from tdstream.outbox import Undelivered
from tdstream_schemas.errors import BadInput, Unavailable
from tdstream_service.server import Server
from tests.operations.bare import count, lines, publisher
from tests.operations.traffic import Agents
from tests.operations.warm import WarmService
from tests.programs import ROOT, Mosquitto, eventually, program

TOKEN = "open-sesame-0123456789"
PASSWORDS = {"service": "service-secret", "robot-7": "p@ss:word/7", "robot-8": "eighth-secret"}


def send_one(stream, broker, timeout=30, **options):
    with Producer(stream, broker, timeout=timeout, **options) as producer:
        producer.send(0, None, 1.0, terminated=True)


def shown_by(service):
    """All that its log and the process list show of a service."""
    process = psutil.Process(service.process.pid)
    return service.log.read_text() + str([each.cmdline() for each in (process, *process.children())])


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    service = WarmService(tmp_path_factory.mktemp("guarded") / "data")
    service.env = os.environ | {"TDSTREAM_TOKEN": TOKEN}
    with service:
        yield service


def test_a_service_listens_only_on_loopback_by_default(guarded):
    process = psutil.Process(guarded.process.pid)
    sockets = [each for owner in (process, *process.children()) for each in owner.net_connections()]
    assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"] * 2


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "example.org", ""])
def test_any_other_address_needs_a_token(tmp_path, host):
    with pytest.raises(BadInput, match="needs a token"):
        Server(tmp_path, host=host)  # which would listen only once entered


def test_every_call_about_streams_needs_the_token(guarded):
    with httpx.Client(base_url=guarded.url) as http:
        paths = http.get("/openapi.json").json()["paths"]
        calls = [(method, path) for path in paths if path.startswith("/v1") for method in paths[path]]
        assert len(calls) > 10
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {TOKEN}"}):
            for method, path in calls:
                assert http.request(method, path.replace("{stream}", "a"), headers=headers).status_code == 401
    with Client(guarded.url) as stranger, pytest.raises(Unavailable, match="TDSTREAM_TOKEN"):
        stranger.streams()


@pytest.mark.broker
def test_the_embedded_broker_lets_in_only_the_tokens_holders(guarded, name):
    for token in (None, "wrong"):
        with pytest.raises(Undelivered, match="refused the connection"):
            send_one(name, guarded.broker_url, token=token)
    send_one(name, guarded.broker_url, token=TOKEN)
    with Client(guarded.url, TOKEN) as client:
        assert count(client, name) == 1
    assert TOKEN not in shown_by(guarded)


@pytest.mark.broker
def test_a_refused_client_does_not_end_the_session_that_has_its_id(guarded, name):
    service_id = (guarded.data / "service.id").read_text().strip()
    command = publisher(guarded.broker_url, "any", "-i", service_id, "-u", "tdstream", "-P", "wrong", "-n")
    assert "not authorised" in subprocess.run(command, capture_output=True, text=True).stderr
    send_one(name, guarded.broker_url, token=TOKEN)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ],
)
def test_a_page_from_elsewhere_can_neither_read_nor_write_a_loopback_service(service, client, name, headers):
    url, step = f"{service.url}/v1/streams/{name}", lines([0])
    assert httpx.post(f"{url}/transitions", content=step, headers={"Origin": service.url}).status_code == 200
    assert httpx.post(f"{url}/transitions", content=step, headers=headers).status_code == 403
    assert httpx.get(f"{url}/values", headers=headers).status_code == 403
    assert count(client, name) == 1


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A service on a Mosquitto that wants TLS and passwords, and has the sample access rules."""
    folder = tmp_path_factory.mktemp("secure")
    ca, key, passwords = folder / "ca.pem", folder / "key.pem", folder / "passwords"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=broker"
    options += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *options.split(), "-keyout", key, "-out", ca], check=True, capture_output=True
    )
    passwords.touch(0o600)
    for user, password in PASSWORDS.items():
        subprocess.run([program("mosquitto_passwd"), "-b", passwords, user, password], check=True)
    rules = f"certfile {ca}\nkeyfile {key}\npassword_file {passwords}\nacl_file {ROOT}/deploy/mosquitto/agents.acl"
    with Mosquitto(folder / "mosquitto", rules) as broker:

        def address(user, with_password=True):
            password = f":{quote(PASSWORDS[user], safe='')}" * with_password
            return f"mqtts://{user}{password}@127.0.0.1:{broker.port}?ca={ca}"

        service = WarmService(folder / "data", address("service", with_password=False))
        service.env = os.environ | {"TDSTREAM_BROKER_PASSWORD": PASSWORDS["service"]}
        service.address, service.ca = address, ca
        with service, Client(service.url) as service.client:
            yield service


@pytest.mark.broker
def test_steps_cross_tls_with_a_user_a_password_and_a_ca_and_no_secret_shows(secure):
    with Agents("lake", secure.address("robot-7"), batch=10_000, pause=0.05) as agents:
        eventually(lambda: count(secure.client, "lake") > 200_000)
    agents.check(secure.client)
    assert "mqtts://" in shown_by(secure) and PASSWORDS["service"] not in shown_by(secure)


@pytest.mark.broker
def test_a_wrong_password_or_an_unknown_certificate_is_named_as_the_cause(secure):
    with pytest.raises(Undelivered, match="check the user and password") as raised:
        send_one("lake", secure.address("robot-8").replace("eighth", "ninth"))
    assert "ninth" not in str(raised.value)
    with pytest.raises(Undelivered, match="certificate verify failed"):
        send_one("lake", secure.address("robot-8").partition("?")[0], timeout=1)


@pytest.mark.broker
def test_the_sample_rules_confine_an_agent_to_its_own_topics(secure):
    def listen(user, client_id):
        heard = []
        link = Link(
            parse_brokers(secure.address(user)), client_id, {"tdstream/#": 0}, lambda _, m: heard.append(m)
        )
        link.start()
        assert link.ready.wait(30)
        return link, lambda: [message.topic for message in heard if message.payload == b"{}"]

    (service, service_heard), (agent, agent_heard) = listen("service", "watcher"), listen("robot-8", "mine")
    others = ["lake/frames/theirs", "lake/receipts/theirs", "lake/transitions/robot-7", "lake/transitions"]
    others += ["lake/claim", "pond/frames/sender", "lake/answer/theirs"]
    for topic in [*others, "lake/receipts/sender", "lake/query/sender"]:
        login = [
            "--cafile",
            secure.ca,
            "-i",
            "sender",
            "-u",
            "robot-8",
            "-P",
            PASSWORDS["robot-8"],
            "-q",
            "1",
        ]
        # Each on a connection of its own, since some versions of Mosquitto hang up on a denial.
        command = publisher(secure.address("robot-8").partition("?")[0], f"tdstream/{topic}", *login)
        subprocess.run([*command, "-m", "{}"], capture_output=True, timeout=30)
    assert eventually(service_heard) == ["tdstream/lake/query/sender"]
    for topic in ["lake/receipts/theirs", "lake/query/theirs", "lake/errors/robot-7", "lake/receipts/mine"]:
        service.publish(f"tdstream/{topic}", b"{}")
    assert eventually(agent_heard) == ["tdstream/lake/receipts/mine"]
    service.close()
    agent.close()
