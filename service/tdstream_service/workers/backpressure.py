"""How far the intake may run ahead of the followers."""

import math
from typing import Any
from weakref import WeakKeyDictionary

from tdstream_service.workers.follower import Follower

LAG = 2**18  # steps


class Allowances:
    def __init__(self) -> None:
        self._latest: WeakKeyDictionary[Follower[Any], tuple[int, float]] = WeakKeyDictionary()

    def allows(self, follower: Follower[Any], head: int) -> bool:
        """A learner that starts far behind doesn't stop the intake: it lets in one step for two it learns."""
        cursor = follower.cursor
        last, allowed = self._latest.get(follower, (math.inf, 0.0))
        allowed = head + LAG if cursor < last else max(allowed + (cursor - last) / 2, cursor + LAG)
        self._latest[follower] = cursor, allowed
        return follower.failure is not None or head < allowed
