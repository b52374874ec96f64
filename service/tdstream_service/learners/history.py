"""A small summary of a long run of steps: counts of transitions in blocks that widen with age."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdstream_service.learners.base import Arrays
from tdstream_service.learners.compiled import in_place
from tdstream_service.learners.counts import COUNT, NEXT, REWARD, STATE, Edges, combined, joined
from tdstream_service.learners.growth import grown
from tdstream_service.learners.steps import CUT, ENDS, Counts, Flags, Floats, Ids, Steps

SHORTEST, LONGEST = 24, 2**16  # the steps in a new block, before jitter
ROWS = 4096  # the most edges in a block, and the most steps that a new one samples
WIDENING = 16  # a block's steps are at most its age over this

OLDEST = 1000  # a trajectory's age counts up to this

HEAD, BEGUN, DUE, ENDED, AGED, WAITED = range(6)
LATEST, AGE = range(2)


class Block(NamedTuple):
    """The steps from `start` to `stop`, or an unbroken run of them. Actions are left out."""

    start: int
    stop: int
    ended: int  # trajectories
    aged: int  # the sum over steps of how many of their trajectory's came before
    waited: int  # the sum over steps of how far back their trajectory's step before was
    edges: Edges


def jittered(length: float, position: int) -> int:
    """From 1 to 2 times `length`. Equal blocks would beat against a stream that repeats itself."""
    return int(length * (1 + (position * 0x9E3779B97F4A7C15 >> 32) % 1024 / 1024))


class History:
    """`blocks` run from oldest to newest, and never change once made."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._open = np.array([0, 0, SHORTEST, 0, 0, 0])  # the block being filled
        self._sample = Edges(np.zeros((0, 3), np.int32), np.zeros((0, 2)))
        self._slots = np.zeros((0, 2), np.int64)  # the position of the LATEST step, and the AGE, 0 once ended

    @property
    def head(self) -> int:
        return int(self._open[HEAD])

    def add(self, steps: Steps, start: int) -> None:
        """Take in `steps`, and forget what lies before `start`."""
        self._slots = grown(self._slots, steps.slots)
        state, _, reward, next_state, slot, flags, _, _ = steps
        done = 0
        while done < len(state):
            if not len(self._sample.keys):
                rows = min(ROWS, self._open[DUE] - self._open[BEGUN])
                self._sample = Edges(np.zeros((rows, 3), np.int32), np.zeros((rows, 2)))
            done = _fill(state, reward, next_state, slot, flags, done, self._open, self._slots, *self._sample)
            if self._open[HEAD] == self._open[DUE]:
                self._close(start)

    def _close(self, start: int) -> None:
        head, begun, _, ended, aged, waited = self._open.tolist()
        self.blocks.append(Block(begun, head, ended, aged, waited, combined([self._sample])))
        length = min(max(SHORTEST, (head - start) / 192), LONGEST)
        self._open[:] = head, head, head + jittered(length, head), 0, 0, 0
        self._sample = Edges(self._sample.keys[:0], self._sample.tally[:0])
        if len(self.blocks) % 8 == 0:
            self.blocks = _widened([block for block in self.blocks if block.start >= start], head)

    def dump(self) -> Arrays:
        keys, tally = joined([*(block.edges for block in self.blocks), self._sample])
        blocks = np.array([(*block[:-1], len(block.edges.keys)) for block in self.blocks], np.int64)
        return {"open": self._open, "slots": self._slots, "blocks": blocks, "keys": keys, "tally": tally}

    def restore(self, arrays: Arrays) -> None:
        self._open, self._slots = arrays["open"], arrays["slots"].reshape(-1, 2)
        blocks = arrays["blocks"].reshape(-1, len(Block._fields))
        stops = np.cumsum(blocks[:, -1])
        keys, tally = arrays["keys"].reshape(-1, 3), arrays["tally"].reshape(-1, 2)
        *parts, self._sample = map(Edges, np.split(keys, stops), np.split(tally, stops))
        self.blocks = [
            Block(start, stop, ended, aged, waited, edges)
            for (start, stop, ended, aged, waited, _), edges in zip(blocks.tolist(), parts, strict=True)
        ]


def _widened(blocks: Sequence[Block], head: int) -> list[Block]:
    kept: list[Block] = []
    for block in blocks:
        if kept and (block.stop - kept[-1].start) * WIDENING <= head - block.stop:
            older = kept.pop()
            block = Block(
                older.start,
                block.stop,
                older.ended + block.ended,
                older.aged + block.aged,
                older.waited + block.waited,
                _pooled(older.edges, block.edges),
            )
        kept.append(block)
    return kept


def _pooled(older: Edges, newer: Edges) -> Edges:
    """Both if they fit, or else the newer: leaving out single edges would favour some outcomes."""
    if len(older.keys) > 0.75 * ROWS:
        return newer
    both = combined([older, newer])
    return both if len(both.keys) <= ROWS else newer


@in_place
def _fill(
    state: Ids,
    reward: Floats,
    next_state: Ids,
    slot: Ids,
    flags: Flags,
    first: int,
    block: Counts,
    slots: Counts,
    keys: Ids,
    tally: Floats,
) -> int:
    """Add steps from `first` to the open block until it is due to close; return the step reached."""
    head, ended, aged, waited = block[HEAD], 0, 0, 0
    stop = min(len(state), first + block[DUE] - head)
    row = head - block[BEGUN]
    for step in range(first, min(stop, first + len(keys) - row)):
        keys[row, STATE], keys[row, NEXT] = state[step], next_state[step]
        tally[row, COUNT], tally[row, REWARD] = 1.0, reward[step]
        row += 1
    for step in range(first, stop):
        cut, ends = flags[step] & CUT != 0, flags[step] & ENDS != 0
        age = 0 if cut else slots[slot[step], AGE]
        ended += cut | ends
        aged += age
        waited += (head - slots[slot[step], LATEST]) * (age > 0)
        slots[slot[step], LATEST], slots[slot[step], AGE] = head, 0 if ends else min(age + 1, OLDEST)
        head += 1
    block[HEAD] = head
    block[ENDED] += ended
    block[AGED] += aged
    block[WAITED] += waited
    return stop
