"""The state key: the one text that stands for a state, an action or a label."""

import enum
import json
import math
from collections.abc import Mapping
from typing import Any

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput


def state_key(value: Any) -> str:
    """Return the key of `value`. Equal values have equal keys, whatever their types.

    >>> state_key(1.0), state_key(True), state_key("01")
    ('1', '1', '01')
    >>> state_key((11, 6, False)), state_key({"y": 2, "x": "a"})
    ('[11,6,0]', '{"x":"a","y":2}')
    """
    value = _plain(value)
    if value is None:
        raise BadInput("is missing")
    key = str(value) if isinstance(value, str) else _text(value, 0)
    if len(key) > limits.KEY_LENGTH:
        raise _too_long()
    if not key.isascii():
        try:
            key.encode()
        except UnicodeEncodeError:
            raise BadInput(f"{key!a} is not valid Unicode") from None
    return key


def _too_long() -> BadInput:
    return BadInput(f"is longer than {limits.KEY_LENGTH:,} characters as a key; send a shorter code for it")


def _plain(value: Any) -> Any:
    """Unwrap enums, and arrays and scalars of NumPy or its like, without importing them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return _plain(value.value) if isinstance(value, enum.Enum) else value


def _text(value: Any, depth: int) -> str:
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    value = _plain(value)
    if isinstance(value, int):
        if value.bit_length() > 3 * limits.KEY_LENGTH:
            raise _too_long()
        return str(int(value))
    if isinstance(value, float):
        if not math.isfinite(value):
            raise BadInput(f"holds {value}, which is not a finite number")
        return str(int(value)) if value.is_integer() else repr(value)
    if value is None or isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, list | tuple | Mapping):
        raise BadInput(f"is a {type(value).__name__}; use a number, a string, or a list or dict of them")
    if depth >= limits.NESTING:
        raise BadInput(f"is nested more than {limits.NESTING} deep")
    if len(value) > limits.KEY_LENGTH:
        raise _too_long()
    if isinstance(value, Mapping):
        fields = sorted((state_key(name), _text(item, depth + 1)) for name, item in value.items())
        return "{" + ",".join(f"{_text(name, depth)}:{item}" for name, item in fields) + "}"
    return "[" + ",".join([_text(item, depth + 1) for item in value]) + "]"
