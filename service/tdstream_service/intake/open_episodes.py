"""The episodes and sessions that are open: which label has which slot, and the log that restores them."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np

from tdstream_schemas import limits
from tdstream_service.intake.trajectories import (
    FREE,
    REACHED,
    SESSION,
    SLOT,
    TIMED_OUT,
    TOTALS,
    Limits,
    Output,
    Rows,
    admit,
)
from tdstream_service.learners.steps import NONE, Ids, Steps

# (agent, episode). A session has no agent, since any sender may continue it.
Label = tuple[str | None, str | None]

_ENTRY_COST = 64  # what one entry of the log costs to store and replay, in slots


class OpenEpisodes:
    def __init__(self, log: Iterable[Any] = ()) -> None:
        self.limits = Limits(limits.OPEN_EPISODES, limits.EPISODE_STEPS, limits.OPEN_STEPS)
        self._table = np.zeros(0, SLOT)
        self._totals = np.zeros(1, TOTALS)
        self.total = self._totals[0]
        self._changed: Ids = np.zeros(0, np.int32)
        self._label_of: dict[int, Label] = {}
        self._new_labels: dict[int, Label] = {}
        self._logged = 0
        for totals, slots, records, labels in log:
            self._totals[:] = np.frombuffer(totals, TOTALS)
            self._reserve(0)
            self._table[np.frombuffer(slots, "<i4")] = np.frombuffer(records, SLOT)
            self._label_of.update((slot, tuple(label)) for slot, label in labels.items())
            self._logged += len(slots) // 4 + _ENTRY_COST
        self._relink()

    def _reserve(self, more: int) -> None:
        needed = int(self.total["slots"]) + more
        if needed > len(self._table):
            extra = max(needed, 2 * len(self._table)) - len(self._table)
            self._table = np.concatenate([self._table, np.zeros(extra, SLOT)])
            self._changed = np.concatenate([self._changed, np.zeros(extra, np.int32)])

    def _relink(self) -> None:
        """Make the chains again: the log has the slots that changed, not their neighbours."""
        table = self._table[: self.total["slots"]]
        free, used = np.flatnonzero(table["holds"] == FREE), np.flatnonzero(table["holds"] != FREE)
        used = used[np.argsort(table["order"][used])]
        for first, chain in (("free", free), ("oldest", used)):
            ends = np.concatenate([[NONE], chain, [NONE]])
            self.total[first], table["older"][chain], table["newer"][chain] = ends[1], ends[:-2], ends[2:]
        self.total["newest"] = ends[-2]
        self._label_of = {slot: self._label_of[slot] for slot in used.tolist()}
        self._slot_of = {label: slot for slot, label in self._label_of.items()}

    def admit(self, labels: list[Label], rows: Rows, events: bool, now: float, states: int) -> Steps:
        """The steps that `rows` give. Their `label` column indexes `labels`, which are distinct."""
        before = np.fromiter(map(self._slot_of.get, labels, repeat(NONE)), np.int32, len(labels))
        after = before.copy()
        self._reserve(min(len(labels), self.limits.open_episodes))
        size = len(rows.label) * (2 if events else 1)
        state, action, next_state, slot = np.empty((4, size), np.int32)
        out = Output(state, action, np.empty(size), next_state, slot, np.empty(size, np.uint8))
        size = admit(self._table, self._totals, self._changed, after, rows, events, now, self.limits, out)
        moved = np.flatnonzero(before != after)
        if len(moved):
            self._relabel([labels[index] for index in moved.tolist()], before[moved], after[moved])
        if self.total["slots"] >= self.limits.open_episodes:
            # A label may have been cut to make room for one that has already ended.
            changed = self._changed[: self.total["changes"]]
            for freed in changed[self._table["holds"][changed] == FREE].tolist():
                self._forget(freed)
        return Steps(*out, states, int(self.total["slots"])).rows(0, size)

    def _relabel(self, labels: list[Label], before: Ids, after: Ids) -> None:
        for slot in before[before != NONE].tolist():
            self._forget(slot)
        for label, slot in zip(labels, after.tolist(), strict=True):
            if slot != NONE:
                self._forget(slot)
                self._label_of[slot] = self._new_labels[slot] = label
                self._slot_of[label] = slot

    def _forget(self, slot: int) -> None:
        if slot in self._label_of:
            del self._slot_of[self._label_of.pop(slot)]

    def time_out(self, idle_since: float, now: float, states: int) -> Steps | None:
        """End the sessions with no event after `idle_since`, the longest idle first."""
        table = self._table[: self.total["slots"]]
        slots = np.flatnonzero(np.isin(table["holds"], (SESSION, REACHED)) & (table["seen"] <= idle_since))
        if not len(slots):
            return None
        labels = [self._label_of[slot] for slot in slots[np.argsort(table["order"][slots])].tolist()]
        nothing = np.full(len(slots), NONE, np.int32)
        flags = np.full(len(slots), TIMED_OUT, np.uint8)
        rows = Rows(
            np.arange(len(slots), dtype=np.int32), nothing, nothing, np.zeros(len(slots)), nothing, flags
        )
        return self.admit(labels, rows, True, now, states)

    @property
    def any_in_use(self) -> bool:
        return bool(self._slot_of)

    def log_entry(self) -> tuple[Any, bool] | None:
        """What changed since the last call, and whether that entry is the whole state."""
        if not self.total["changes"]:
            return None
        slots = self._changed[: self.total["changes"]]
        self._table["changed"][slots] = self.total["changes"] = 0
        labels, self._new_labels = self._new_labels, {}
        self._logged += len(slots) + _ENTRY_COST
        whole = self._logged > 4 * len(self._slot_of) + 256 * _ENTRY_COST
        if whole:
            slots, labels = np.fromiter(self._label_of, np.int32), self._label_of
            self._logged = len(slots)
        return (self._totals.tobytes(), slots.tobytes(), self._table[slots].tobytes(), labels), whole
