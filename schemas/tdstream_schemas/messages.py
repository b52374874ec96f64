"""The JSON forms of transitions, events, envelopes and queries."""

from typing import Annotated, Any, NotRequired, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator
from pydantic_core import from_json
from typing_extensions import TypedDict

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput
from tdstream_schemas.settings import Key, Reward, Unit
from tdstream_schemas.topics import ID_PATTERN


def _also(name: str, short: str, description: str) -> Any:
    return Field(validation_alias=AliasChoices(name, short), description=f"{description} Also `{short}`.")


class _Step(BaseModel):
    state: Annotated[Any, _also("state", "s", "A string, a number, or an array or object of them.")]
    action: Annotated[Any, _also("action", "a", "Keyed as a state is.")] = None
    terminated: bool | None = Field(default=None, description="Nothing follows. It wins over `truncated`.")
    truncated: bool | None = Field(default=None, description="The record stops, but the task goes on.")
    done: bool | None = Field(default=None, description="Terminated, unless `truncated` is true.")


class Transition(_Step):
    """One step (s, a, r, s'). Steps that share `agent` and `episode` form a trajectory."""

    reward: Annotated[Reward, _also("reward", "r", "A finite number.")]
    next_state: Annotated[Any, _also("next_state", "s_next", "Required unless terminated.")] = None
    agent: Any = None
    episode: Any = None


class Event(_Step):
    """A state reached in a session. It is paired with the next event of the same `episode`."""

    episode: Any
    reward: Annotated[Reward, _also("reward", "r", "Part of this state's value.")] = 0.0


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


def parse_json(payload: bytes) -> Any:
    try:
        return from_json(payload)
    except ValueError as error:
        raise BadInput(f"this is not valid JSON: {error}") from None
