"""Transitions or events as columns: the one shape in which they are sent, checked and taken in."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key
from tdstream_schemas.packing import as_array

TERMINATED = 1
TRUNCATED = 2
MISSING = -1


class Keyed(NamedTuple):
    """A column of keys.

    With `keys`, each code is an index into it, or MISSING. Without, each code is a whole number
    whose decimal text is the key, which spares the commonest states any work per row.
    """

    codes: NDArray[np.integer[Any]]
    keys: list[str] | None = None

    def missing(self) -> NDArray[np.bool_]:
        return np.zeros(len(self.codes), np.bool_) if self.keys is None else self.codes == MISSING

    def spelled(self) -> tuple[NDArray[np.integer[Any]], list[str]]:
        """Codes and keys, also for a column of whole numbers, of which there must be some."""
        if self.keys is not None:
            return self.codes, self.keys
        low, high = int(self.codes.min()), int(self.codes.max())
        if high - low <= len(self.codes):  # as with episode numbers: no need to sort
            offsets = self.codes.astype(np.intp) - low
            used = np.zeros(high - low + 1, np.bool_)
            used[offsets] = True
            numbers, codes = np.flatnonzero(used) + low, (used.cumsum() - 1)[offsets]
        else:
            numbers, codes = np.unique(self.codes, return_inverse=True)
        return codes, list(map(str, numbers.tolist()))

    def rows(self, rows: slice | NDArray[Any]) -> "Keyed":
        """Some of the rows, with only the keys that they use."""
        codes = self.codes[rows]
        if self.keys is None:
            return Keyed(codes)
        used = np.zeros(len(self.keys) + 1, np.bool_)  # MISSING lands on the extra last place
        used[codes] = True
        kept = np.flatnonzero(used[:-1])
        renumbered = np.empty(len(used), np.int32)
        renumbered[kept], renumbered[-1] = np.arange(len(kept)), MISSING
        return Keyed(renumbered[codes], list(map(self.keys.__getitem__, kept.tolist())))


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows in order. A batch without `next_state` holds events. `checked` makes one safe to take in."""

    state: Keyed
    reward: NDArray[np.float64]
    flags: NDArray[np.uint8]
    next_state: Keyed | None = None
    action: Keyed | None = None
    agent: Keyed | None = None
    episode: Keyed | None = None

    def __len__(self) -> int:
        return len(self.reward)

    def keyed(self) -> dict[str, Keyed]:
        """The key columns that are present, by name."""
        names = ("state", "next_state", "action", "agent", "episode")
        return {name: column for name in names if (column := getattr(self, name)) is not None}

    def rows(self, rows: slice | NDArray[Any]) -> "Batch":
        columns = {name: column.rows(rows) for name, column in self.keyed().items()}
        return Batch(reward=self.reward[rows], flags=self.flags[rows], **columns)

    def checked(self) -> "Batch":
        """Return the batch, or raise BadInput naming the first bad row, its column and the cause."""
        for name, codes in [("flags", self.flags), *((n, c.codes) for n, c in self.keyed().items())]:
            if len(codes) != len(self):
                raise BadInput(f"{name} has {len(codes):,} rows, but reward has {len(self):,}")
        self._refuse(~(np.abs(self.reward) <= limits.REWARD), "reward", REWARD_RULE)
        self._refuse(self.flags > TERMINATED | TRUNCATED, "flags", "has unknown bits")
        for name, (codes, keys) in self.keyed().items():
            if keys is not None:
                self._refuse((codes < MISSING) | (codes >= len(keys)), name, "has an index out of range")
                if max(map(len, keys), default=0) > limits.KEY_LENGTH:
                    raise BadInput(f"{name} has a key longer than {limits.KEY_LENGTH:,} characters")
        if self.state.keys is not None:
            self._refuse(self.state.missing(), "state", "is missing")
        if self.next_state is not None and self.next_state.keys is not None:
            self._refuse(self.next_state.missing() & (self.flags & TERMINATED == 0), "next_state", NEXT_RULE)
        if self.next_state is None and len(self):
            self._refuse(
                self.episode.missing() if self.episode else np.ones(1, np.bool_), "episode", _SESSION_RULE
            )
        return self

    def _refuse(self, bad: NDArray[np.bool_], column: str, cause: str) -> None:
        if np.count_nonzero(bad):
            raise BadInput(f"{column}{f'[{bad.argmax()}]' if len(self) > 1 else ''} {cause}")


