"""The one thread that writes a stream's journal: many deliveries a commit, and an answer only after it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from itertools import groupby
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput, Conflict, NotFound, TdstreamError, Unavailable
from tdstream_service.intake.deliveries import Delivery
from tdstream_service.intake.ledger import Committed, Ledger
from tdstream_service.storage.database import Damaged
from tdstream_service.storage.journal import Journal

log = logging.getLogger(__name__)

T = TypeVar("T")

_INBOX_BYTES = 64 * 2**20
_COMMIT_BYTES = 3 * 2**19
# A query waits until the latest commit is learned. Smaller ones halve that wait, and cost a tenth of the rate.
_PROMPT_COMMIT_BYTES = 2**19
_SMALL_BYTES = 2**14
_RETRY = 1.0
_HOUR = 3600.0


class _Bug(Unavailable):
    """A failure that is not the disk's."""


class Learning(Protocol):
    """What the intake knows of the learners."""

    def follow(self, committed: Committed) -> None:
        """There is a new commit."""

    def has_room(self, timeout: float) -> bool:
        """Wait until they are close enough behind for more to be taken in."""

    def is_in_demand(self) -> bool:
        """Whether queries have been waiting for them."""

    def needed_from(self) -> int:
        """The oldest position that one of them would read after a crash."""


