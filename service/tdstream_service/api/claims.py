"""One service for each stream on a broker. Two would each send receipts, and split the data between them.

A service keeps a retained claim on each of its streams. Retained claims outlive their services, so a
newcomer challenges those that concern it, and a live holder answers by claiming again.
"""

import hashlib
import json
import math
import secrets
import threading
import time
from collections.abc import Callable, Sequence

from paho.mqtt.client import MQTTMessage

from tdstream.brokers import Broker
from tdstream.link import Connection, Link
from tdstream_schemas.errors import Conflict
from tdstream_schemas.topics import Topic
from tdstream_service.api.gateway import stream_filters
from tdstream_service.catalog import SERVICE_ID, Catalog, is_glob

_RETAINED_WAIT = 0.1
_REBUTTAL_WAIT = 0.5


class Claims:
    """`on_conflict` is called if a service that started earlier turns out to hold one of the streams."""

    def __init__(
        self, catalog: Catalog, brokers: Sequence[Broker], on_conflict: Callable[[Conflict], None]
    ) -> None:
        self._catalog, self._on_conflict = catalog, on_conflict
        self._run = secrets.token_hex(8)
        self._since = math.inf  # when it began to serve; until then it yields to anyone
        self._contested: set[str] = set()
        self._lost = threading.Event()
        # A pattern is claimed too, under a name that no stream can have, for services with no stream yet.
        self._patterns = {
            f"_{hashlib.sha256(pattern.encode()).hexdigest()[:16]}" if is_glob(pattern) else pattern: pattern
            for pattern in catalog.patterns
        }
        # So is the id: a broker lets in one client with it at a time, so copies of a folder would oust each other.
        self._identity = f"_{catalog.service_id}"
        self._patterns[self._identity] = ""
        streams = stream_filters([*catalog.patterns, self._identity])
        filters = {str(Topic(stream, "claim")): 0 for stream in streams}
        self.link = Link(brokers, f"claims{self._run}", filters, self._receive, on_ready=self._claim_all)

    def establish(self, alone: bool) -> None:
        """Challenge the claims found, unless `alone` on a broker of its own, and then claim the streams."""
        if not alone:
            time.sleep(_RETAINED_WAIT)
            for name in list(self._contested):
                self._publish(name)
            if self._contested and self._lost.wait(_REBUTTAL_WAIT):
                return
        self._since = time.time()
        self._claim_all()

    def update(self, name: str, exists: bool) -> None:
        if exists:
            self._publish(name)
        elif name not in self._patterns:
            self.link.publish(str(Topic(name, "claim")), b"", retain=True)

    def _held(self) -> set[str]:
        return {*self._patterns, *self._catalog.streams, *self._catalog.broken}

    def _claim_all(self) -> None:
        for name in self._held() if self._since < math.inf else ():
            self._publish(name)

    def _publish(self, name: str) -> None:
        serving = self._since < math.inf
        claim = {
            "service": self._catalog.service_id,
            "run": self._run,
            "since": self._since if serving else None,
        }
        self.link.publish(str(Topic(name, "claim")), json.dumps(claim).encode(), retain=serving)

    def _receive(self, _connection: Connection, message: MQTTMessage) -> None:
        try:
            claim = json.loads(message.payload)
            theirs = (float(claim["since"] or math.inf), str(claim["run"]))
            name = Topic.parse(message.topic).stream
        except (ValueError, KeyError, TypeError):
            return
        ours = name in self._patterns or (not name.startswith("_") and self._catalog.serves(name))
        if not ours or theirs[1] == self._run:
            return
        if message.retain:
            self._contested.add(name)
        elif theirs > (self._since, self._run):
            self._publish(name)
        else:
            if name != self._identity or not self._lost.is_set():  # a stream's name says more
                self._on_conflict(self._conflict(name))
            self._lost.set()

    def _conflict(self, name: str) -> Conflict:
        if name == self._identity:
            return Conflict(
                "another service on this broker uses a copy of this data folder; stop it, or delete "
                f"{self._catalog.data / SERVICE_ID} and divide the streams between the two with --streams"
            )
        return Conflict(
            f"another service already serves the stream {self._patterns.get(name, name)} on this broker; "
            "stop it, or divide the streams between the two with --streams"
        )
