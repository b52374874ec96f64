"""Seeded faults against a service whose agents keep sending. The tests and benchmarks/faults.py share it."""

import contextlib
import random
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil

from tdstream import Client
from tests.operations.traffic import LEARNERS, Agents, gap, replayed, settled
from tests.operations.warm import WarmService
from tests.operations.wire import Wire
from tests.programs import Mosquitto, eventually

STREAM = "havoc"
KILLS = (
    "service",
    "broker",
    "both",
    "service in a checkpoint",
    "service in a commit",
    "service while starting",
)
_WRITE_LOCK = "120"  # the byte of its -shm file that SQLite locks for a write transaction


class Outcome(NamedTuple):
    faults: Counter[str]
    transitions: int
    resent: int  # frames that the service knew for duplicates
    gap: float  # between the service's values and a replay's


class Havoc:
    def __init__(self, service, mosquitto, wires, seed):
        self._service, self._mosquitto, self._wires = service, mosquitto, wires
        self._random = random.Random(seed)
        self.faults = Counter()

    def run(self, kills, client):
        """Go through shuffled rounds of every kind of kill, with dropped connections in between."""
        plan = [kind for _ in range(0, kills, len(KILLS)) for kind in self._random.sample(KILLS, len(KILLS))]
        for kind in plan[:kills]:
            self._see_progress(client)
            if self._random.random() < 0.5:
                self._drop_connections()
            time.sleep(self._random.uniform(0, 0.3))
            self._kill(kind)
            self.faults[kind] += 1
        self._see_progress(client)

    def _see_progress(self, client):
        """A fault counts only if it strikes a system that is at work."""
        self._service.wait_until_ready()
        before = client.streams()[0]["transitions"]
        eventually(lambda: client.streams()[0]["transitions"] > before, 60)

    def _drop_connections(self):
        """Lose some receipts first, so that frames which were committed are sent again."""
        wire = self._random.choice(self._wires)
        wire.deaf = True
        time.sleep(self._random.uniform(0, 0.1))
        wire.cut()
        wire.deaf = False
        self.faults["dropped connections"] += 1

    def _kill(self, kind):
        service = self._service
        if kind in ("broker", "both") and self._mosquitto:
            self._mosquitto.kill()
        elif kind in ("broker", "both"):
            for relay in eventually(psutil.Process(service.process.pid).children):
                relay.kill()
        elif kind == "service in a checkpoint":
            self._freeze_while_writing("values.db")
        elif kind == "service in a commit":
            self._freeze_while_writing("journal.db")
        elif kind == "service while starting":
            self._restart()
            self.faults["service"] += 1
            time.sleep(self._random.uniform(0, 0.8))
        if kind != "broker":
            self._restart()
        if kind in ("broker", "both") and self._mosquitto:
            self._mosquitto.start()

    def _restart(self):
        assert self._service.process.poll() is None, self._service.log.read_text()
        relays = psutil.Process(self._service.process.pid).children()
        self._service.kill()
        eventually(lambda: not any(map(_is_alive, relays)))  # each ends by itself, and frees its port
        self._service.start(wait=False)

    def _freeze_while_writing(self, name):
        process, deadline = psutil.Process(self._service.process.pid), time.monotonic() + 120
        while True:
            assert time.monotonic() < deadline, f"{name} was never written"
            if self._is_writing(name):
                process.suspend()
                eventually(lambda: process.status() == psutil.STATUS_STOPPED)
                if self._is_writing(name):
                    return
                process.resume()
            time.sleep(0.0002)

    def _is_writing(self, name):
        inode = f":{(self._service.data / STREAM / f'{name}-shm').stat().st_ino}"
        locks = (line.split()[-5:] for line in Path("/proc/locks").read_text().splitlines())
        return any(
            kind == "WRITE" and file.endswith(inode) and at == _WRITE_LOCK for kind, _, file, at, _ in locks
        )


def _is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def survive(folder, embedded, kills, seed):
    """Run the faults, and check that the journal then has every step once, in order."""
    with contextlib.ExitStack() as stack:
        mosquitto, wires = None, []
        if not embedded:
            mosquitto = stack.enter_context(Mosquitto(folder / "mosquitto"))
            wires.append(stack.enter_context(Wire(mosquitto.url)))
        service = stack.enter_context(WarmService(folder / "data", wires[0].url if wires else None))
        wires.append(stack.enter_context(Wire(mosquitto.url if mosquitto else service.broker_url)))
        client = stack.enter_context(Client(service.url))
        client.configure(STREAM, learners=LEARNERS)
        havoc = Havoc(service, mosquitto, wires, seed)
        with Agents(STREAM, wires[-1].url, count=4) as agents:
            havoc.run(kills, client)
        agents.check(client)
        table, status = settled(client, STREAM), client.stream(STREAM)
        assert service.stop() == 0
    replay = replayed(service.data / STREAM)
    return Outcome(havoc.faults, status["transitions"], status["duplicates"], gap(table, replay))
