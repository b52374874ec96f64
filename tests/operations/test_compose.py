"""docker-compose.yml, as Compose reads it and as processes. No image is built."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tdstream import Client, Producer
from tdstream.outbox import Undelivered
from tests.operations.bare import count
from tests.operations.warm import Forked
from tests.programs import ROOT, Process, eventually, free_port, listening, program

TOKEN = "0123456789abcdef"


def config(token):
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(
        command, cwd=ROOT, env=os.environ | {"TDSTREAM_TOKEN": token}, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def services():
    return json.loads(config(TOKEN).stdout)["services"]


def test_ports_are_published_on_loopback_and_nothing_runs_as_root(services):
    ports = [
        (port["host_ip"], port["published"]) for each in services.values() for port in each.get("ports", ())
    ]
    assert ports == [("127.0.0.1", "1883"), ("127.0.0.1", "8300")]
    assert all(int(each["user"]) > 0 for each in services.values())
    assert f"\nUSER {services['service']['user']}\n" in (ROOT / "Dockerfile").read_text()


def test_it_does_not_start_without_a_token():
    finished = config("")
    assert finished.returncode and "put a random TDSTREAM_TOKEN in .env" in finished.stderr


@pytest.mark.broker
def test_its_commands_and_broker_configuration_work_together(services, tmp_path):
    mqtt_port, http_port = free_port(), free_port()
    swaps = {"1883": str(mqtt_port), "8300": str(http_port), "0.0.0.0": "127.0.0.1", "@broker": "@127.0.0.1"}
    swaps |= {
        "//service": "//127.0.0.1",
        "/mosquitto/": f"{tmp_path}/mosquitto/",
        "/data": f"{tmp_path}/data",
    }

    def local(text):
        """`text` with the containers' paths, names and ports as they are here."""
        return re.sub("|".join(map(re.escape, swaps)), lambda found: swaps[found[0]], text)

    def command(name):
        return list(map(local, services[name]["command"]))

    def env(name):
        return os.environ | {key: local(value) for key, value in services[name]["environment"].items()}

    for volume in services["broker"]["volumes"]:
        target = Path(local(volume["target"]))
        if volume["type"] == "volume":
            target.mkdir(parents=True)
            continue
        source = Path(volume["source"])
        for file in source.iterdir() if source.is_dir() else [source]:
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(local(file.read_text()))
    if os.geteuid() == 0:  # or Mosquitto changes to a user that can't read the test's folder
        (tmp_path / "mosquitto/conf.d/user.conf").write_text("user root\n")
    broker = Process(command("broker"), tmp_path / "broker.log")
    broker.env = env("broker") | {
        "PATH": f"{Path(program('mosquitto')).parent}{os.pathsep}{os.environ['PATH']}"
    }
    broker.is_ready = lambda: listening(mqtt_port)
    health = [sys.executable, *map(local, services["service"]["healthcheck"]["test"][2:])]

    with broker, contextlib.ExitStack() as stack, Client(f"127.0.0.1:{http_port}", TOKEN) as client:
        assert subprocess.run(health, capture_output=True).returncode != 0
        service = Forked(command("service"), tmp_path / "log", env("service"))
        stack.callback(service.kill)
        eventually(lambda: subprocess.run(health, capture_output=True).returncode == 0, 180)
        agents = Forked(command("agents"), tmp_path / "log", env("agents"))
        stack.callback(agents.kill)
        eventually(lambda: count(client, "gridworld", "episodes") > 0, 120)
        with pytest.raises(Undelivered, match="refused"), Producer("a", f"127.0.0.1:{mqtt_port}") as stranger:
            stranger.send(0, None, 1.0, 1)
        for process in (agents, service):
            process.terminate()
            assert process.wait(60) == 0, (tmp_path / "log").read_text()
