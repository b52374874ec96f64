"""A stream's threads: the online, episodic and batch workers, the solver that serves the last, and the keeper."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from tdstream_schemas.errors import TdstreamError
from tdstream_service.intake.ledger import Committed
from tdstream_service.storage.checkpoints import Checkpoints
from tdstream_service.storage.database import Damaged
from tdstream_service.storage.journal import Journal
from tdstream_service.workers.agenda import Agenda
from tdstream_service.workers.backpressure import Allowances
from tdstream_service.workers.follower import Follower
from tdstream_service.workers.keeper import Keeper
from tdstream_service.workers.roster import Roster, muster

log = logging.getLogger(__name__)

_WORKERS = ("online", "episodic", "batch")
# Waking a worker costs as much as thousands of steps. So after some work it lets more gather, for
# this long or until there are this many, unless a query is waiting.
_GATHER_SECONDS = 0.02
_GATHER_STEPS = 2**15


class Crew:
    """`on_solved` is called after each test for a change, and `on_damage` if the journal can't be read."""

    def __init__(
        self,
        journal: Journal,
        checkpoints: Checkpoints,
        committed: Committed,
        keys: Callable[[], list[str]],
        on_solved: Callable[[], None],
        on_damage: Callable[[Damaged], None],
    ) -> None:
        self._journal, self._checkpoints, self._committed = journal, checkpoints, committed
        self._on_solved, self._on_damage = on_solved, on_damage
        self.roster: Roster = muster(committed, None, checkpoints, journal.start)
        self._head = journal.head  # raised only after the roster, so that no follower runs past a move
        self._keeper = Keeper(checkpoints, keys, lambda: self.last_commit)
        self._agenda, self._allowances = Agenda(), Allowances()
        self._progress = threading.Condition()
        self._stopped = threading.Event()
        self.last_commit = 0.0
        self._gathering: dict[str, int] = {}  # worker → the head that it has reached
        self._bells = {name: threading.Event() for name in (*_WORKERS, "solver", "keeper")}
        self._threads = [
            threading.Thread(target=self._work, args=(w,), name=w, daemon=True) for w in _WORKERS
        ]
        self._threads.append(threading.Thread(target=self._solve, name="solver", daemon=True))
        self._threads.append(threading.Thread(target=self._keep, name="keeper", daemon=True))

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def follow(self, committed: Committed) -> None:
        if committed.settings is not self._committed.settings or committed.moves is not self._committed.moves:
            self.roster = muster(committed, self.roster, self._checkpoints, self._journal.start)
            self._bells["solver"].set()
            self._bells["keeper"].set()
        self._committed, self._head = committed, committed.counts["transitions"]
        self.last_commit = time.monotonic()
        for worker in _WORKERS:
            if self._head - self._gathering.get(worker, -_GATHER_STEPS) >= _GATHER_STEPS:
                self._bells[worker].set()

    def has_room(self, timeout: float) -> bool:
        def all_allow() -> bool:
            return all(self._allowances.allows(follower, self._head) for follower in self.roster.followers)

        with self._progress:
            return self._progress.wait_for(all_allow, timeout)

    def is_in_demand(self) -> bool:
        return self._agenda.wanted_lately

    def needed_from(self) -> int:
        roster = self.roster
        moves = [start for f in roster.learners.values() for _, start in f.moves[len(f.applied) :]]
        return min(*moves, *(min(f.needed_from, f.cursor) for f in roster.followers))

    def wait(
        self,
        followers: Iterable[Follower[Any]],
        position: int,
        timeout: float | None,
        settle: bool = False,
        hurry: bool = True,
    ) -> bool:
        """Wait until the followers answer for every step before `position`.

        With `settle`, also until they have finished any move. Unless it may `hurry` them, solves keep their pace.
        """

        def late(follower: Follower[Any]) -> bool:
            behind = follower.answered < position or (settle and not follower.settled)
            return behind and follower.failure is None and follower in self.roster.followers

        waited_for = list(filter(late, followers))
        if not waited_for:
            return True
        with self._progress:
            for follower in waited_for:
                if hurry:
                    self._agenda.want(follower, position)
                self._bells[follower.fold.worker].set()
                if follower.solves and hurry:
                    self._bells["solver"].set()
            return self._progress.wait_for(
                lambda: self._stopped.is_set() or not any(map(late, waited_for)), timeout
            )

    def close(self, save: bool) -> None:
        if save:
            self.wait(self.roster.followers, self._head, 3.0)
        with self._progress:
            self._stopped.set()
            self._progress.notify_all()
        for bell in self._bells.values():
            bell.set()
        for thread in self._threads:
            thread.join()
        for follower in self.roster.followers if save else ():
            if self._keeper.due_at(follower) < math.inf:
                self._save(follower)

    def _work(self, worker: str) -> None:
        bell, rested_at = self._bells[worker], -1
        while True:
            bell.clear()
            self._gathering.pop(worker, None)  # before reading the head, so that no commit goes unrung
            if self._stopped.is_set():
                return
            head = self._head
            mine = [follower for follower in self.roster.followers if follower.fold.worker == worker]
            busy = [follower for follower in mine if follower.has_work(head)]
            for follower in list(filter(self._agenda.is_urgent, busy)) or busy:
                was_unsolved = follower.unsolved
                self._guarded(follower, follower.advance, self._journal, head)
                if follower.unsolved and (not was_unsolved or self._agenda.is_wanted(follower)):
                    self._bells["solver"].set()
            if not any(follower.has_work(head) for follower in mine):
                self._journal.release(min(follower.cursor for follower in self.roster.followers))
                if head > rested_at:
                    self._gathering[worker] = rested_at = head
                    bell.wait(_GATHER_SECONDS)
                else:
                    bell.wait()

    def _keep(self) -> None:
        bell = self._bells["keeper"]
        while not self._stopped.is_set():
            bell.clear()
            follower = min(self.roster.followers, key=self._keeper.due_at)
            pause = self._keeper.due_at(follower) - time.monotonic()
            if pause <= 0:
                self._save(follower)
            elif pause < math.inf:
                self._stopped.wait(min(pause, 1.0))
            elif not self._stopped.is_set():
                bell.wait()

    def _save(self, follower: Follower[Any]) -> None:
        self._guarded(follower, self._keeper.save, follower, [each.name for each in self.roster.followers])

    def _solve(self) -> None:
        bell = self._bells["solver"]

        def due_at(follower: Follower[Any]) -> float:
            return self._agenda.solve_at(follower, self._head)

        while True:
            bell.clear()
            if self._stopped.is_set():
                return
            for follower in self.roster.followers:
                if due_at(follower) <= (began := time.monotonic()):
                    self._guarded(follower, follower.solve)
                    with self._progress:
                        self._agenda.solved(follower, began, time.monotonic())
            self._on_solved()
            _sleep(bell, min(map(due_at, self.roster.followers)))

    def _guarded(self, follower: Follower[Any], work: Callable[..., None], *arguments: Any) -> None:
        """Do some of a follower's work. If that fails it stops and says why, and the others go on."""
        try:
            work(*arguments)
        except TdstreamError as error:
            follower.failure = str(error)
            if isinstance(error, Damaged):
                self._on_damage(error)
        except Exception as error:
            log.exception("%s stopped", follower.name)
            follower.failure = f"internal error: {error!r}"
        self._bells["keeper"].set()
        with self._progress:
            self._progress.notify_all()


def _sleep(bell: threading.Event, until: float) -> None:
    bell.wait(None if until == math.inf else max(until - time.monotonic(), 0))
