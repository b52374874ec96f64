"""Columns of numbers as little-endian bytes, each in the narrowest type that holds it exactly."""

import struct
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tdstream_schemas.errors import BadInput

Packed = tuple[str, bytes]

_TYPES = {code: np.dtype("<" + code) for code in ("u1", "i1", "u2", "i2", "i4", "i8", "f4", "f8")}
_RANGES = [(code, np.iinfo(t).min, np.iinfo(t).max) for code, t in _TYPES.items() if t.kind != "f"]
_LISTED = {"q": np.int64, "d": np.float64, "?": np.bool_}
_WORTH_NARROWING = 32


def as_array(values: Sequence[Any], code: Literal["q", "d", "?"]) -> NDArray[Any]:
    """Python's numbers as a read-only array, three times as quickly as by NumPy. Raises `struct.error`."""
    return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), _LISTED[code])


def pack(column: NDArray[Any]) -> Packed:
    """The type code and bytes of `column`. A column of one repeated value holds it once."""
    code = f"{column.dtype.kind}{column.dtype.itemsize}"
    if len(column) >= _WORTH_NARROWING or (code not in _TYPES and len(column)):
        low, high = column.min(), column.max()
        if low == high:
            column = column[:1]
        if column.dtype.kind != "f":
            code = next(code for code, least, most in _RANGES if least <= low and high <= most)
        elif max(-low, high) < 1e38 and (column.astype(np.float32) == column).all():
            code = "f4"
    return code, column.astype(_TYPES[code], copy=False).tobytes()


def unpack(name: str, packed: Packed, rows: int, kinds: str) -> NDArray[Any]:
    """The column of `rows` numbers in `packed`, whose type must be of one of NumPy's `kinds`."""
    code, data = packed
    dtype = _TYPES.get(code)
    if dtype is None or dtype.kind not in kinds:
        raise BadInput(f"{name} can't have the type {code!r:.20}")
    if len(data) == rows * dtype.itemsize:
        return np.frombuffer(data, dtype)
    if len(data) == dtype.itemsize:
        return np.frombuffer(data, dtype).repeat(rows)
    raise BadInput(f"{name} has {len(data):,} bytes, which is not {rows:,} rows of {code}")
