"""When followers are checkpointed: often enough for a quick restart, in a small share of the time."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tdstream_schemas.errors import Unavailable
from tdstream_service.storage.checkpoints import Checkpoints
from tdstream_service.workers.follower import Follower, LearnerFollower

log = logging.getLogger(__name__)

_LEAST_PAUSE = 2.0
_SHARE = 0.02  # of the time, for each follower
_SECONDS_PER_BYTE = 5e-9
_LONGEST_DELAY = 60.0
_QUIET = 1.0


class _Saved(NamedTuple):
    progress: tuple[int, ...]
    time: float
    pause: float


class Keeper:
    def __init__(
        self, checkpoints: Checkpoints, keys: Callable[[], list[str]], last_commit: Callable[[], float]
    ) -> None:
        self._checkpoints, self._keys, self._last_commit = checkpoints, keys, last_commit
        self._saved: WeakKeyDictionary[Follower[Any], _Saved] = WeakKeyDictionary()
        self._names: list[str] = []
        self._failing = False  # so that a full disk is logged once

    def _progress(self, follower: Follower[Any]) -> tuple[int, ...]:
        return (
            follower.cursor,
            follower.answered,
            len(follower.applied),
            follower.settled,
            self._checkpoints.replaced,
        )

    def due_at(self, follower: Follower[Any]) -> float:
        """When to checkpoint it next, by the monotonic clock."""
        saved = self._saved.get(follower)
        if saved is None:
            saved = self._saved[follower] = _Saved((), time.monotonic(), _LEAST_PAUSE)
        if follower.failure is not None or saved.progress == self._progress(follower):
            return math.inf
        # While steps pour in, a fold can outgrow what its last checkpoint says about the cost of the next.
        delay = min(follower.fold.bulk * _SECONDS_PER_BYTE / _SHARE, _LONGEST_DELAY)
        return max(saved.time + saved.pause, min(saved.time + delay, self._last_commit() + _QUIET))

    def save(self, follower: Follower[Any], names: list[str]) -> None:
        """Checkpoint `follower`, and drop the checkpoints of any not in `names`."""
        began, progress = time.monotonic(), self._progress(follower)
        checkpoint, table = follower.checkpoint(), None
        if isinstance(follower, LearnerFollower):
            with follower.paused():
                table = follower.estimates(np.arange(follower.states, dtype=np.int32))[:2]
        try:
            self._checkpoints.save(follower.name, checkpoint, table, self._keys())
            follower.needed_from = checkpoint.cursor
            if names != self._names:
                self._checkpoints.keep_only(names)
                self._names = names
        except (Unavailable, OSError) as error:
            if not self._failing:
                log.warning("could not checkpoint %s, and will keep trying: %s", follower.name, error)
            progress = ()
        self._failing = not progress
        now = time.monotonic()
        self._saved[follower] = _Saved(progress, now, max(_LEAST_PAUSE, (now - began) / _SHARE))
