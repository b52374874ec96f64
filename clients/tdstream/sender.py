"""The calls that send steps: each checks its arguments at once and gathers them into batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from tdstream_schemas.batch import (
    NEXT_RULE,
    REWARD_RULE,
    TERMINATED,
    TRUNCATED,
    Batch,
    Keyed,
    key_column,
    make_batch,
)
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key
from tdstream_schemas.limits import REWARD
from tdstream_schemas.packing import as_array

BATCH_ROWS = 2**15
FIELDS = 6
_EVENT = 4  # marks a gathered row, and goes no further
_SCALARS = frozenset((int, bool, float, str, np.int64))
_remembered_key = lru_cache(maxsize=2**16)(state_key)


class Sender(ABC):
    """Gathers single steps, and calls `_ship` once `_due` fields are waiting."""

    def __init__(self) -> None:
        # Rows lie flat, so that adding one is a single atomic call and a column is a slice.
        self._fields: list[Any] = []
        self._due = BATCH_ROWS * FIELDS

    def send(
        self,
        state: Any,
        action: Any,
        reward: Any,
        next_state: Any = None,
        terminated: Any = False,
        truncated: Any = False,
        episode: Any = None,
    ) -> None:
        """Send one transition. `action` may be None, and so may `next_state` if `terminated`."""
        if type(state) is not int or state.bit_length() > 63:
            state = _key("state", state)
        if action is not None and (type(action) is not int or action.bit_length() > 63):
            action = _key("action", action)
        if type(reward) is not float or not abs(reward) <= REWARD:
            reward = _reward(reward)
        flags = 0 if terminated is False and truncated is False else _flags(terminated, truncated)
        if flags == TERMINATED:
            next_state = state  # never read; this keeps the column of one type
        elif type(next_state) is not int or next_state.bit_length() > 63:
            if next_state is None:
                raise BadInput(f"next_state {NEXT_RULE}")
            next_state = _key("next_state", next_state)
        if episode is not None and (type(episode) is not int or episode.bit_length() > 63):
            episode = _key("episode", episode)
        fields = self._fields
        fields += (state, action, reward, next_state, episode, flags)
        if len(fields) >= self._due:
            self._ship()

    def event(
        self,
        episode: Any,
        state: Any,
        reward: Any = 0.0,
        action: Any = None,
        terminated: Any = False,
        truncated: Any = False,
    ) -> None:
        """Send that the session `episode` has reached `state`. The service pairs it with the next."""
        self._fields += (
            _key("state", state),
            None if action is None else _key("action", action),
            _reward(reward),
            None,
            _key("episode", episode),
            _flags(terminated, truncated) | _EVENT,
        )
        if len(self._fields) >= self._due:
            self._ship()

    def send_batch(
        self,
        states: Any,
        actions: Any,
        rewards: Any,
        next_states: Any,
        terminated: Any = False,
        truncated: Any = False,
        episode: Any = None,
        agent: Any = None,
    ) -> None:
        """Send sequences or arrays of transitions. If any row is bad, none is sent.

        `actions` may be None. The last four are one value for all rows, or one for each.
        """
        if next_states is None:
            next_states = [None] * np.size(rewards)
        self.send_columns(
            make_batch(
                states,
                rewards,
                next_states,
                actions=actions,
                terminated=terminated,
                truncated=truncated,
                episode=episode,
                agent=agent,
            )
        )

    @abstractmethod
    def send_columns(self, batch: Batch) -> None:
        """Send a ready batch, after the steps gathered so far."""

    @abstractmethod
    def _ship(self) -> None:
        """Send the steps gathered so far."""

    def _gathered(self) -> Iterator[Batch]:
        """Take the gathered rows, as a batch for each run of transitions or of events."""
        count = len(self._fields)
        if not count:
            return
        columns = [self._fields[field:count:FIELDS] for field in range(FIELDS)]
        del self._fields[:count]
        marks = np.frombuffer(bytearray(columns.pop()), np.uint8)
        events = marks >= _EVENT
        starts = np.flatnonzero(events[1:] != events[:-1]) + 1
        for start, stop in pairwise([0, *starts.tolist(), len(marks)]):
            state, action, reward, next_state, episode = (
                [column[start:stop] for column in columns] if len(starts) else columns
            )
            yield Batch(
                state=key_column("state", state),
                reward=as_array(reward, "d"),
                flags=marks[start:stop] & np.uint8(TERMINATED | TRUNCATED),
                next_state=None if events[start] else key_column("next_state", next_state),
                action=_optional("action", action),
                episode=_optional("episode", episode),
            )


def _optional(name: str, values: list[Any]) -> Keyed | None:
    return None if values[0] is None and values.count(None) == len(values) else key_column(name, values)


def _key(name: str, value: Any) -> int | str:
    """The value's key, or the small whole number that spells it."""
    kind = type(value)
    try:
        if kind is str or (kind is tuple and _SCALARS.issuperset(map(type, value))):
            return _remembered_key(value)
        return int(value) if isinstance(value, np.integer) else state_key(value)
    except BadInput as error:
        raise BadInput(f"{name} {error}") from None


def _reward(value: Any) -> float:
    if type(value) is not int:
        value = _item(value)
    if not isinstance(value, int | float | Real) or not -REWARD <= value <= REWARD:  # type: ignore[operator]
        raise BadInput(f"reward {REWARD_RULE}, not {value!r:.60}")
    return float(value)


def _flags(terminated: Any, truncated: Any) -> int:
    for name, value in (("terminated", terminated), ("truncated", truncated)):
        if type(value) is not bool and _item(value) not in (0, 1, None):
            raise BadInput(f"{name} must be true or false, not {value!r:.60}")
    return TERMINATED if terminated else TRUNCATED if truncated else 0


def _item(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
