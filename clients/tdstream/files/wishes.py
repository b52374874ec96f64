"""The settings that a stream needs for some logs, from what the user asked for."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tdstream.files.logs import Logs
from tdstream.files.lookalikes import folded
from tdstream_schemas.cells import cell_key
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key


@dataclass(frozen=True)
class Wishes:
    gamma: float | None = None
    goal: Iterable[Any] = ()
    rewards: Mapping[Any, float] = field(default_factory=dict)
    idle_timeout: float | str | None = None

    def settings(self, events: bool, states: Collection[str] = ()) -> dict[str, Any]:
        """The settings that were asked for, with states spelled as among `states`."""
        goal = [self.goal] if isinstance(self.goal, str) else self.goal
        for_events = {
            "goal": [_key(state, states) for state in goal],
            "rewards": {_key(state, states): reward for state, reward in self.rewards.items()},
            "idle_timeout": self.idle_timeout,
        }
        asked = {name: value for name, value in for_events.items() if value not in (None, [], {})}
        if asked and not events:
            raise BadInput(
                "--goal, --reward and --idle-timeout are for event logs (session, time, event); "
                "transitions carry their own rewards and ends"
            )
        return asked if self.gamma is None else asked | {"gamma": self.gamma}


def settings_for(logs: Logs, wishes: Wishes, stream: dict[str, Any] | None) -> dict[str, Any]:
    """All the settings of a new stream, or those to change in `stream`. Adds to the logs' notes."""
    states = set(logs.events.states) if logs.events else set()
    asked = wishes.settings(logs.events is not None, states)
    if logs.events:
        settings = (stream or {}) | asked
        earning = [*settings.get("goal", ()), *settings.get("rewards", ())]
        if not earning and not logs.events.rewarded:
            raise BadInput(
                f"{logs.events.name}: has no reward column, so every value would be 0. Say what counts, "
                "with --goal STATE, --reward STATE=VALUE or --column reward=NAME"
            )
        if settings.get("goal") and logs.events.rewarded:
            logs.notes.append(f"{logs.events.name}: with a goal, the reward column doesn't count")
        absent = [
            f"no event is {state!r}{_nearest(state, states)}" for state in earning if state not in states
        ]
        # Refused while it still can be put right: a stream with data keeps its goals.
        if earning and len(absent) == len(earning) and stream is None:
            raise BadInput(f"{logs.events.name}: {absent[0]}")
        logs.notes += [f"{logs.events.name}: {note}" for note in absent]
    if stream is None:
        # A log is one body of evidence, whose first rows count as much as its last.
        return (
            {"kind": "events" if logs.events else "transitions", "follow": False}
            | (logs.sources[0].settings or {})
            | asked
        )
    if asked.get("gamma", stream["gamma"]) != stream["gamma"]:
        logs.notes.append(f"the stream's gamma changes from {stream['gamma']:g} to {asked['gamma']:g}")
    return changes(asked, stream)


def changes(asked: dict[str, Any], stream: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in asked.items() if stream.get(name) != value}


def _key(state: Any, states: Collection[str]) -> str:
    """As a query does: the exact key if the log has it, and else what the text spells."""
    try:
        return cell_key(state) if isinstance(state, str) and state not in states else state_key(state)
    except BadInput as error:
        raise BadInput(f"a goal or rewarded state {error}") from None


def _nearest(state: str, states: Collection[str]) -> str:
    spellings = {folded(other): other for other, _ in zip(states, range(10_000), strict=False)}
    near = difflib.get_close_matches(folded(state), spellings, n=1)
    return f"; did you mean {spellings[near[0]]!r}?" if near else ""
