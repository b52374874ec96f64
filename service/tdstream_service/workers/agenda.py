"""What queries are waiting for, and so which follower goes first and when each is solved."""

import math
import time
from typing import Any
from weakref import WeakKeyDictionary

from tdstream_service.workers.backpressure import LAG
from tdstream_service.workers.follower import Follower

_SOLVING_SHARE = 0.04  # of the time, unless a query is waiting; then half
_LEAST_REST = 0.1
_LATELY = 0.25


class Agenda:
    def __init__(self) -> None:
        self._wanted: WeakKeyDictionary[Follower[Any], int] = WeakKeyDictionary()
        self._solves: WeakKeyDictionary[Follower[Any], tuple[float, float]] = WeakKeyDictionary()
        self._last_wanted = -math.inf

    def want(self, follower: Follower[Any], position: int) -> None:
        self._wanted[follower] = max(self._wanted.get(follower, 0), position)
        self._last_wanted = time.monotonic()

    @property
    def wanted_lately(self) -> bool:
        return time.monotonic() - self._last_wanted < _LATELY

    def is_wanted(self, follower: Follower[Any]) -> bool:
        return follower in self._wanted

    def is_urgent(self, follower: Follower[Any]) -> bool:
        """Whether the others should wait for it. One that is learning afresh would hold them up too long."""
        return 0 < self._wanted.get(follower, 0) - follower.cursor <= 2 * LAG and follower.failure is None

    def solve_at(self, follower: Follower[Any], head: int) -> float:
        """When to solve it next, by the monotonic clock."""
        if not follower.unsolved:
            return math.inf
        ended, took = self._solves.get(follower, (0.0, 0.0))
        if follower.cursor >= self._wanted.get(follower, math.inf):
            return ended + (took if follower.cursor < head else 0)
        return ended + max(took / _SOLVING_SHARE, _LEAST_REST)

    def solved(self, follower: Follower[Any], began: float, ended: float) -> None:
        self._solves[follower] = ended, ended - began
        if follower.settled and follower.answered >= self._wanted.get(follower, math.inf):
            del self._wanted[follower]
