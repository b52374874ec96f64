"""A fold and its cursor on the journal."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tdstream_service.learners.base import Arrays, Fold, Learner
from tdstream_service.learners.steps import Counts, Flags, Floats, Ids
from tdstream_service.storage.checkpoints import Checkpoint
from tdstream_service.storage.journal import Journal

F = TypeVar("F", bound=Fold)


class Follower(Generic[F]):
    """Its worker calls `advance`, the solver calls `solve`, and anyone reads in `paused`."""

    def __init__(self, name: str, make: Callable[[], F], signature: str, start: int) -> None:
        self.name, self.signature = name, signature
        self.fold = make()
        self.start = start  # where the present fold began
        self.cursor = start
        self.answered = start  # its answers take in every step before this
        self.states = 0  # every state that it has met has an id below this
        self.solve_seconds = 0.0  # what its latest solve cost
        self.failure: str | None = None
        self.applied: list[tuple[int, int]] = []  # the moves that it has made
        self.needed_from = start  # where it would read from after a crash
        self._make = make
        self._lock, self._turnstile, self._solving = threading.Lock(), threading.Lock(), threading.Lock()

    @contextmanager
    def paused(self) -> Iterator[F]:
        """The fold, between batches. The turnstile keeps a busy worker from taking the lock straight back."""
        with self._turnstile:
            self._lock.acquire()
        try:
            yield self.fold
        finally:
            self._lock.release()

    @property
    def busy(self) -> bool:
        return self._lock.locked()

    @property
    def solves(self) -> bool:
        return self.fold.worker == "batch"

    def has_work(self, head: int) -> bool:
        return self.cursor < head and self.failure is None

    @property
    def settled(self) -> bool:
        """Whether it is between moves."""
        return True

    def advance(self, journal: Journal, stop: int) -> None:
        """Learn from some of the steps before `stop`."""
        steps = journal.read(self.cursor, stop)
        with self.paused() as fold:
            fold.learn(steps)
            self.cursor += steps.size
            self.states = max(self.states, steps.states)
            if not self.solves:
                self._answer(self.cursor)

    @property
    def unsolved(self) -> bool:
        return self.solves and self.answered < self.cursor and self.failure is None

    def solve(self) -> None:
        with self._solving:
            self._solve()

    def _solve(self) -> None:
        with self.paused() as fold:
            job, position = fold.solver(), self.cursor
        if job is not None:
            began = time.thread_time()
            job()
            self.solve_seconds = time.thread_time() - began
        self._answer(position)

    def _answer(self, position: int) -> None:
        self.answered = max(self.answered, position)

    def checkpoint(self) -> Checkpoint:
        """A copy, so that learning goes on while it is written."""
        with self.paused():
            arrays = {name: array.copy() for name, array in self._arrays().items()}
            return Checkpoint(self.signature, self.cursor, self.applied, arrays)

    def _arrays(self) -> Arrays:
        return self.fold.dump() | {"follower.extent": np.array([self.start, self.states])}

    def restore(self, checkpoint: Checkpoint) -> None:
        self.start, self.states = checkpoint.arrays.pop("follower.extent").tolist()
        self.fold.restore(checkpoint.arrays)
        self.cursor = self.needed_from = checkpoint.cursor
        self.applied = checkpoint.moves
        self.answered = self.start  # not the start of a trimmed journal, where it would have begun
        self._answer(self.start if self.solves else self.cursor)


class Estimates(NamedTuple):
    values: Floats
    visits: Counts
    old: Flags  # from before the latest move


class LearnerFollower(Follower[Learner]):
    """A learner's follower. At each of its `moves`, (at, start), it begins afresh from `start`.

    What it had learned by `at` is kept. That answers until the new fold has come as far, and from
    then on for the states that the new fold has not met. So its values depend on the journal alone.
    """

    def __init__(self, name: str, make: Callable[[], Learner], signature: str, start: int) -> None:
        super().__init__(name, make, signature, start)
        self.moves: list[tuple[int, int]] = []
        self._old_values: Floats = np.full(1, np.nan)  # the last place stays empty, for any state beyond
        self._old_visits: Counts = np.zeros(1, np.int64)
        self._moving = False

    def has_work(self, head: int) -> bool:
        return super().has_work(head) or (len(self.applied) < len(self.moves) and self.failure is None)

    @property
    def settled(self) -> bool:
        return len(self.applied) == len(self.moves) and not self._moving

    @property
    def unsolved(self) -> bool:
        if self._moving and self.solves and self.failure is None:
            return self.cursor >= self.applied[-1][0]
        return super().unsolved

    def advance(self, journal: Journal, stop: int) -> None:
        if len(self.applied) < len(self.moves):
            at, start = move = self.moves[len(self.applied)]
            if self.cursor >= at:
                self._move(move, max(start, journal.start))
                return
            stop = at
        super().advance(journal, stop)

    def _move(self, move: tuple[int, int], start: int) -> None:
        with self._solving:
            self._solve()
            fresh = self._make()
            with self.paused():
                self._old_values, self._old_visits, _ = self.estimates(
                    np.arange(self.states + 1, dtype=np.int32)
                )
                self.fold, self._moving = fresh, start < move[0]
                self.start = self.cursor = start
                self.applied = [*self.applied, move]

    def _answer(self, position: int) -> None:
        super()._answer(position)
        if self._moving and position >= self.applied[-1][0]:
            self._moving = False

    def estimates(self, states: Ids) -> Estimates:
        """Call this while `paused`."""
        values, visits = self.fold.values(states), self.fold.visits(states)
        if not self.applied:
            return Estimates(values, visits, np.zeros(len(states), np.uint8))
        old_visits = self._old_visits.take(states, mode="clip")
        if self._moving:
            values, visits = np.full(len(states), np.nan), np.zeros(len(states), np.int64)
        old = (visits == 0) & (old_visits > 0) & (self.fold.diverged is None)
        values = np.where(old, self._old_values.take(states, mode="clip"), values)
        return Estimates(values, np.where(old, old_visits, visits), old.view(np.uint8))

    def _arrays(self) -> Arrays:
        return super()._arrays() | {"follower.values": self._old_values, "follower.visits": self._old_visits}

    def restore(self, checkpoint: Checkpoint) -> None:
        self._old_values = checkpoint.arrays.pop("follower.values")
        self._old_visits = checkpoint.arrays.pop("follower.visits")
        self._moving = bool(checkpoint.moves)
        super().restore(checkpoint)
        if self.applied:
            self.answered = max(self.answered, self.applied[-1][0])
