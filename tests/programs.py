"""Real programs for tests and benchmarks to run against, on free loopback ports."""

import contextlib
import itertools
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parent.parent
_ports = itertools.cycle(random.SystemRandom().sample(range(10_000, 32_000), 22_000))


def program(name):
    """The path of an installed program; the test is skipped without it."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"]))
    return path or pytest.skip(f"{name} is not installed")


def free_port():
    """A port below those that the system gives to outgoing connections, so that it stays free in a restart."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", next(_ports))) as listener:
            return listener.getsockname()[1]


def eventually(condition, timeout=30):
    """The first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A server that can be stopped or killed, and started again. Its output goes to `log`."""

    env = None

    def __init__(self, command, log):
        self.command, self.log = list(map(str, command)), Path(log)
        self.process = None

    def is_ready(self):
        raise NotImplementedError

    def launch(self):
        with self.log.open("a") as log:
            return subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)

    def start(self, wait=True):
        self.process = self.launch()
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self):
        eventually(lambda: self.process.poll() is not None or self.is_ready(), timeout=180)
        assert self.process.poll() is None, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Mosquitto(Process):
    """Mosquitto with the tuning that the project ships, and any `extra` lines."""

    def __init__(self, folder, extra="allow_anonymous true"):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        tuning = (ROOT / "deploy/mosquitto/tuning.conf").read_text()
        user = "user root\n" if os.geteuid() == 0 else ""  # or it can't read the test's folder
        (folder / "mosquitto.conf").write_text(f"{user}{tuning}\nlistener {self.port} 127.0.0.1\n{extra}\n")
        super().__init__([program("mosquitto"), "-c", folder / "mosquitto.conf"], folder / "log")

    def is_ready(self):
        return listening(self.port)


class Service(Process):
    """`tdstream serve` as a process, on `broker` or on its own."""

    def __init__(self, data, broker=None, *options):
        self.data, port, mqtt_port = Path(data), free_port(), free_port()
        self.url, self.broker_url = f"http://127.0.0.1:{port}", broker or f"mqtt://127.0.0.1:{mqtt_port}"
        where = ["--broker", broker] if broker else ["--mqtt-port", mqtt_port]
        command = [sys.executable, "-m", "tdstream_service", "serve", "--data", data, "--http-port", port]
        super().__init__([*command, *where, *options], f"{data}.log")

    def is_ready(self):
        try:
            return httpx.get(f"{self.url}/healthz", verify=False, trust_env=False, timeout=1).is_success
        except httpx.TransportError:
            return False


class Nats(Process):
    """The node `index` of a NATS cluster whose nodes meet on the ports `routes`, with an MQTT listener."""

    def __init__(self, folder, index, routes):
        folder.mkdir(parents=True)
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        peers = ", ".join(f'"nats://127.0.0.1:{port}"' for port in routes)
        (folder / "nats.conf").write_text(
            f"""
            server_name: node{index}
            listen: 127.0.0.1:{free_port()}
            jetstream {{ store_dir: "{folder}" }}
            cluster {{ name: brokers, listen: 127.0.0.1:{routes[index]}, routes: [{peers}] }}
            mqtt {{ listen: 127.0.0.1:{self.port} }}
            """
        )
        super().__init__([program("nats-server"), "-c", folder / "nats.conf"], folder / "log")

    def is_ready(self):
        return listening(self.port)
