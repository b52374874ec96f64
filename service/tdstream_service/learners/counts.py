"""Counts of transitions: all that batch TD needs to know of the steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdstream_service.learners.compiled import in_place, inlined
from tdstream_service.learners.prefetch import AHEAD, fetch
from tdstream_service.learners.steps import Floats, Ids, Steps

STATE, ACTION, NEXT = range(3)
COUNT, REWARD = range(2)
VISITS, SQUARES, FOURTHS = range(3)
CACHED = 10_000  # beyond this many edges, rows are worth fetching ahead


class Edges(NamedTuple):
    """One row for each (state, action, next state) seen."""

    keys: Ids  # STATE, ACTION, NEXT; a row never changes
    tally: Floats  # COUNT, and the mean REWARD


class EdgeCounter:
    """Edges in the order first seen, found through an open-addressed index at most half full."""

    def __init__(self, edges: Edges | None = None) -> None:
        self._keys, self._tally = edges or Edges(np.empty((0, 3), np.int32), np.empty((0, 2)))
        self._index = np.empty(0, np.int32)
        self.size = len(self._keys)

    @property
    def edges(self) -> Edges:
        return Edges(self._keys[: self.size], self._tally[: self.size])

    def count(self, steps: Steps, by_state: Floats) -> None:
        """Add `steps`. `by_state` gathers VISITS, and the powers of rewards' distances from their edges' means."""
        done = 0
        while done < steps.size:
            if self.size >= len(self._index) // 2:
                self._grow()
            done, self.size = _count(
                *steps[:4], done, self._keys, self._tally, self.size, self._index, by_state
            )

    def _grow(self) -> None:
        capacity = max(256, 1 << self.size.bit_length())
        if capacity > len(self._keys):  # rows take no memory until they are used, so they can move less often
            keys, tally = np.empty((2 * capacity, 3), np.int32), np.empty((2 * capacity, 2))
            keys[: self.size], tally[: self.size] = self.edges
            self._keys, self._tally = keys, tally
        self._index = np.zeros(2 * capacity, np.int32)
        _reindex(self._keys, self.size, self._index)


def joined(parts: Sequence[Edges]) -> Edges:
    """The rows of `parts`, one after another."""
    return Edges(
        np.concatenate([part.keys for part in parts]), np.concatenate([part.tally for part in parts])
    )


def combined(parts: Sequence[Edges]) -> Edges:
    """The rows of `parts`, those with the same keys made one."""
    keys, tally = joined(parts)
    size = _combine(keys, tally, np.zeros(2 << len(keys).bit_length(), np.int32))
    return Edges(keys[:size].copy(), tally[:size].copy())


@inlined
def _home(index: Ids, state: int, action: int, next_state: int) -> int:
    mixed = state * 0x2545F4914F6CDD1D + action * 0x1B03738712FAD5C9 + next_state * 0x369DEA0F31A53F85
    return (((mixed ^ (mixed >> 32)) * 0x2545F4914F6CDD1D) >> 32) & (len(index) - 1)


@inlined
def _place(keys: Ids, index: Ids, state: int, action: int, next_state: int) -> int:
    """Where in `index` this edge's row number + 1 is, or the 0 where it would go."""
    place = _home(index, state, action, next_state)
    while True:
        edge = index[place] - 1
        if edge < 0:
            return place
        if keys[edge, STATE] == state and keys[edge, NEXT] == next_state and keys[edge, ACTION] == action:
            return place
        place = (place + 1) & (len(index) - 1)


@in_place
def _reindex(keys: Ids, size: int, index: Ids) -> None:
    for edge in range(size):
        later = min(edge + 2 * AHEAD, size - 1)
        fetch(index, _home(index, keys[later, STATE], keys[later, ACTION], keys[later, NEXT]))
        place = _home(index, keys[edge, STATE], keys[edge, ACTION], keys[edge, NEXT])
        while index[place]:  # no two rows are alike, so there are no keys to compare
            place = (place + 1) & (len(index) - 1)
        index[place] = edge + 1


@in_place
def _combine(keys: Ids, tally: Floats, index: Ids) -> int:
    size = 0
    for row in range(len(keys)):
        s, a, after = keys[row, STATE], keys[row, ACTION], keys[row, NEXT]
        count, reward = tally[row, COUNT], tally[row, REWARD]
        place = _place(keys, index, s, a, after)
        edge = index[place] - 1
        if edge < 0:
            keys[size, STATE], keys[size, ACTION], keys[size, NEXT] = s, a, after
            tally[size, COUNT], tally[size, REWARD] = count, reward
            size += 1
            index[place] = size
        else:
            tally[edge, COUNT] += count
            tally[edge, REWARD] += (reward - tally[edge, REWARD]) * count / tally[edge, COUNT]
    return size


@in_place
def _count(
    state: Ids,
    action: Ids,
    reward: Floats,
    next_state: Ids,
    first: int,
    keys: Ids,
    tally: Floats,
    size: int,
    index: Ids,
    by_state: Floats,
) -> tuple[int, int]:
    """Count from step `first` until the steps or the room run out; return the step reached and the size."""
    for step in range(first, len(state)):
        if size == len(index) // 2:
            return step, size
        if size > CACHED and step + 2 * AHEAD < len(state):
            near, far = step + AHEAD, step + 2 * AHEAD
            fetch(index, _home(index, state[far], action[far], next_state[far]))
            likely = index[_home(index, state[near], action[near], next_state[near])] - 1
            fetch(keys, 3 * likely)
            fetch(tally, 2 * likely)
            fetch(by_state, 3 * state[near])
        s, a, after = state[step], action[step], next_state[step]
        place = _place(keys, index, s, a, after)
        edge = index[place] - 1
        by_state[s, VISITS] += 1
        if edge < 0:
            keys[size, STATE], keys[size, ACTION], keys[size, NEXT] = s, a, after
            tally[size, COUNT], tally[size, REWARD] = 1.0, reward[step]
            size += 1
            index[place] = size
        else:
            # Welford's update, which loses nothing to a large mean.
            tally[edge, COUNT] += 1
            distance = reward[step] - tally[edge, REWARD]
            tally[edge, REWARD] += distance / tally[edge, COUNT]
            square = distance * (reward[step] - tally[edge, REWARD])
            by_state[s, SQUARES] += square
            by_state[s, FOURTHS] += square * square
    return len(state), size
