"""The producer's half of exactly-once: number frames, keep them until their receipt, send them again."""

import json
import logging
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from paho.mqtt.client import MQTTMessage

from tdstream.brokers import Broker
from tdstream.link import TICK, Connection, Link
from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput, Unavailable
from tdstream_schemas.frames import frame
from tdstream_schemas.topics import Topic

log = logging.getLogger("tdstream")

_WINDOW = 8  # frames on their way at once
_RESEND_AFTER = 1.0
_WARN_AFTER = 5.0
_RESEND_FOR = limits.RESEND_SECONDS - 86400  # the service forgets an idle producer a day later


class Refused(BadInput):
    """The service refused `steps` steps. Those before and after them count."""

    def __init__(self, message: str, steps: int = 0) -> None:
        super().__init__(message)
        self.steps = steps


class Undelivered(Unavailable):
    """`steps` steps have no receipt, so they may or may not have been stored."""

    def __init__(self, message: str, steps: int = 0) -> None:
        super().__init__(message)
        self.steps = steps


@dataclass(slots=True)
class _Frame:
    body: bytes
    steps: int
    first_sent: float = math.inf  # by the wall clock, which runs on while a machine sleeps


class Outbox:
    """The frames of one run of a producer. `on_receipt` is called after each that frees some."""

    def __init__(self, stream: str, brokers: Sequence[Broker], on_receipt: Callable[[], None]) -> None:
        self.id = secrets.token_hex(12)
        self.frames: deque[_Frame] = deque()
        self.bytes = 0
        self._stream, self._on_receipt = stream, on_receipt
        self._topic = str(Topic(stream, "frames", self.id))
        self._changed = threading.Condition()
        self._first = 0  # the number of frames[0]
        self._sent = 0  # how many of the frames are on their way
        self._quiet_since = self._rewound_at = -math.inf
        self._probing = False
        self._refusals: list[tuple[int, str]] = []
        self._expired = 0  # steps given up on, and not yet reported
        self._notice: str | None = None
        self._obstacle: str | None = None  # what the service last said while it took nothing in
        receipts = {str(Topic(stream, "receipts", self.id)): 0}
        self.link = Link(
            brokers, self.id, receipts, self._receive, on_ready=self._rewind, on_tick=self._probe
        )
        self.link.start()

    def add(self, body: bytes, steps: int) -> None:
        with self._changed:
            if not self.frames:
                self._quiet_since = time.monotonic()
            self.frames.append(_Frame(body, steps))
            self.bytes += len(body)
            self._transmit()

    @property
    def refused(self) -> bool:
        return bool(self._refusals or self._expired)

    def wait(self, most_bytes: int, timeout: float) -> None:
        """Wait until at most `most_bytes` lack a receipt, then raise any refusal not yet raised.

        It gives up after `timeout` seconds with no progress.
        """
        with self._changed:
            first, since, warned = self._first, time.monotonic(), False
            while self.bytes > most_bytes:
                if self._first != first:
                    first, since = self._first, time.monotonic()
                waited = time.monotonic() - since
                if waited >= timeout or self.link.denied:
                    steps = sum(frame.steps for frame in self.frames)
                    raise Undelivered(f"{steps:,} steps have no receipt: {self._why()}", steps)
                if waited > _WARN_AFTER and not warned:
                    log.warning("tdstream is still trying, for up to %g s: %s", timeout, self._why())
                    warned = True
                self._changed.wait(min(TICK, timeout - waited))
            if self._expired:
                steps, self._expired = self._expired, 0
                raise Undelivered(
                    f"{steps:,} steps had no receipt for {_RESEND_FOR // 86400} days and were given up, "
                    "since sending them again might count them twice",
                    steps,
                )
            refusals, self._refusals = self._refusals, []
        if refusals:
            steps = sum(count for count, _ in refusals)
            raise Refused(f"stream {self._stream} refused {steps:,} steps: {refusals[0][1]}", steps)

    def _why(self) -> str:
        size = f"{len(frame(self.frames[0].body)):,} bytes"
        too_large = f"the broker may be refusing the frame, of {size}: pass a smaller frame_bytes"
        if self.link.ready.is_set():
            no_service = f"is a service running for the stream {self._stream}, with room on its disk?"
            return self._obstacle or f"{no_service} Or {too_large}"
        problem = self.link.problem or "the broker has not answered"
        if self.link.denied:
            return problem
        if time.monotonic() - self._rewound_at < _WARN_AFTER:  # it lets this producer in, and then hangs up
            return f"{problem}, so {too_large}"
        return f"{problem}. `tdstream serve` starts a service"

    def _transmit(self) -> None:
        if self.link.ready.is_set():
            self._expire()
            for each in list(islice(self.frames, self._sent, _WINDOW)):
                each.first_sent = min(each.first_sent, time.time())
                self.link.publish(self._topic, frame(each.body, self._first + self._sent, self._first))
                self._sent += 1

    def _expire(self) -> None:
        while self.frames and time.time() - self.frames[0].first_sent > _RESEND_FOR:
            self._expired += self._pop().steps
            self._sent = 0

    def _pop(self) -> _Frame:
        oldest = self.frames.popleft()
        self.bytes -= len(oldest.body)
        self._first += 1
        return oldest

    def _rewind(self) -> None:
        with self._changed:
            self._sent, self._probing = 0, False
            self._quiet_since = self._rewound_at = time.monotonic()
            self._transmit()

    def _probe(self) -> None:
        """After a silence, send only the oldest frame again: the service may just be busy."""
        with self._changed:
            self._transmit()  # nothing, unless frames have expired
            if self.frames and time.monotonic() - self._quiet_since > _RESEND_AFTER:
                self._quiet_since, self._probing = time.monotonic(), True
                self.link.publish(self._topic, frame(self.frames[0].body, self._first, self._first))

    def _receive(self, _connection: Connection, message: MQTTMessage) -> None:
        if message.retain:
            return
        try:
            receipt = json.loads(message.payload)
            last = int(receipt["seq"])
            refused = {refusal["seq"]: refusal["reason"] for refusal in receipt["refused"]}
        except (ValueError, KeyError, TypeError):
            log.warning("tdstream ignored a malformed receipt on %s", message.topic)
            return
        if (notice := receipt.get("notice")) not in (None, self._notice):
            log.warning("tdstream: %s", notice)
            self._notice = notice
        with self._changed:
            done = min(last + 1 - self._first, len(self.frames))
            self._obstacle = notice if done <= 0 else None
            if done <= 0:
                # The service is answering a later frame, so it never had the oldest.
                if self.frames and time.monotonic() - self._rewound_at > _RESEND_AFTER:
                    self._rewind()
                return
            for seq in range(self._first, self._first + done):
                steps = self._pop().steps
                if seq in refused:
                    self._refusals.append((steps, refused[seq]))
            self._sent = 0 if self._probing else max(self._sent - done, 0)
            self._quiet_since, self._probing = time.monotonic(), False
            self._transmit()
            self._changed.notify_all()
        self._on_receipt()