class Intake:
    """Sessions grow idle only while `hearing` says that events can reach the service."""

    def __init__(
        self, name: str, journal: Journal, ledger: Ledger, learning: Learning, hearing: Callable[[], bool]
    ) -> None:
        self._hearing, self._ticked = hearing, time.monotonic()
        self.trouble: Unavailable | None = None  # why nothing can be committed
        self._name, self._journal, self._ledger, self._learning = name, journal, ledger, learning
        self._changed = threading.Condition()
        self._inbox: deque[Delivery] = deque()
        self._inbox_bytes = 0
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._closing = False
        self._offered = self._answered = self._latest_small = 0  # bytes, ever
        self._suspects = 0  # deliveries to take one at a time, because together they met a bug
        self._next_chores = 0.0
        # Not at once: after a long stop, the broker may still hold resends from these producers.
        self._next_forgetting = time.monotonic() + _HOUR
        self._thread = threading.Thread(target=self._run, name=f"intake-{name}", daemon=True)
        self._thread.start()

    def offer(self, deliveries: list[Delivery], timeout: float = 0) -> bool:
        """Queue deliveries, unless the inbox is full and stays so for `timeout`."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._inbox_bytes < _INBOX_BYTES or self._closing, timeout):
                return False
            self._refuse_if_closing()
            self._inbox += deliveries
            for delivery in deliveries:
                self._inbox_bytes += delivery.size
                self._offered += delivery.size
                if delivery.size <= _SMALL_BYTES:
                    self._latest_small = self._offered
            self._changed.notify_all()
            return True

    def has_news(self, is_for_new_state: Callable[[], bool]) -> bool:
        """Whether a query should wait for a small message that has arrived and is not yet committed.

        Behind large ones, that is worth it only to a query that would otherwise find nothing.
        """
        waiting = self._offered - self._answered
        return self._answered < self._latest_small and (waiting <= _SMALL_BYTES or is_for_new_state())

    def await_news(self) -> None:
        """A query is then fresher, and its asker has no need to poll."""
        with self._changed:
            latest = self._latest_small
            self._changed.wait_for(lambda: self._answered >= latest, 0.02)

    def call(self, change: Callable[[], T]) -> Future[T]:
        """Run `change` on the intake's thread, and commit what it does to the ledger."""
        future: Future[T] = Future()
        with self._changed:
            self._refuse_if_closing()
            self._calls.append((change, future))
            self._changed.notify_all()
        return future

    def _refuse_if_closing(self) -> None:
        if self._closing:
            raise Unavailable(f"stream {self._name} is closing")

    def close(self) -> None:
        """Commit what is queued, and stop."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._inbox or self._calls or self._closing, self._idle_time())
                self._tick()
                if self._closing and not self._calls and (self.trouble or not self._inbox):
                    break
            if self.trouble:
                self._recover()
            while self._calls:
                self._call(*self._calls.popleft())
            if not self.trouble and time.monotonic() >= self._next_chores:
                self._attempt(self._chores)
            if self._inbox and (self.trouble or self._closing or self._learning.has_room(0.05)):
                self._commit(self._next_group())
                with self._changed:
                    self._answered = self._offered - self._inbox_bytes
                    self._changed.notify_all()
        for delivery in self._inbox:
            delivery.error = self.trouble
        _answer([delivery for delivery in self._inbox if not delivery.insistent])
        if not self.trouble and self._ledger.assembler.episodes.any_in_use:
            self._attempt(lambda: self._committed(lambda: None))  # the clock that times sessions out

    def _tick(self) -> None:
        before, self._ticked = self._ticked, time.monotonic()
        if self._hearing() and not self.trouble:
            self._ledger.clock += self._ticked - before

    def _chore_interval(self) -> float | None:
        settings = self._ledger.committed.settings
        if isinstance(settings.idle_timeout, float) and self._ledger.assembler.episodes.any_in_use:
            return min(max(settings.idle_timeout / 20, 0.02), 1.0)
        return 1.0 if settings.keep else None

    def _idle_time(self) -> float | None:
        return _RETRY if self.trouble else self._chore_interval()

    def _chores(self) -> None:
        now = time.monotonic()
        self._next_chores = now + (self._chore_interval() or 0.02)
        if self._ledger.time_out_sessions(unread=now - self._inbox[0].arrived if self._inbox else 0.0):
            self._committed(lambda: None)
        if keep := self._ledger.committed.settings.keep:
            self._journal.trim(keep, self._learning.needed_from())
        if now >= self._next_forgetting:
            self._next_forgetting = now + _HOUR
            with self._journal.commit():
                self._journal.forget_producers(limits.RESEND_SECONDS)

    def _next_group(self) -> list[Delivery]:
        group: list[Delivery] = []
        size = 0
        most = (
            0 if self._suspects else _PROMPT_COMMIT_BYTES if self._learning.is_in_demand() else _COMMIT_BYTES
        )
        with self._changed:
            while self._inbox and (self.trouble or not group or size + self._inbox[0].size <= most):
                group.append(self._inbox.popleft())
                size += group[-1].size
            self._inbox_bytes -= size
            self._changed.notify_all()
        return group

    def _commit(self, group: list[Delivery]) -> None:
        hopeless = False
        if not self.trouble:
            self._suspects = max(self._suspects - 1, 0)
            if self._attempt(lambda: self._committed(lambda: self._ledger.take(group))):
                _answer(group)
                return
            if isinstance(self.trouble, _Bug):  # trying its cause again would stop the stream for good
                self._suspects, hopeless = max(self._suspects, len(group)), len(group) == 1
        if not hopeless and not isinstance(self.trouble, Damaged):
            again = [delivery for delivery in group if delivery.insistent]
            group = [delivery for delivery in group if not delivery.insistent]
            with self._changed:
                self._inbox.extendleft(reversed(again))
                self._inbox_bytes += sum(delivery.size for delivery in again)
        for delivery in group:
            delivery.accepted, delivery.error, delivery.receipt = 0, self.trouble, None
        _answer(group)

    def _call(self, change: Callable[[], T], future: Future[T]) -> None:
        try:
            if self.trouble or not self._attempt(lambda: future.set_result(self._committed(change))):
                future.set_exception(self.trouble)
        except TdstreamError as error:
            future.set_exception(error)

    def _committed(self, change: Callable[[], T]) -> T:
        with self._ledger.commit():
            result = change()
        self._learning.follow(self._ledger.committed)
        return result

    def _attempt(self, write: Callable[[], object]) -> bool:
        try:
            write()
        except (BadInput, Conflict, NotFound):
            raise
        except Exception as error:
            if not isinstance(error, Unavailable):
                log.exception("stream %s could not commit", self._name)
            trouble = error if isinstance(error, Unavailable) else _Bug(f"internal error: {error!r}")
            if self.trouble is None:
                log.error("stream %s takes nothing in: %s", self._name, trouble)
            if not isinstance(self.trouble, Damaged):  # which a learner may have found meanwhile
                self.trouble = trouble
            return False
        return True

    def _recover(self) -> None:
        """Pause, then forget what was never committed if the disk takes writes again."""
        if isinstance(self.trouble, Damaged):
            return
        with self._changed:
            self._changed.wait_for(lambda: self._closing, _RETRY / 2)
        if self._attempt(self._journal.probe) and self._attempt(self._ledger.load):
            self.trouble = None
            self._learning.follow(self._ledger.committed)
            log.warning("stream %s is taking steps in again", self._name)


def _answer(deliveries: list[Delivery]) -> None:
    for done, some in groupby(deliveries, attrgetter("done")):
        done(list(some))
