"""Trails: what a learner remembers of each open trajectory, in one shared pool.

A slot's trail is `entries[first:end]`, oldest first, inside its room `entries[base:limit]`. A trail
that outgrows its room takes one half as long again from the top of the pool. When the pool is used
up, or mostly abandoned, the trails are packed into a new one, so memory follows what is live.
"""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from tdstream_service.learners.base import Arrays
from tdstream_service.learners.compiled import in_place, inlined
from tdstream_service.learners.growth import Records, as_bytes, at, grown, record
from tdstream_service.learners.steps import Steps
from tdstream_service.learners.table import TableLearner

SMALLEST_ROOM = 4
SMALLEST_POOL = 4096

SLOT = record(
    base=np.int32,
    limit=np.int32,
    first=np.int32,
    end=np.int32,
    age=np.int64,  # the trajectory's steps so far
    next_state=np.int32,  # of its latest step
    next_value=np.float64,  # V(next_state), as read at that step
)
USE = record(top=np.int64, live=np.int64)


class Trails(NamedTuple):
    slots: Records
    entries: Records
    use: Records  # one record: where the pool's free part starts, and how many entries are in trails


@inlined
def has_room(trails: Trails, slot: Records) -> bool:
    """Make room for one more entry in a trail. False if the pool has to be packed first."""
    if slot.end < slot.limit:
        return True
    use, length = trails.use[0], slot.end - slot.first
    room = length + length // 2 + SMALLEST_ROOM
    if room > slot.limit - slot.base:
        if use.top + room > len(trails.entries):
            return False
        slot.base, slot.limit = use.top, use.top + room
        use.top += room
    for k in range(length):
        trails.entries[slot.base + k] = trails.entries[slot.first + k]
    slot.first, slot.end = slot.base, slot.base + length
    return True


@inlined
def append(trails: Trails, slot: Records, state: int) -> Records:
    """A new last entry, for which `has_room` has vouched."""
    entry = at(trails.entries, slot.end)
    entry.state = state
    slot.end += 1
    trails.use[0].live += 1
    return entry


@inlined
def keep_newest(trails: Trails, slot: Records, count: int) -> None:
    dropped = max(slot.end - slot.first - count, 0)
    slot.first += dropped
    trails.use[0].live -= dropped


@inlined
def clear(trails: Trails, slot: Records) -> None:
    trails.use[0].live -= slot.end - slot.first
    slot.first = slot.end = slot.base
    slot.age = 0


@in_place
def _pack(slots: Records, old: Records, new: Records, width: int) -> int:
    """Copy each trail, as words of which `width` make an entry, into a room half as long again."""
    top = 0
    for slot in slots:
        length = slot.end - slot.first
        for word in range(length * width):
            new[top * width + word] = old[slot.first * width + word]
        slot.base = slot.first = top
        slot.end = top + length
        top += length + length // 2
        slot.limit = top
    return top


class TrailLearner(TableLearner):
    """A learner that also keeps a trail of entries, each with at least a `state`, for each slot."""

    ENTRY: ClassVar[np.dtype[np.void]]

    def __init__(self, gamma: float, initial: float) -> None:
        super().__init__(gamma, initial)
        self._trails = Trails(np.zeros(0, SLOT), np.zeros(SMALLEST_POOL, self.ENTRY), np.zeros(1, USE))

    @abstractmethod
    def _advance(self, steps: Steps, table: Records, trails: Trails) -> int:
        """Learn from `steps` up to the first for which there is no room. Returns how many were learned."""

    def learn(self, steps: Steps) -> None:
        table = self._table_for(steps.states)
        if steps.slots > len(self._trails.slots):
            self._trails = self._trails._replace(slots=grown(self._trails.slots, steps.slots))
        while (done := self._advance(steps, table, self._trails)) < steps.size:
            steps = steps.rows(done)
            self._repack()
        if len(self._trails.entries) > 16 * max(self._pool_needed(), steps.size):
            self._repack()

    @property
    def _live(self) -> int:
        return int(self._trails.use.item()[1])

    def _pool_needed(self) -> int:
        """Enough for any trail to grow, and for the next packing to be paid for by the steps until then."""
        return 3 * self._live + SMALLEST_ROOM * len(self._trails.slots) + SMALLEST_POOL

    def _repack(self) -> None:
        slots, old, use = self._trails
        new = np.zeros(self._pool_needed(), self.ENTRY)
        use["top"] = _pack(slots, old.view(np.int32), new.view(np.int32), self.ENTRY.itemsize // 4)
        self._trails = Trails(slots, new, use)

    def dump(self) -> Arrays:
        slots, entries, use = self._trails
        parts = {"slots": slots, "entries": entries[: use["top"][0]], "use": use}
        return super().dump() | {name: as_bytes(part) for name, part in parts.items()}

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self._trails = Trails(
            arrays["slots"].view(SLOT), arrays["entries"].view(self.ENTRY), arrays["use"].view(USE)
        )
