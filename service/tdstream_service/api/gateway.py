"""The service's side of MQTT: messages to intakes; receipts, errors and answers back."""

import logging
import secrets
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import msgspec
from paho.mqtt.client import MQTTMessage

from tdstream.brokers import Broker
from tdstream.link import Connection, Link
from tdstream_schemas.errors import TdstreamError, Unavailable
from tdstream_schemas.messages import Query, Receipt, parse_json
from tdstream_schemas.topics import Topic, is_id
from tdstream_service.api.replies import WAITERS, parsed
from tdstream_service.catalog import Catalog, is_glob
from tdstream_service.intake.deliveries import Channel, Delivery
from tdstream_service.queries import values_reply

log = logging.getLogger(__name__)

_QUERIES = 1024  # waiting at once; past that the answer is an error


def stream_filters(patterns: Sequence[str]) -> list[str]:
    """What stands for the stream in each subscription. Overlapping filters would deliver twice."""
    return ["+"] if any(map(is_glob, patterns)) else sorted(set(patterns))


class _Origin(NamedTuple):
    topic: Topic
    connection: Connection
    mid: int
    qos: int


def _is_implied(receipt: Receipt, later: Receipt) -> bool:
    """Whether a later receipt of the same commit says all that this one does."""
    return receipt["seq"] < later["seq"] and not receipt["refused"] and "notice" not in receipt


class Gateway:
    """With `queued`, the broker keeps bare messages until they are acknowledged, which is after the commit."""

    def __init__(self, catalog: Catalog, brokers: Sequence[Broker], queued: bool) -> None:
        self._catalog = catalog
        self._arrived: dict[str, list[Delivery]] = {}
        self._topics: dict[str, Topic | None] = {}
        self._queries = threading.BoundedSemaphore(_QUERIES)
        self._marker, self._drained = secrets.token_bytes(16), threading.Event()
        self._stopping = threading.Event()
        self._streams = stream_filters(catalog.patterns)
        # Frames and queries are sent again anyway, and would crowd bare messages out of the broker's queue.
        channels = {"transitions/#": int(queued), "events/#": int(queued), "frames/+": 0, "query/+": 0}
        filters = {
            str(Topic(stream, channel)): qos for stream in self._streams for channel, qos in channels.items()
        }
        # The broker's session still has the filters of runs with other --streams, and they may overlap.
        past = {stream for pattern in catalog.past_patterns for stream in stream_filters([pattern])}
        stale = [str(Topic(stream, channel)) for stream in past - {*self._streams} for channel in channels]
        self.link: Link = Link(
            brokers,
            catalog.service_id,
            filters,
            self._receive,
            on_ready=lambda: self.link.unsubscribe(stale),
            on_read=self._hand_over,
            persistent=queued,
        )

    def stop_taking(self) -> None:
        """Take what the broker has already accepted, as far as a marker sent now, and nothing more."""
        if self.link.ready.is_set():
            self.link.publish(
                str(Topic(self._streams[0].replace("+", "_"), "query", "stopping")), self._marker
            )
            self._drained.wait(2)
        self._stopping.set()

    def _topic(self, text: str) -> Topic | None:
        """The topic, if it is one of this service's."""
        if text not in self._topics:
            if len(self._topics) > 2**16:
                self._topics.clear()
            topic = Topic.parse(text) if text.count("/") >= 2 else None
            ours = topic and topic.channel in ("transitions", "events", "frames", "query")
            self._topics[text] = (
                topic if topic and ours and self._catalog.serves(topic.stream.lower()) else None
            )
        return self._topics[text]

    def _receive(self, connection: Connection, message: MQTTMessage) -> None:
        if message.payload == self._marker:
            self._hand_over()
            self._drained.set()
            return
        if self._stopping.is_set():
            return
        topic = self._topic(message.topic)
        if topic is None or message.retain:  # a retained message would count again at every restart
            connection.ack(message.mid, message.qos)
        elif topic.channel == "query":
            self._ask(topic, bytes(message.payload))
        elif topic.channel != "frames" or topic.sender is not None:
            origin = _Origin(topic, connection, message.mid, message.qos)
            channel = cast(Channel, topic.channel)
            delivery = Delivery(
                channel, topic.sender, bytes(message.payload), self._answer, origin, channel != "frames"
            )
            self._arrived.setdefault(topic.stream.lower(), []).append(delivery)

    def _hand_over(self) -> None:
        arrived, self._arrived = self._arrived, {}
        for name, deliveries in arrived.items():
            while deliveries and not self._stopping.is_set():
                deliveries = self._offer(name, deliveries)
        self._catalog.trouble = None

    def _offer(self, name: str, deliveries: list[Delivery]) -> list[Delivery]:
        """Return those to offer again. Holding this thread is what slows senders that don't resend."""
        insistent = [delivery for delivery in deliveries if delivery.insistent]
        try:
            intake = self._catalog.get(name, create=True).intake
            return [] if intake.offer(deliveries, 0.25 if insistent else 0) else insistent
        except TdstreamError as error:
            # A failure that is not one stream's own, such as a full disk, is worth holding all of them for.
            if type(error) is Unavailable and insistent and name not in self._catalog.broken:
                self._catalog.trouble = error
                self._stopping.wait(0.25)
                return insistent
            log.warning("a message for %r was refused: %s", name[:80], error)
            for delivery in deliveries:
                delivery.error = error
            self._answer(deliveries)
            return []

    def _answer(self, deliveries: list[Delivery]) -> None:
        replies: list[tuple[Topic, Any]] = []
        latest = {each.origin.topic: each.receipt for each in deliveries if each.receipt}
        for delivery in deliveries:
            (stream, _, sender), connection, mid, qos = cast(_Origin, delivery.origin)
            if delivery.receipt is not None:
                if delivery.channel != "frames" or not _is_implied(
                    delivery.receipt, latest[delivery.origin.topic]
                ):
                    replies.append((Topic(stream, "receipts", delivery.producer), delivery.receipt))
            elif delivery.error is not None:
                sender = sender if sender is not None and is_id(sender) else None
                if delivery.channel == "frames" and sender:
                    nothing = {"seq": -1, "refused": [], "notice": str(delivery.error)}
                    replies.append((Topic(stream, "receipts", sender), nothing))
                else:
                    replies.append((Topic(stream, "errors", sender), {"detail": str(delivery.error)}))
            if qos:
                connection.ack(mid, qos)
        for topic, body in replies:
            self.link.publish(str(topic), msgspec.json.encode(body))
        self.link.write()

    def _ask(self, topic: Topic, payload: bytes) -> None:
        def answer(admitted: bool) -> None:
            asked = None
            try:
                document = parse_json(payload)
                asked = document.get("id") if isinstance(document, dict) else None
                if not admitted:
                    raise Unavailable("too many queries are waiting; ask again")
                body = values_reply(self._catalog.get(topic.stream), parsed(Query, payload))
            except TdstreamError as error:
                body = {"detail": str(error)}
            except Exception as error:
                log.exception("a query failed")
                body = {"detail": f"internal error: {error!r}"}
            finally:
                if admitted:
                    self._queries.release()
            self.link.publish(
                str(topic._replace(channel="answer")), msgspec.json.encode({"id": asked} | body)
            )

        if self._queries.acquire(blocking=False):
            WAITERS.submit(answer, True)
        else:
            answer(False)
