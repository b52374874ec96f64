"""A stream's settings and its learners'."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key


def explain(error: ValidationError) -> BadInput:
    """A pydantic error as one line that names the field and the cause."""
    first = error.errors(include_url=False, include_input=False)[0]
    return BadInput(first_error(first["loc"], first["msg"]))


def first_error(location: Sequence[int | str], message: str) -> str:
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    cause = message.removeprefix("Value error, ")[:300]
    return f"{where.removeprefix('.')[:200]}: {cause}" if where else cause


def _either(rule: str) -> WrapValidator:
    """One plain message in place of one for each member of a union."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"must be {rule}") from None

    return WrapValidator(validate)


def _rising(edges: list[float]) -> list[float]:
    if not all(map(math.isfinite, edges)) or any(low >= high for low, high in pairwise(edges)):
        raise ValueError("bin edges must be finite and rising")
    return edges


Unit = Annotated[float, Field(ge=0, le=1, strict=True)]
Reward = Annotated[float, Field(ge=-limits.REWARD, le=limits.REWARD, allow_inf_nan=False, strict=True)]
Key = Annotated[str, BeforeValidator(state_key)]
Alpha = Annotated[
    Annotated[float, Field(gt=0, le=1, strict=True)] | Literal["auto", "mean"],
    _either('a number in (0, 1], "mean" or "auto"'),
]
Since = Annotated[
    Annotated[int, Field(ge=0, lt=2**62, strict=True)] | Literal["now"],
    _either('a journal position or "now"'),
]
IdleTimeout = Annotated[
    Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)] | Literal["never"],
    _either('a number of seconds or "never"'),
]
Bins = list[Annotated[list[float], AfterValidator(_rising)]]
LearnerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True, serialize_by_alias=True)


class _Learner(_Model):
    initial: Reward = 0.0
    since: Since | None = Field(
        default=None, description='The journal position to start from; "now" is the latest.'
    )
    gamma: Unit | None = Field(default=None, description="Overrides the stream's.")


class TD0Settings(_Learner):
    kind: Literal["td0"] = "td0"
    alpha: Alpha = "auto"


class NStepSettings(_Learner):
    kind: Literal["nstep"] = "nstep"
    n: int = Field(default=4, ge=1, le=10_000)
    alpha: Alpha = "auto"


class TDLambdaSettings(_Learner):
    kind: Literal["td_lambda"] = "td_lambda"
    lambda_: Annotated[Unit | Literal["auto"], _either('a number in [0, 1] or "auto"')] = Field(
        default="auto",
        alias="lambda",
        description='"auto" adapts with dutch traces and alpha "auto", else is 0.9.',
    )
    alpha: Alpha = "auto"
    trace: Literal["dutch", "accumulating", "replacing"] = "dutch"


class MonteCarloSettings(_Learner):
    kind: Literal["mc"] = "mc"
    visit: Literal["first", "every"] = "first"
    alpha: Alpha = "auto"


class LambdaReturnSettings(_Learner):
    kind: Literal["lambda_return"] = "lambda_return"
    lambda_: Unit = Field(default=0.9, alias="lambda")
    alpha: Alpha = "auto"


class BatchTDSettings(_Learner):
    kind: Literal["batch_td"] = "batch_td"


LearnerSettings = Annotated[
    TD0Settings
    | NStepSettings
    | TDLambdaSettings
    | MonteCarloSettings
    | LambdaReturnSettings
    | BatchTDSettings,
    Field(discriminator="kind"),
]


def _default_learners() -> dict[str, LearnerSettings]:
    return {
        "td_lambda": TDLambdaSettings(),
        "td0": TD0Settings(),
        "mc": MonteCarloSettings(),
        "batch_td": BatchTDSettings(),
    }


class StreamSettings(_Model):
    """In a change of settings every field is optional, and one left out keeps its value."""

    kind: Literal["transitions", "events"] = Field(default="transitions", description="Chooses the defaults.")
    gamma: Unit = 0.99
    primary: LearnerName = "td_lambda"
    learners: dict[LearnerName, LearnerSettings] = Field(
        default_factory=_default_learners, min_length=1, max_length=limits.LEARNERS
    )
    follow: bool = Field(default=True, description="Let the values follow a policy or task that changes.")
    goal: list[Key] = Field(default=[], description="Events in these states earn 1 and end their session.")
    rewards: dict[Key, Reward] = Field(
        default={}, description="The reward of an event in each of these states."
    )
    idle_timeout: IdleTimeout | None = Field(
        default=None, description="A session idle this long has terminated."
    )
    bins: Bins | None = Field(
        default=None, description="The inner edges of each dimension of an observation."
    )
    keep: int | None = Field(default=None, ge=2**20, lt=2**62, description="The bytes of journal to keep.")

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        if self.primary not in self.learners:
            raise ValueError(
                f"primary: {self.primary} is not among the learners ({', '.join(self.learners)})"
            )
        if taken := self.learners.keys() & {"state", "value", "visits"}:
            raise ValueError(f"learners: {taken.pop()} is the name of a column; choose another")
        return self

    def governs(self, learner: LearnerSettings) -> bool:
        """Whether `learner` follows the policy. A step size or a start that the user chose keeps its definition."""
        return self.follow and learner.since is None and getattr(learner, "alpha", "auto") == "auto"

    def changed(self, change: dict[str, Any]) -> "StreamSettings":
        """These settings with the fields of `change`. A primary that is gone passes to the first learner."""
        fields = self.model_dump() | change
        learners = fields["learners"]
        if "primary" not in change and isinstance(learners, dict) and self.primary not in learners:
            fields["primary"] = next(iter(learners), self.primary)
        try:
            return StreamSettings.model_validate(fields)
        except ValidationError as error:
            raise explain(error) from None


def new_settings(chosen: dict[str, Any]) -> StreamSettings:
    """A new stream's settings: `chosen` over the defaults for transitions or for events.

    Events default to Monte Carlo at γ = 1, because pages and funnel steps are rarely Markov states.
    """
    for_events = any(chosen.get(field) for field in ("goal", "rewards", "idle_timeout"))
    if chosen.get("kind", "events" if for_events else "transitions") == "events":
        return StreamSettings(kind="events", gamma=1.0, primary="mc", follow=False).changed(chosen)
    return StreamSettings().changed(chosen)