REWARD_RULE = f"must be a finite number, at most {limits.REWARD:g} in size"
NEXT_RULE = "is missing, which only a terminated step may be"
_SESSION_RULE = "is missing: an event must name its session"


def make_batch(
    states: Any,
    rewards: Any,
    next_states: Any = None,
    *,
    actions: Any = None,
    terminated: Any = False,
    truncated: Any = False,
    agent: Any = None,
    episode: Any = None,
) -> Batch:
    """Check sequences or arrays and key them as a batch; of events if there are no `next_states`.

    `terminated`, `truncated`, `agent` and `episode` are one value for all rows or one for each.
    """
    reward = _numbers("reward", rewards)
    if reward.ndim != 1:
        raise BadInput(f"reward must have one number for each row, not the shape {reward.shape}")
    size = len(reward)
    return Batch(
        state=key_column("state", states),
        reward=reward.astype(np.float64, copy=False),
        flags=_flag("terminated", terminated, size, TERMINATED)
        | _flag("truncated", truncated, size, TRUNCATED),
        next_state=None if next_states is None else key_column("next_state", next_states),
        action=None if actions is None else key_column("action", actions),
        agent=_label("agent", agent, size),
        episode=_label("episode", episode, size),
    ).checked()


def key_column(name: str, values: Any) -> Keyed:
    """Key each of `values`. None and NaN are MISSING."""
    if hasattr(values, "__array__"):
        array = np.asarray(values)
        if array.ndim == 1 and (whole := _whole(array)) is not None:
            return Keyed(whole)
        values = array.tolist()
    if not isinstance(values, Sequence) or isinstance(values, str | bytes):
        raise BadInput(f"{name} must be a sequence or an array, not {type(values).__name__}")
    if values and type(values[0]) is int:
        with suppress(struct.error, TypeError):  # unless some are other keys, or too large
            return Keyed(as_array(values, "q"))
    try:
        return _factorized(values)
    except BadInput as error:
        row = next(row for row, value in enumerate(values) if not _has_key(value))
        raise BadInput(f"{name}{f'[{row}]' if len(values) > 1 else ''} {error}") from None


def _factorized(values: Sequence[Any]) -> Keyed:
    index: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(index.__getitem__, values), np.int32, len(values))
    except TypeError:  # lists and dicts can't be told apart until they are keys
        return _factorized([None if _is_missing(value) else state_key(value) for value in values])
    distinct = list(index)
    if (
        set(map(type, distinct)) == {str}
        and max(map(len, distinct)) <= limits.KEY_LENGTH
        and "".join(distinct).isascii()
    ):
        return Keyed(codes, distinct)
    present = np.array([not _is_missing(value) for value in distinct], np.bool_)
    renumbered = np.where(present, present.cumsum() - 1, MISSING).astype(np.int32)
    return Keyed(renumbered[codes], list(map(state_key, compress(distinct, present))))


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def _has_key(value: Any) -> bool:
    try:
        return _is_missing(value) or state_key(value) is not None
    except BadInput:
        return False


def _whole(array: NDArray[Any]) -> NDArray[np.int64] | None:
    """The array as int64, if that loses nothing."""
    if np.can_cast(array.dtype, np.int64):
        return array.astype(np.int64, copy=False)
    if array.dtype.kind in "uf":
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int64)
        if np.array_equal(whole, array):
            return whole
    return None


def _numbers(name: str, values: Any) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and not any(isinstance(value, str) for value in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise BadInput(f"{name} must hold numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise BadInput(f"{name} must hold numbers, not text or other objects")
    return array


def _flag(name: str, values: Any, size: int, bit: int) -> NDArray[np.uint8]:
    array = _numbers(name, values)
    if array.shape not in ((), (size,)):
        raise BadInput(f"{name} has the shape {array.shape}, but reward has {size:,} rows")
    if array.dtype.kind != "b" and ((array != 0) & (array != 1)).any():
        raise BadInput(f"{name} must hold only true and false")
    flags = np.empty(size, np.uint8)
    flags[:] = array
    flags *= bit
    return flags


def _label(name: str, value: Any, size: int) -> Keyed | None:
    if value is None:
        return None
    if isinstance(value, list | tuple | range) or np.ndim(value) > 0:
        return key_column(name, value)
    codes, keys = key_column(name, [value])
    return Keyed(codes.repeat(size), keys)
