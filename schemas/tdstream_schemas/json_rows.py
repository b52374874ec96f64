"""JSON transitions and events into columns.

The models in messages.py say what the fields are. Here they are checked a column at a time, which is
several times quicker than making a model of each row.
"""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic import AliasChoices, BaseModel, TypeAdapter, ValidationError

from tdstream_schemas.batch import REWARD_RULE, TERMINATED, TRUNCATED, Batch, Keyed, key_column
from tdstream_schemas.errors import BadInput
from tdstream_schemas.messages import Envelope, Event, Transition, parse_json
from tdstream_schemas.settings import explain


def _spellings(model: type[BaseModel]) -> dict[str, list[str]]:
    return {
        name: list(map(str, alias.choices))
        if isinstance(alias := field.validation_alias, AliasChoices)
        else [name]
        for name, field in model.model_fields.items()
    }


def _struct(name: str, model: type[BaseModel], base: type[msgspec.Struct]) -> Any:
    """An object's values, unchecked, under every spelling of the model's fields; None where absent."""
    fields = [(spelling, Any, None) for spellings in _spellings(model).values() for spelling in spellings]
    return msgspec.defstruct(name, fields, bases=(base,), gc=False)


Row = Any
_SPELLINGS = _spellings(Transition)  # an event's fields are among these
_Row = _struct("Row", Transition, msgspec.Struct)
_Object = _struct("Object", Envelope, _Row)
_ROWS: Any = list[_Row] | _Object  # type: ignore[valid-type]
_DECODER = msgspec.json.Decoder(_ROWS)


def read_json(payload: bytes, agent: str | None) -> list[Row] | Envelope:
    """The envelope in `payload`, or its rows; those that name no agent get `agent`."""
    try:
        found = _DECODER.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # Python writes NaN into JSON. The lenient parser reads it, so that it can be refused by name.
        found = _converted(parse_json(payload))
    if isinstance(found, list) or found.state is not None or found.s is not None:
        return _labelled(found, agent)
    if found.seq is None and found.transitions is None and found.events is None:
        return [found]
    fields = {name: value for name, value in msgspec.structs.asdict(found).items() if value is not None}
    # A bad gamma is bad content: it must use up its number, and so is checked with the rows.
    return _envelope(fields | {"gamma": None}).model_copy(update={"gamma": found.gamma})


def rows_in(envelope: Envelope, agent: str | None) -> list[Row]:
    return _labelled(_converted(_envelope(dict(envelope)).transitions), agent)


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


def _labelled(found: Any, agent: str | None) -> list[Row]:
    rows = found if isinstance(found, list) else [found]
    for row in rows if agent is not None else ():
        if row.agent is None:
            row.agent = agent
    return rows


def batch_of(rows: Sequence[Row], events: bool) -> Batch:
    """The rows as a checked batch."""
    model, size = Event if events else Transition, len(rows)
    columns = _columns(rows)

    def flag(name: str) -> Any:
        return (
            np.array(_validated(model, name, columns[name]), np.bool_)
            if name in columns
            else np.zeros(size, np.bool_)
        )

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
        reward=np.array(_validated(model, "reward", rewards), np.float64),
        flags=np.where(terminated, TERMINATED, truncated * TRUNCATED).astype(np.uint8),
        **{name: keyed(name) for name in ("next_state", "action", "agent", "episode")},
    ).checked()


def _columns(rows: Sequence[Row]) -> dict[str, Sequence[Any]]:
    """Each field that some row has, with its first spelling that each row has."""
    transposed = zip(*map(msgspec.structs.astuple, rows), strict=False)
    spelled = dict(zip(_Row.__struct_fields__, transposed, strict=False))
    columns: dict[str, Sequence[Any]] = {}
    for name, spellings in _SPELLINGS.items() if rows else ():
        for column in map(spelled.__getitem__, spellings):
            if column[0] is None and column.count(None) == len(column):
                continue
            if name in columns:
                column = [
                    late if early is None else early
                    for early, late in zip(columns[name], column, strict=True)
                ]
            columns[name] = column
    return columns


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
