"""The JSON forms of transitions, events, envelopes and queries, and their way into columns."""

from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, Self

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic_core import from_json
from typing_extensions import TypedDict

from tdstream_schemas import limits
from tdstream_schemas.batch import TERMINATED, TRUNCATED, Batch, Keyed, key_column
from tdstream_schemas.errors import BadInput
from tdstream_schemas.settings import Key, Reward, Unit, explain
from tdstream_schemas.topics import ID_PATTERN


def _also(name: str, short: str, description: str) -> Any:
    return Field(validation_alias=AliasChoices(name, short), description=f"{description} Also `{short}`.")


_State = Annotated[Any, _also("state", "s", "A string, a number, or an array or object of them.")]
_Reward = Annotated[Reward, _also("reward", "r", "A finite number.")]


class _Step(TypedDict, total=False):
    action: Annotated[Any, _also("action", "a", "Keyed as a state is.")]
    terminated: Annotated[bool | None, Field(description="Nothing follows. It wins over `truncated`.")]
    truncated: Annotated[bool | None, Field(description="The record stops, but the task goes on.")]
    done: Annotated[bool | None, Field(description="Terminated, unless `truncated` is true.")]


class Transition(_Step):
    """One step (s, a, r, s'). Steps that share `agent` and `episode` form a trajectory."""

    state: _State
    reward: _Reward
    next_state: NotRequired[Annotated[Any, _also("next_state", "s_next", "Required unless terminated.")]]
    agent: NotRequired[Any]
    episode: NotRequired[Any]


class Event(_Step):
    """A state reached in a session. It is paired with the next event of the same `episode`."""

    episode: Any
    state: _State
    reward: NotRequired[_Reward]


Number = Annotated[int, Field(ge=0, lt=2**62, strict=True)]


class Envelope(BaseModel):
    """Transitions or events, numbered so that they count exactly once."""

    producer: str = Field(pattern=f"^{ID_PATTERN}$", description="Random, and new for every run.")
    seq: Number = Field(description="Counts from 0.")
    first: Number = Field(default=0, description="The oldest number that has no receipt yet.")
    gamma: Unit | None = Field(default=None, description="Applies if the stream is new.")
    transitions: Any = Field(
        validation_alias=AliasChoices("transitions", "events"),
        description="An array of transitions, or of events (then also `events`).",
    )

    @model_validator(mode="after")
    def _first_is_not_ahead(self) -> Self:
        if self.first > self.seq:
            raise ValueError(f"first ({self.first}) can't be greater than seq ({self.seq})")
        return self


class Refusal(TypedDict):
    seq: int
    reason: str


class Receipt(TypedDict):
    """Every envelope up to `seq` is on disk, but for those refused."""

    seq: int
    refused: list[Refusal]
    notice: NotRequired[str]


class Query(BaseModel):
    """A question about values. With no `states` it asks for a page of all the visited states."""

    model_config = ConfigDict(extra="forbid")

    states: list[Key] | None = Field(default=None, max_length=limits.PAGE)
    id: Any = Field(default=None, description="Over MQTT, the answer repeats it.")
    learners: list[str] | None = Field(default=None, description="Answer from, and wait for, only these.")
    stderr: bool = Field(
        default=False, description=f"Add standard errors, for up to {limits.STDERR_STATES} states."
    )
    actions: bool = Field(default=False, description="Add each action's count, Q(s, a) and advantage.")
    limit: int = Field(default=10_000, ge=1, le=limits.PAGE)
    after: Key | None = Field(default=None, description="The `next` of the page before.")
    search: str | None = Field(default=None, description="Only states whose key contains this, in any case.")
    sort: str | None = Field(
        default=None, description="`state`, `value`, `visits` or a learner; by default new states come last."
    )
    descending: bool = False
    offset: int = Field(default=0, ge=0, description="Rows to skip.")
    wait: bool = Field(default=True, description="Give learners that are behind a second to catch up.")


class ExactValues(BaseModel):
    """A task's true values, from a simulator that has its model."""

    gamma: Unit
    values: dict[Key, Reward]


Row = dict[str, Any]
_ONE: dict[bool, TypeAdapter[Any]] = {False: TypeAdapter(Transition), True: TypeAdapter(Event)}
_MANY: dict[bool, TypeAdapter[Any]] = {False: TypeAdapter(list[Transition]), True: TypeAdapter(list[Event])}


def parse_json(payload: bytes) -> Any:
    try:
        return from_json(payload)
    except ValueError as error:
        raise BadInput(f"this is not valid JSON: {error}") from None


def envelope_of(document: Any) -> Envelope | None:
    """The envelope that `document` is, if it is one."""
    if not isinstance(document, dict) or "state" in document or "s" in document:
        return None
    if document.keys().isdisjoint(("transitions", "events", "seq")):
        return None
    try:
        return Envelope.model_validate(document)
    except ValidationError as error:
        raise explain(error) from None


def rows_of(document: Any, events: bool, agent: str | None = None) -> list[Row]:
    """The transitions or events of an object or an array; those that name no agent get `agent`."""
    rows: list[Row]
    try:
        if isinstance(document, list):
            rows = _MANY[events].validator.validate_python(document)
        else:
            rows = [_ONE[events].validator.validate_python(document)]
    except ValidationError as error:
        raise explain(error) from None
    if agent is not None and not events:
        for row in rows:
            if row.get("agent") is None:
                row["agent"] = agent
    return rows


def batch_of(rows: Sequence[Row], events: bool) -> Batch:
    """Validated rows as a checked batch."""
    flags = [
        TERMINATED
        if row.get("terminated")
        else TRUNCATED
        if row.get("truncated")
        else TERMINATED
        if row.get("done")
        else 0
        for row in rows
    ]
    states = [row["state"] for row in rows]
    next_states = None
    if not events:
        # A last step's next state is never read; its own state keeps the column of one type.
        next_states = [
            row["state"] if flag == TERMINATED else row.get("next_state")
            for row, flag in zip(rows, flags, strict=True)
        ]

    def optional(name: str) -> Keyed | None:
        values = [row.get(name) for row in rows]
        return None if values.count(None) == len(values) else key_column(name, values)

    return Batch(
        state=key_column("state", states),
        reward=np.array([row.get("reward", 0.0) for row in rows], np.float64),
        flags=np.frombuffer(bytearray(flags), np.uint8),
        next_state=None if next_states is None else key_column("next_state", next_states),
        action=optional("action"),
        agent=optional("agent"),
        episode=optional("episode"),
    ).checked()
