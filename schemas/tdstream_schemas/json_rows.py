"""JSON transitions and events into columns.

The models in messages.py say what the fields are. Here they are checked a column at a time, which is
several times quicker than making a model of each row.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, reduce
from operator import iadd
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from tdstream_schemas.batch import REWARD_RULE, TERMINATED, TRUNCATED, Batch, Keyed, key_column
from tdstream_schemas.errors import BadInput
from tdstream_schemas.messages import Envelope, Event, Transition, parse_json
from tdstream_schemas.packing import as_array
from tdstream_schemas.settings import explain

_SAMPLE = 1024  # bytes


class Rows(NamedTuple):
    """Unchecked values: a column for each field that some row has, with None where a row lacks it."""

    size: int
    columns: dict[str, list[Any]]


def _spellings(model: type[BaseModel]) -> dict[str, str]:
    """Each spelling's field. A field's first spelling wins over its second."""
    return {
        str(spelling): name
        for name, field in model.model_fields.items()
        for spelling in getattr(field.validation_alias, "choices", [name])
    }


def _struct(name: str, spellings: Iterable[str], **options: Any) -> Any:
    """An object's values, unchecked; None where absent."""
    return msgspec.defstruct(name, [(spelling, Any, None) for spelling in spellings], gc=False, **options)


_FIELDS = _spellings(Transition)  # an event's are among these
_Row = _struct("Row", _FIELDS)
_Object = _struct("Object", _spellings(Envelope), bases=(_Row,))
_ROWS: Any = list[_Row] | _Object  # type: ignore[valid-type]
_DECODER = msgspec.json.Decoder(_ROWS)
_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


@cache
def _narrow_decoder(spellings: tuple[str, ...]) -> Any:
    row = _struct("Row", spellings, forbid_unknown_fields=True)
    return msgspec.json.Decoder(list[row])  # type: ignore[valid-type]


def _decoded(payload: bytes) -> Any:
    if len(payload) > 8 * _SAMPLE:
        # Absent fields take time too, and most arrays go on as they begin.
        sample = payload[:_SAMPLE] + b'"terminated" "truncated"'
        with suppress(*_MALFORMED):
            return _narrow_decoder(tuple(s for s in _FIELDS if f'"{s}"'.encode() in sample)).decode(payload)
    try:
        return _DECODER.decode(payload)
    except _MALFORMED:
        # Python writes NaN into JSON. The lenient parser reads it, so that it can be refused by name.
        return _converted(parse_json(payload))


def read_json(payload: bytes, agent: str | None) -> Rows | Envelope:
    """The envelope in `payload`, or its rows; those that name no agent get `agent`."""
    found = _decoded(payload)
    if (
        isinstance(found, list)
        or (found.state, found.s) != (None, None)
        or (found.seq, found.transitions, found.events) == (None, None, None)
    ):
        return _rows(found, agent)
    fields = {name: value for name, value in msgspec.structs.asdict(found).items() if value is not None}
    # A bad gamma is bad content: it must use up its number, and so is checked with the rows.
    return _envelope(fields | {"gamma": None}).model_copy(update={"gamma": found.gamma})


def rows_in(envelope: Envelope, agent: str | None) -> Rows:
    return _rows(_converted(_envelope(dict(envelope)).transitions), agent)


def _envelope(fields: dict[str, Any]) -> Envelope:
    try:
        return Envelope.model_validate(fields)
    except ValidationError as error:
        raise explain(error) from None


def _converted(document: Any) -> Any:
    try:
        return msgspec.convert(document, _ROWS)
    except msgspec.ValidationError as error:
        raise BadInput(f"a message must be an object or an array of objects: {error}") from None


def _rows(found: Any, agent: str | None) -> Rows:
    structs = found if isinstance(found, list) else [found]
    spellings = structs[0].__struct_fields__ if structs else ()
    values: list[Any] = reduce(iadd, map(msgspec.structs.astuple, structs), [])
    columns: dict[str, list[Any]] = {}

    def fill(name: str, column: list[Any]) -> None:
        if name in columns:
            column = [
                late if early is None else early for early, late in zip(columns[name], column, strict=True)
            ]
        columns[name] = column

    for place, spelling in enumerate(spellings[: len(_FIELDS)]):
        column = values[place :: len(spellings)]
        if column[0] is not None or column.count(None) < len(column):
            fill(_FIELDS[spelling], column)
    if agent is not None:
        fill("agent", [agent] * len(structs))
    return Rows(len(structs), columns)


def joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    names = {name for part in parts for name in part.columns}
    columns: dict[str, list[Any]] = {
        name: reduce(iadd, [part.columns.get(name) or [None] * part.size for part in parts], [])
        for name in names
    }
    return Rows(sum(part.size for part in parts), columns)


def batch_of(rows: Rows, events: bool) -> Batch:
    """The rows as a checked batch."""
    model, size, columns = Event if events else Transition, rows.size, dict(rows.columns)

    def flag(name: str) -> Any:
        if name not in columns:
            return np.zeros(size, np.bool_)
        return as_array(_validated(model, name, columns[name]), "?")

    def keyed(name: str) -> Keyed | None:
        return key_column(name, columns[name]) if name in columns and name in model.model_fields else None

    truncated = flag("truncated")
    terminated = flag("terminated") | flag("done") & ~truncated
    absent = [None] * size
    states, rewards = columns.get("state", absent), columns.get("reward", absent)
    if events:
        rewards = [0.0 if reward is None else reward for reward in rewards]
    else:
        # A last step's next state is never read; its own state keeps the column of one type.
        next_states = columns["next_state"] = list(columns.get("next_state", absent))
        for row in np.flatnonzero(terminated).tolist():
            next_states[row] = states[row]
    return Batch(
        state=key_column("state", states),
        reward=as_array(_validated(model, "reward", rewards), "d"),
        flags=np.where(terminated, np.uint8(TERMINATED), truncated * np.uint8(TRUNCATED)),
        **{name: keyed(name) for name in ("next_state", "action", "agent", "episode")},
    ).checked()


@cache
def _column_type(model: type[BaseModel], name: str) -> TypeAdapter[list[Any]]:
    field = model.model_fields[name]
    item = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return TypeAdapter(list[item])  # type: ignore[valid-type]


def _validated(model: type[BaseModel], name: str, column: Sequence[Any]) -> list[Any]:
    try:
        return _column_type(model, name).validate_python(column)
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{name}[{first['loc'][0]}]" if len(column) > 1 else name
        cause = REWARD_RULE if name == "reward" else "must be true or false"
        raise BadInput(f"{where} {'is missing' if first['input'] is None else cause}") from None
