"""The frame: an envelope as a fixed header and MessagePack with packed columns. See docs/messages.md."""

import struct
import zlib
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from tdstream_schemas import limits
from tdstream_schemas.batch import Batch, Keyed
from tdstream_schemas.errors import BadInput
from tdstream_schemas.packing import Packed, pack, unpack

_HEADER = struct.Struct("<3sBqqI")
_MAGIC = b"TDS"
_VERSION = 1

_Text = Annotated[str, msgspec.Meta(max_length=limits.KEY_LENGTH)]


class Header(NamedTuple):
    seq: int
    first: int
    checksum: int  # CRC-32 of the body


class Bookmark(NamedTuple):
    """A named note that changes from `expected` to `value` in the same commit as a batch, or neither does."""

    name: _Text
    expected: _Text | None
    value: _Text


class Content(NamedTuple):
    """What a message carries."""

    batch: Batch
    gamma: float | None = None
    bins: list[list[float]] | None = None
    bookmark: Bookmark | None = None


class _Body(msgspec.Struct, omit_defaults=True):
    rows: Annotated[int, msgspec.Meta(ge=0, le=limits.FRAME_STEPS)]
    columns: dict[str, Packed]
    keys: dict[str, list[str]] = {}
    gamma: float | None = None
    bins: list[list[float]] | None = None
    bookmark: Bookmark | None = None


_DECODER = msgspec.msgpack.Decoder(_Body)
_KEYED = ("state", "next_state", "action", "agent", "episode")


def encode_body(content: Content) -> bytes:
    batch, gamma, bins, bookmark = content
    keyed = batch.keyed()
    columns = {name: pack(column.codes) for name, column in keyed.items()}
    columns["reward"], columns["flags"] = pack(batch.reward), pack(batch.flags)
    keys = {name: column.keys for name, column in keyed.items() if column.keys is not None}
    return msgspec.msgpack.encode(_Body(len(batch), columns, keys, gamma, bins, bookmark))


def frame(body: bytes, seq: int = 0, first: int = 0) -> bytes:
    """`body` behind its header. Only the header changes when a frame is sent again."""
    return _HEADER.pack(_MAGIC, _VERSION, seq, first, zlib.crc32(body)) + body


def decode_header(data: bytes) -> Header:
    if len(data) < _HEADER.size or data[:3] != _MAGIC:
        raise BadInput("this is not a tdstream frame; JSON goes to .../transitions or .../events")
    _, version, seq, first, checksum = _HEADER.unpack_from(data)
    if version != _VERSION:
        raise BadInput(f"the frame has version {version}, but this tdstream reads version {_VERSION}")
    if not 0 <= first <= seq < 2**62:
        raise BadInput(f"the frame's numbers must have 0 <= first <= seq, not first {first} and seq {seq}")
    return Header(seq, first, checksum)


def decode_content(data: bytes) -> Content:
    """The content of a frame, checked so that it is safe to take in."""
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != decode_header(data).checksum:
        raise BadInput("the frame doesn't match its checksum")
    try:
        found = _DECODER.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"the frame is malformed: {error}") from None
    for name in ("state", "reward", "flags"):
        if name not in found.columns:
            raise BadInput(f"the frame has no {name} column")
    keyed = {
        name: Keyed(unpack(name, found.columns[name], found.rows, "iu"), found.keys.get(name))
        for name in _KEYED
        if name in found.columns
    }
    with np.errstate(invalid="ignore"):  # a signalling NaN is refused by name, as any NaN is
        reward = unpack("reward", found.columns["reward"], found.rows, "iuf").astype(np.float64)
    flags = unpack("flags", found.columns["flags"], found.rows, "iu")
    if flags.dtype != np.uint8:
        raise BadInput("flags must have the type u1")
    batch = Batch(reward=reward, flags=flags.copy(), **keyed).checked()
    return Content(batch, found.gamma, found.bins, found.bookmark)
