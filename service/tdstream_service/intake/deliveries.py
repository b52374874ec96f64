"""A message on its way into a stream, and how each form of it is read."""

import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from tdstream_schemas import limits
from tdstream_schemas.batch import Batch
from tdstream_schemas.errors import BadInput, TdstreamError
from tdstream_schemas.frames import Content, decode_content, decode_header
from tdstream_schemas.json_rows import Rows, batch_of, read_json, rows_in
from tdstream_schemas.messages import Receipt
from tdstream_schemas.topics import is_id

Channel = Literal["transitions", "events", "frames"]


@dataclass(slots=True)
class Delivery:
    """`done` is given the deliveries that are committed or have failed, with their outcomes filled in."""

    channel: Channel
    sender: str | None
    payload: bytes | Batch
    done: Callable[[list["Delivery"]], None]
    origin: Any = None  # whatever `done` needs to answer
    insistent: bool = False  # nobody will send it again, so after a passing failure it must be tried again
    arrived: float = field(default_factory=time.monotonic)

    accepted: int = 0
    error: TdstreamError | None = None
    producer: str | None = None
    receipt: Receipt | None = None

    @property
    def size(self) -> int:
        return 512 + (len(self.payload) if isinstance(self.payload, bytes) else 32 * len(self.payload))


class Numbered(NamedTuple):
    """An envelope. Its content is read only if its number is the next, and may then be refused."""

    producer: str
    seq: int
    first: int
    checksum: int
    content: Callable[[], Content]


def read(delivery: Delivery) -> Numbered | Content | Rows:
    """An envelope, a bare batch, or the rows of a bare JSON message."""
    payload, sender, events = delivery.payload, delivery.sender, delivery.channel == "events"
    if isinstance(payload, Batch):
        return Content(payload)
    if sender is not None and not is_id(sender):
        raise BadInput(f"the topic's id {sender!r:.80} must be 1 to 64 letters, digits, '_' and '-'")
    if delivery.channel == "frames" and sender is not None:
        return Numbered(sender, *decode_header(payload), lambda: decode_content(_bounded(payload)))
    if delivery.channel == "frames":
        return decode_content(_bounded(payload))
    envelope = read_json(_bounded(payload), sender)
    if isinstance(envelope, Rows):
        return envelope

    def content() -> Content:
        return Content(batch_of(rows_in(envelope, sender), events), envelope.gamma)

    checksum = zlib.crc32(msgspec.json.encode([events, sender, envelope.transitions], order="sorted"))
    return Numbered(envelope.producer, envelope.seq, envelope.first, checksum, content)


def _bounded(payload: bytes) -> bytes:
    if len(payload) > limits.MESSAGE_BYTES:
        raise BadInput(f"the message has {len(payload):,} bytes, and the limit is {limits.MESSAGE_BYTES:,}")
    return payload
