"""Putting an event log in order: sessions by their start, and their events by time, ties in file order."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tdstream.files.rows import Mask, Numbering, Rows, fingerprints, mixed
from tdstream.files.spool import Digests
from tdstream.files.times import DAY, Form
from tdstream_schemas.batch import MISSING, TERMINATED, TRUNCATED, Batch
from tdstream_schemas.errors import BadInput

_ROWS = 2**17
_FORMS = {Form.NUMBER: "numbers", Form.CLOCK: "times of day", Form.DATE: "dates"}
_TYPES = {
    "session": "u8",
    "time": "f8",
    "fine": "i2",
    "swap": "i2",
    "state": "i4",
    "action": "i4",
    "reward": "f8",
    "flags": "u1",
}


def _sortable(numbers: NDArray[np.float64]) -> NDArray[np.uint64]:
    """Bits that are in the numbers' order, in their place."""
    numbers += 0.0  # -0.0 ties with 0.0
    bits = numbers.view(np.int64)
    bits ^= (bits >> 63) | np.int64(-(2**63))
    return bits.view(np.uint64)


def _sorted(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """NumPy's own sort takes three times as long on AMD's Zen 4, where its AVX-512 code is slow."""
    return pl.Series(keys).sort().to_numpy()


def _order(keys: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """A stable argsort. Sorting each half of a key with its place attached is quicker than NumPy's."""
    order = places = np.arange(len(keys), dtype=np.uint32)
    if (keys[1:] < keys[:-1]).any():
        for half in keys.astype("<u8", copy=False).view("<u4").reshape(-1, 2).T:
            packed = np.empty((len(keys), 2), "<u4")
            packed[:, 0], packed[:, 1] = places, half if order is places else half[order]
            packed = _sorted(packed.view("<u8").reshape(-1)).view("<u4").reshape(-1, 2)
            order = packed[:, 0].copy() if order is places else order[packed[:, 0]]
    return order


class Sessions:
    """The events of all the files of one log. A session is known by a 64-bit hash of its label.

    Each column waits in a file of its own, so that sorting holds only those that it is working on.
    """

    def __init__(self, scratch: Path) -> None:
        self.states, self._actions = Numbering(), Numbering()
        self.files: list[str] = []  # their digests
        self.unflagged = 0  # sessions whose last row has no flag of its own
        self._scratch = scratch
        self._rows = 0
        self._forms: set[int] = set()
        self._timed: set[bool] = set()

    def add_file(self, parts: Iterator[Rows]) -> bool:
        """Take in a file's rows, unless a file before it held the same."""
        start, digests = self._rows, Digests(self._scratch)
        for rows in parts:
            self._add(rows, digests)
        digest = str(digests.of_first(digests.rows))
        if digest in self.files:
            self._rows = start
            for name, kind in _TYPES.items():
                os.truncate(self._scratch / name, start * np.dtype(kind).itemsize)
            return False
        self.files.append(digest)
        return True

    def _add(self, rows: Rows, digests: Digests) -> None:
        batch, size, sessions = rows.batch, len(rows.batch), rows.trajectories()
        times = rows.time or {name: np.zeros(size, _TYPES[name]) for name in ("time", "fine", "swap")}
        digests.append(mixed(size, fingerprints(batch, sessions), times["time"].view(np.uint64))[~rows.gap])
        self._timed.add(bool(rows.time))
        if rows.time:
            self._forms.update(np.flatnonzero(np.bincount(times["form"])).tolist())
        unknown = rows.stateless | np.isinf(times["time"])
        columns = times | {
            "session": sessions,
            "state": np.where(unknown, MISSING, self.states.codes(batch.state, size)),
            "action": self._actions.codes(batch.action, size),
            "reward": batch.reward,
            # A bad row with a good state can still be where the step before it led.
            "flags": np.where(rows.gap, TRUNCATED, batch.flags),
        }
        # Only in file order does the row before tell which session an unplaced row is of.
        kept = ~rows.unplaced if rows.time and rows.unplaced.any() else slice(None)
        for name, kind in _TYPES.items():
            with (self._scratch / name).open("ab") as file:
                file.write(columns[name][kept].astype(kind, copy=False).data)
        self._rows += len(sessions[kept])

    def _column(self, name: str) -> NDArray[Any]:
        return np.fromfile(self._scratch / name, _TYPES[name])

    def _ordered(self, name: str, order: NDArray[np.uint32]) -> NDArray[Any]:
        column = self._column(name)
        return column if (column == column[:1]).all() else column[order]  # many logs lack actions or rewards

    def batches(self, open_ends: bool) -> Iterator[Batch]:
        """The events in order, every session ending in a flag."""
        order, last = self._by_session(self._by_time())
        state, action, reward, flags = (
            self._ordered(name, order) for name in ("state", "action", "reward", "flags")
        )
        last &= flags == 0
        flags[np.append(state[1:] == MISSING, False) & (flags == 0)] = TRUNCATED
        flags[last] = TRUNCATED if open_ends else TERMINATED
        self.unflagged = int(last.sum())
        for start in range(0, self._rows, _ROWS):
            kept = start + np.flatnonzero(state[start : start + _ROWS] != MISSING)
            actions = self._actions.column(action[kept]) if self._actions.keys else None
            yield Batch(self.states.column(state[kept]), reward[kept], flags[kept], action=actions)

    def _by_time(self) -> NDArray[np.uint32]:
        if self._rows >= 2**32:
            raise BadInput("has more than 4 billion events; split it by session")
        time, fine = _sortable(self._settled_times()), self._column("fine")
        if not fine.any():
            return _order(time)
        by_fine = _order(_sortable(fine.astype(np.float64)))
        return by_fine[_order(time[by_fine])]

    def _by_session(self, by_time: NDArray[np.uint32]) -> tuple[NDArray[np.uint32], Mask]:
        """The rows in their final order, and which of them is its session's last."""
        sessions = self._column("session")[by_time]
        ranks = _order(sessions)  # in time, grouped by session
        sessions = sessions[ranks]
        starts = np.flatnonzero(np.append(True, sessions[1:] != sessions[:-1]))
        del sessions
        # The rank of a row's session's first event in the high half and its own in the low: one quick sort.
        keys = np.minimum.reduceat(ranks, starts).repeat(np.diff(starts, append=self._rows)).astype(np.uint64)
        keys <<= np.uint64(32)
        keys |= ranks
        rank, session = _sorted(keys).view("<u4").reshape(-1, 2).T
        del keys, ranks
        return by_time[rank], np.append(session[1:] != session[:-1], True)

    def _settled_times(self) -> NDArray[np.float64]:
        if len(self._timed) > 1:
            raise BadInput("only some of the files have a time column; name it with --column time=NAME")
        kinds = [_FORMS[Form(form)] for form in {min(form, Form.DATE) for form in self._forms} if form]
        if len(kinds) > 1:
            raise BadInput(f"the times are {' and '.join(sorted(kinds))}, which can't be put in one order")
        if {Form.DAY_FIRST, Form.MONTH_FIRST} <= self._forms:
            raise BadInput("some dates have the day first and others the month; write them all in one way")
        time, swap = self._column("time"), self._column("swap")
        if Form.MONTH_FIRST in self._forms:
            time += swap * DAY
        elif Form.DAY_FIRST not in self._forms and swap.any():
            known = np.isfinite(time)
            day = time[known] // DAY
            order = np.argsort(day, kind="stable")
            if (np.sign(np.diff(day[order])) != np.sign(np.diff((day + swap[known])[order]))).any():
                raise BadInput(
                    "the dates could have the day or the month first, which changes their order; "
                    "say which, as in --time-format '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y %H:%M:%S'"
                )
        return time
