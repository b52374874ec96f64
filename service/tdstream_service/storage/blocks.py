"""How a run of steps, or any other value, is stored as one checksummed blob."""

import zlib
from typing import Any

import msgspec

from tdstream_schemas.packing import pack, unpack
from tdstream_service.learners.steps import Steps

_COLUMNS = {"state": "i4", "action": "i4", "reward": "f8", "next_state": "i4", "slot": "i4", "flags": "u1"}


def seal(value: Any) -> bytes:
    body = msgspec.msgpack.encode(value)
    return body + zlib.crc32(body).to_bytes(4, "little")


def unseal(blob: bytes) -> Any:
    """The value in `blob`. SQLite checks its own structure, not this, and a bad index would reach a kernel."""
    body = memoryview(blob)[:-4]
    if zlib.crc32(body).to_bytes(4, "little") != blob[-4:]:
        raise msgspec.DecodeError("a record doesn't match its checksum")
    return msgspec.msgpack.decode(body)


def encode_steps(steps: Steps) -> bytes:
    return seal([steps.size, steps.states, steps.slots, *(pack(getattr(steps, name)) for name in _COLUMNS)])


def decode_steps(blob: bytes) -> Steps:
    size, states, slots, *packed = unseal(blob)
    columns = {
        name: unpack(name, column, size, "iuf").astype(dtype)
        for (name, dtype), column in zip(_COLUMNS.items(), packed, strict=True)
    }
    return Steps(**columns, states=states, slots=slots)
